from enum import StrEnum

FIRST = -1


class Group(StrEnum):
    REVIEW = "審査"
