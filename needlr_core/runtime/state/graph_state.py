"""The whole run of a graph so far."""

from dataclasses import dataclass, replace
from typing import Any, Self

from agent_framework import Message

from ...records import NO_USAGE, Turn, Usage
from . import codec, waiting
from .codec import StoredMessage
from .cursor import Ledger, StoredSessions


@dataclass(frozen=True)
class GraphState(codec.Checkpointed):
    history: tuple[StoredMessage, ...]
    cursor: Ledger
    answer_at: tuple[int, ...] = ()
    """The positions in `all_turns` of the outputs that are the answer so far."""

    @property
    def all_turns(self) -> tuple[Turn, ...]:
        return tuple(turn for visit in self.cursor.visits for turn in visit.finished_turns)

    @property
    def usage(self) -> Usage:
        return sum((visit.total_usage for visit in self.cursor.visits), NO_USAGE)

    @property
    def speaker(self) -> None:
        """None, because no one agent has the conversation in a graph."""

    def with_open_turns(self, change: waiting.Change) -> Self:
        return replace(self, cursor=waiting.changed(self.cursor, change))

    def with_history(self, *added: Message) -> Self:
        return replace(self, history=(*self.history, *added))

    def with_sessions(self, sessions: StoredSessions) -> Self:
        return replace(self, cursor=replace(self.cursor, sessions=sessions))

    def to_dict(self) -> dict[str, Any]:
        return {"format": codec.FORMAT, **codec.dump(self)}

    @classmethod
    def from_dict(cls, data: object) -> Self:
        with codec.reading(data, "checkpoint"):
            state = codec.load(cls, data)
            state.cursor.check()
            return state
