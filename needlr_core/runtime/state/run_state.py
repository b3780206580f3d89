"""The one message that travels between executors."""

from typing import Any, Self

from ...records import StoppedBy, StopReason, Turn, Usage
from ..result import WorkflowResult
from . import codec
from .cursor import Cursor, OpenTurn
from .transcript import TranscriptEntry, entries_of


class RunState:
    """The whole run so far. It is never changed, only replaced."""

    __slots__ = ("cursor", "transcript", "turns")

    def __init__(
        self, transcript: tuple[TranscriptEntry, ...], turns: tuple[Turn, ...], cursor: Cursor
    ) -> None:
        self.transcript = transcript
        self.turns = turns
        self.cursor = cursor

    @property
    def usage(self) -> Usage:
        return sum((turn.usage for turn in self.turns), self.cursor.open_turn.usage)

    def at(self, node_id: str, agent_id: str) -> "RunState":
        return RunState(self.transcript, self.turns, Cursor(node_id, agent_id, self.cursor.prompt))

    def during(self, open_turn: OpenTurn) -> "RunState":
        return RunState(self.transcript, self.turns, self.cursor._replace(open_turn=open_turn))

    def after(self, turn: Turn, entries: tuple[TranscriptEntry, ...]) -> "RunState":
        cursor = self.cursor._replace(open_turn=OpenTurn(), awaits_conditions=True)
        return RunState(self.transcript + entries, (*self.turns, turn), cursor)

    def result(self, reason: StopReason, stopped_by: StoppedBy | None = None) -> WorkflowResult:
        unfinished = reason in (StopReason.AWAITING_APPROVAL, StopReason.FAILED)
        return WorkflowResult(
            turns=self.turns,
            history=tuple(entry.message for entry in self.transcript),
            stop_reason=reason,
            stopped_by=stopped_by,
            usage=self.usage,
            pending=self.cursor.open_turn.pending(self.cursor.agent_id),
            _cursor=self.cursor if unfinished else None,
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": codec.FORMAT,
            "history": [entry.message.to_dict() for entry in self.transcript],
            "turns": list(map(codec.dump_turn, self.turns)),
            "cursor": codec.dump_cursor(self.cursor),
        }

    @classmethod
    def from_dict(cls, stored: object) -> Self:
        with codec.reading(stored, "checkpoint") as data:
            return cls(
                entries_of(codec.load_messages(data, "history")),
                codec.load_turns(data),
                codec.load_cursor(codec.field(data, "cursor", dict)),
            )

    def __deepcopy__(self, memo: object) -> Self:
        # Agent Framework deep-copies each message for its events, which would make runs quadratic.
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # Checkpoints pickle messages. As a plain dict, this one outlives any refactoring.
        return dict, (self.to_dict(),)
