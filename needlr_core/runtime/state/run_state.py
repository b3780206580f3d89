"""The one message that executors pass to each other."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from agent_framework import Message

from ...records import Turn, Usage
from . import codec
from .codec import StoredMessage
from .cursor import NEW_TURN, Cursor, OpenTurn
from .transcript import TranscriptEntry, entries_of


class RunState(codec.Checkpointed):
    """The whole run so far. It is never changed, only replaced, so a workflow keeps nothing."""

    __slots__ = ("cursor", "transcript", "turns")

    def __init__(
        self, transcript: tuple[TranscriptEntry, ...], turns: tuple[Turn, ...], cursor: Cursor
    ) -> None:
        self.transcript = transcript
        self.turns = turns
        self.cursor = cursor

    @property
    def history(self) -> tuple[Message, ...]:
        return tuple(entry.message for entry in self.transcript)

    @property
    def usage(self) -> Usage:
        return sum((turn.usage for turn in self.turns), self.cursor.open_turn.usage)

    def at_node(self, node_id: str, agent_id: str) -> "RunState":
        return RunState(self.transcript, self.turns, Cursor(node_id, agent_id, self.cursor.prompt))

    def with_open_turn(self, open_turn: OpenTurn) -> "RunState":
        return RunState(self.transcript, self.turns, replace(self.cursor, open_turn=open_turn))

    def with_decisions(self, decisions: Mapping[str, bool]) -> "RunState":
        return self.with_open_turn(self.cursor.open_turn.with_decisions(decisions))

    def after_turn(self, turn: Turn, entries: tuple[TranscriptEntry, ...]) -> "RunState":
        cursor = replace(self.cursor, open_turn=NEW_TURN, awaits_conditions=True)
        return RunState(self.transcript + entries, (*self.turns, turn), cursor)

    def to_dict(self) -> dict[str, Any]:
        stored = _StoredState(self.history, self.turns, self.cursor.to_dict())
        return {"format": codec.FORMAT, **codec.dump(stored)}

    @classmethod
    def from_dict(cls, data: object) -> Self:
        with codec.reading(data, "checkpoint"):
            stored = codec.load(_StoredState, data)
            return cls(entries_of(stored.history), stored.turns, Cursor.from_dict(stored.cursor))


@dataclass(frozen=True)
class _StoredState:
    history: tuple[StoredMessage, ...]
    turns: tuple[Turn, ...]
    cursor: dict[str, Any]
