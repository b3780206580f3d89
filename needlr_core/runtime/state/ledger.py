"""All that is kept of a graph's run. To resume is to run the scheduler over it again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from agent_framework import Message

from ...records import NO_USAGE, SINCE_FORMAT_2, Turn, Usage
from . import codec
from .codec import StoredMessage
from .cursor import NEW_TURN, OpenTurn

VisitKey = tuple[str, tuple[int, ...], int | None]


@dataclass(frozen=True)
class Choice:
    """Where the run goes after a visit."""

    targets: tuple[str, ...] = ()
    back_to: str | None = field(default=None, metadata=SINCE_FORMAT_2)
    """The head of the loop that it goes back to, in place of any targets."""
    is_out_of_rounds: bool = field(default=False, metadata=SINCE_FORMAT_2)


@dataclass(frozen=True)
class Visit:
    """One run of a node: in one round of each loop around it, and for one item of a map."""

    node_id: str
    rounds: tuple[int, ...]
    item: int | None
    turn_id: int
    open_turn: OpenTurn = field(default=NEW_TURN, metadata=SINCE_FORMAT_2)
    turn: Turn | None = None
    messages: tuple[StoredMessage, ...] = field(default=(), metadata=SINCE_FORMAT_2)
    """The messages of the finished turn, if a later visit will be shown them."""
    choice: Choice | None = None
    """Set once the stop conditions and the edges have been asked about the turn."""

    @property
    def key(self) -> VisitKey:
        return self.node_id, self.rounds, self.item

    @property
    def usage(self) -> Usage:
        return self.open_turn.usage if self.turn is None else self.turn.usage


@dataclass(frozen=True)
class Ledger:
    """Where an unfinished run of a graph stands."""

    graph: str
    prompt: tuple[StoredMessage, ...]
    visits: tuple[Visit, ...] = ()
    """In the order of the result's turns."""
    winners: dict[str, str] = field(default_factory=dict)
    """The source that won each race. Without it, a resumed run might pick another."""

    def check(self) -> Self:
        """Raise `ValueError` if no run could have left this ledger."""
        if len({each.key for each in self.visits}) != len(self.visits):
            raise ValueError("'visits' lists a visit twice")
        for visit in self.visits:
            if visit.choice and visit.turn is None:
                raise ValueError(f"the finished visit of {visit.node_id} has no turn")
        return self

    def open_turns(self) -> Iterator[tuple[str, OpenTurn]]:
        return ((each.node_id, each.open_turn) for each in self.visits if each.turn is None)

    def with_decisions(self, decisions: Mapping[str, bool]) -> Self:
        visits = (
            replace(each, open_turn=each.open_turn.with_decisions(decisions))
            if each.open_turn.requests
            else each
            for each in self.visits
        )
        return replace(self, visits=tuple(visits))

    def to_dict(self, keep: codec.FieldFilter = codec.is_stored) -> dict[str, Any]:
        stored: dict[str, Any] = codec.dump(self, keep)
        return stored


@dataclass(frozen=True)
class GraphState(codec.Checkpointed):
    """The whole run of a graph so far."""

    history: tuple[StoredMessage, ...]
    cursor: Ledger
    answer_from: tuple[str, ...] = ()
    """The nodes that are marked as the answer."""

    @property
    def turns(self) -> tuple[Turn, ...]:
        return tuple(each.turn for each in self.cursor.visits if each.turn is not None)

    @property
    def usage(self) -> Usage:
        return sum((each.usage for each in self.cursor.visits), NO_USAGE)

    def with_decisions(self, decisions: Mapping[str, bool]) -> Self:
        return replace(self, cursor=self.cursor.with_decisions(decisions))

    def with_history(self, *added: Message) -> Self:
        return replace(self, history=(*self.history, *added))

    def to_dict(self) -> dict[str, Any]:
        return {"format": codec.FORMAT, **codec.dump(self)}

    @classmethod
    def from_dict(cls, data: object) -> Self:
        with codec.reading(data, "checkpoint"):
            state = codec.load(cls, data)
            state.cursor.check()
            return state
