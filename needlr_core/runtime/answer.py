"""Reads a result's answer as its declared type, in this process or in another."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from ..decorators.marks import agent_id_of, marks_of
from ..decorators.wiring import Member, is_member
from ..records import Turn
from .values.value_type import has_output, output_type_of, read_output


@dataclass(frozen=True)
class AnswerSource:
    """The member whose output is a result's answer. Only its path is stored."""

    path: str
    """Such as `shop.agents:Writer`. It is `TEXT.path` if the output is text."""
    member: Member | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return AnswerSource, (self.path,)  # A class inside a function cannot be pickled.

    def read(self, turn: Turn) -> Any:
        """A new copy of the turn's output. Raises `LookupError` if it has none of its type."""
        if self.path == TEXT.path:
            return turn.text
        member = self.member or _declared_at(self.path)
        if member is None or agent_id_of(member) != turn.agent_id:
            raise LookupError(
                f"The answer's type is unknown: {self.path} is not the declared member "
                f"{turn.agent_id}, or cannot be imported. Use output_of() with that member."
            )
        output_type = output_type_of(member)
        if not has_output(turn, output_type) or (output_type is None and turn._output):
            raise LookupError(f"The last turn of {turn.agent_id} has no output of its type.")
        try:
            return read_output(turn, output_type)
        except ValueError as error:
            raise LookupError(f"The answer no longer fits the type of {turn.agent_id}.") from error


TEXT = AnswerSource("str")


def source_of(member: object) -> AnswerSource:
    """The source for a declared member, or for an Agent Framework agent."""
    if not is_member(member) or output_type_of(member) is None:
        return TEXT
    return AnswerSource(f"{member.__module__}:{member.__qualname__}", member)


def only_answer(turns: Sequence[Turn]) -> Turn:
    """The one whole output among the turns behind `text`. Raises `LookupError` otherwise."""
    if not turns:
        raise LookupError("The run gave no answer.")
    if len(turns) > 1:
        names = ", ".join(dict.fromkeys(turn.agent_id for turn in turns))
        raise LookupError(f"The answer has {len(turns)} outputs, from {names}. Use outputs_of().")
    if turns[0]._incomplete:
        raise LookupError(f"{turns[0].agent_id} gave no whole answer: {turns[0]._incomplete}.")
    return turns[0]


def _declared_at(path: str) -> Member | None:
    module, _, names = path.partition(":")
    if module not in sys.modules and not _may_declare(module):
        return None
    try:
        found: object = import_module(module)
    except ImportError:
        return None
    for name in names.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found if is_member(found) and marks_of(found) else None


def _may_declare(module: str) -> bool:
    """False for the standard library, and for a program, which would run if it were imported."""
    parts = module.split(".")
    return all(parts) and parts[0] not in sys.stdlib_module_names and "__main__" not in parts
