from pydantic import BaseModel


class Plan(BaseModel):
    topics: list[str]
    risky: bool


class Note(BaseModel):
    fact: str


class Verdict(BaseModel):
    approved: bool
