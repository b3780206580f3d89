"""What the decorators leave on a class."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .topology.declarations import Membership

_ATTRIBUTE = "__needlr_marks__"


class AgentMark(NamedTuple):
    name: str | None
    description: str | None
    # The remaining arguments of `@agent`, which `configure` may replace.
    settings: Mapping[str, Any]


class HandoffMark(NamedTuple):
    target: type | str
    reason: str | None


class ConditionMark(NamedTuple):
    create: Callable[[], object]
    chat_only: bool


Mark = AgentMark | HandoffMark | Membership | ConditionMark


def marks_of(cls: type) -> tuple[Mark, ...]:
    """The marks of this very class, top to bottom. `getattr` would leak them to subclasses."""
    marks: tuple[Mark, ...] = vars(cls).get(_ATTRIBUTE, ())
    return marks


def add_mark(cls: type, mark: Mark) -> None:
    setattr(cls, _ATTRIBUTE, (mark, *marks_of(cls)))  # Decorators apply bottom to top.


def agent_mark_of(cls: type) -> AgentMark | None:
    return next((mark for mark in marks_of(cls) if isinstance(mark, AgentMark)), None)


def agent_id_of(cls: type) -> str:
    mark = agent_mark_of(cls)
    return cls.__name__ if mark is None or mark.name is None else mark.name


def description_of(cls: type) -> str | None:
    """The declared description, else the first paragraph of the class's own docstring."""
    mark = agent_mark_of(cls)
    if mark is not None and mark.description is not None:
        return mark.description
    docstring = cls.__doc__ or ""
    if docstring == f"{cls.__name__}()":  # What `@dataclass` makes up.
        return None
    lines = [line.strip() for line in docstring.strip().splitlines()]
    return " ".join(lines[: lines.index("")] if "" in lines else lines) or None
