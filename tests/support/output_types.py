"""Output types that are no pydantic model, each with a value and its JSON."""

from dataclasses import dataclass
from enum import Enum
from types import new_class
from typing import Literal, NamedTuple

import pytest
from pydantic import BaseModel
from typing_extensions import TypedDict

from needlr_core import Returns


class Claim(BaseModel):
    amount: int


class Refusal(BaseModel):
    why: str


class Level(Enum):
    LOW = "low"
    HIGH = "high"


@dataclass
class Point:
    value: int


class Row(TypedDict):
    name: str


class Example(NamedTuple):
    annotation: object
    text: str
    value: object
    is_object: bool = False


EXAMPLES = {
    "list": Example(list[Claim], '[{"amount":7},{"amount":8}]', [Claim(amount=7), Claim(amount=8)]),
    "enum": Example(Level, '"high"', Level.HIGH),
    "literal": Example(Literal["yes", "no"], '"no"', "no"),
    "int": Example(int, "0", 0),
    "bool": Example(bool, "false", False),
    "str": Example(str, '"42"', "42"),
    "union": Example(Claim | Refusal, '{"why":"late"}', Refusal(why="late")),
    "optional": Example(int | None, "null", None),
    "dataclass": Example(Point, '{"value":3}', Point(3), is_object=True),
    "typed dict": Example(Row, '{"name":"a"}', {"name": "a"}, is_object=True),
}
each_example = pytest.mark.parametrize(
    ("annotation", "text", "value"), [example[:3] for example in EXAMPLES.values()], ids=EXAMPLES
)


def returning(annotation, name="Typed"):
    return new_class(name, (Returns[annotation],))
