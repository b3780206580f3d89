"""The whole run so far: `RunState` for a conversation, and `GraphState` for a graph."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

from agent_framework import Message

from ...records import NO_USAGE, Turn, Usage, total_of
from . import codec, waiting
from .codec import StoredMessage
from .cursor import Cursor, Ledger, StoredSessions, StoredStates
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
        return tuple(map(attrgetter("message"), self.transcript))

    @property
    def all_turns(self) -> tuple[Turn, ...]:
        """The finished turns, with those that are nested in the open one."""
        return self.turns + self.cursor.open_turn.nested_turns

    @property
    def usage(self) -> Usage:
        return total_of([turn.usage for turn in self.turns]) + self.cursor.open_turn.total_usage

    @property
    def answer_at(self) -> None:
        """None, because a conversation's answer is its last turn with text."""

    @property
    def speaker(self) -> str:
        """The agent that has the conversation."""
        return self.cursor.agent_id

    def with_open_turns(self, change: waiting.Change) -> "RunState":
        return RunState(self.transcript, self.turns, waiting.changed(self.cursor, change))

    def with_sessions(self, sessions: StoredSessions) -> "RunState":
        return RunState(self.transcript, self.turns, replace(self.cursor, sessions=sessions))

    def with_states(self, states: StoredStates) -> "RunState":
        """The run as a message of the user finds it, with these shared states."""
        cursor = replace(self.cursor, states=states, earlier_states=states)
        return RunState(self.transcript, self.turns, cursor)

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


@dataclass(frozen=True)
class GraphState(codec.Checkpointed):
    history: tuple[StoredMessage, ...]
    cursor: Ledger
    answer_at: tuple[int, ...] = ()
    """The positions in `all_turns` of the outputs that are the answer so far."""

    @cached_property
    def all_turns(self) -> tuple[Turn, ...]:
        return tuple(turn for visit in self.cursor.visits for turn in visit.finished_turns)

    @cached_property
    def usage(self) -> Usage:
        return sum((visit.total_usage for visit in self.cursor.visits), NO_USAGE)

    @property
    def speaker(self) -> None:
        """None, because no one agent has the conversation in a graph."""

    def with_open_turns(self, change: waiting.Change) -> Self:
        return replace(self, cursor=waiting.changed(self.cursor, change))

    def with_known(self, all_turns: tuple[Turn, ...], usage: Usage) -> Self:
        """The same state, spared the work of finding these in its visits."""
        vars(self).update(all_turns=all_turns, usage=usage)
        return self

    def with_history(self, *added: Message) -> Self:
        return replace(self, history=(*self.history, *added))

    def with_sessions(self, sessions: StoredSessions) -> Self:
        return replace(self, cursor=replace(self.cursor, sessions=sessions))

    def with_states(self, states: StoredStates) -> Self:
        return replace(self, cursor=replace(self.cursor, states=states, earlier_states=states))

    def to_dict(self) -> dict[str, Any]:
        return {"format": codec.FORMAT, **codec.dump(self)}

    @classmethod
    def from_dict(cls, data: object) -> Self:
        with codec.reading(data, "checkpoint"):
            state = codec.load(cls, data)
            state.cursor.check()
            return state
