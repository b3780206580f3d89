"""Where an unfinished run stands. With the conversation, it is all that resuming needs.

These records form a tree, because a turn can hold nested work: delegations, or a subworkflow.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from agent_framework import Content
from pydantic import StrictBool

from ...records import NO_USAGE, OMIT_DEFAULT, Question, Turn, Usage
from . import codec
from .codec import StoredContent, StoredMessage
from .messages import CallTime

StoredSessions = dict[str, dict[str, Any]]
"""The state of each agent's context providers, by agent id. Only the outermost cursor has it."""
StoredStates = dict[str, str]
"""Each shared state as JSON, by the name of its class. Only the outermost cursor has them."""
VisitKey = tuple[str, tuple[int, ...], int | None]
EdgeKey = tuple[str, str, str]
"""The source, the target and the kind of an edge."""

NOTHING_TO_EDIT = {"type": "object", "properties": {}, "readOnly": True}
"""The schema of a request to run a function again."""


@dataclass(frozen=True)
class Counts:
    """What the whole run has started, in all its branches and nested work."""

    turns: int = 0
    model_calls: int = 0
    tool_calls: int = 0


NO_COUNTS = Counts()


@dataclass(frozen=True)
class OpenTurn:
    """The part of a turn that is done, while the rest waits for a person, a retry or a limit."""

    messages: tuple[StoredMessage, ...] = ()
    usage: Usage = NO_USAGE
    """Its own tokens, without those of nested work."""
    denied: tuple[str, ...] = ()
    """The ids of the tool calls that a person refused."""
    requests: tuple[StoredContent, ...] = ()
    """Agent Framework's approval requests."""
    session: dict[str, Any] | None = None
    """The agent's session. Agent Framework accepts an approval only on the session that asked."""
    decisions: dict[str, StrictBool] = field(default_factory=dict)
    """The answers so far, by request id."""
    refusals: dict[str, str] = field(default_factory=dict, metadata=OMIT_DEFAULT)
    """For each call that must not run, by its id, what the model is told."""
    edits: dict[str, dict[str, Any]] = field(default_factory=dict, metadata=OMIT_DEFAULT)
    """For each call whose arguments a person changed, by its id, all the arguments."""
    schemas: dict[str, dict[str, Any]] = field(default_factory=dict, metadata=OMIT_DEFAULT)
    """To check edits: the parameters of waiting tools that only a run knows, such as MCP tools."""
    parameters: dict[str, dict[str, Any]] = field(
        default_factory=dict, compare=False, metadata=OMIT_DEFAULT
    )
    """To show to people: the JSON Schema of each waiting tool's arguments, by the tool's name."""
    flaws: dict[str, str] | None = field(default=None, metadata=OMIT_DEFAULT)
    """For each waiting call that did not fit its tool even at the pause, by its id, why not.

    None in a pause of format 1 or 2.
    """
    is_cleared: bool = field(default=False, metadata=OMIT_DEFAULT)
    """The last reply's calls are past their approvals, so those that were held back may run."""
    approved: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)
    """The ids of the calls that a person approved, and that were then held back."""
    corrections: int = field(default=0, metadata=OMIT_DEFAULT)
    """How often an output that did not validate was sent back."""
    delegations: "tuple[Delegation, ...]" = field(default=(), metadata=OMIT_DEFAULT)
    """In the order of their calls."""
    inner: "InnerRun | None" = field(default=None, metadata=OMIT_DEFAULT)
    earlier_tries: tuple[Turn, ...] = field(default=(), metadata=OMIT_DEFAULT)
    """The nested turns of tries whose output was of no use. Their tools have run."""
    question: Question | None = field(default=None, metadata=OMIT_DEFAULT)
    answer: str | None = field(default=None, metadata=OMIT_DEFAULT)
    failed_run: dict[str, Any] | None = field(default=None, compare=False, metadata=OMIT_DEFAULT)
    """The stored result of a stage that is a workflow's `as_agent()`, and did not finish."""
    started_at: datetime | None = field(default=None, compare=False, metadata=OMIT_DEFAULT)
    duration: float = field(default=0, compare=False, metadata=OMIT_DEFAULT)
    call_times: dict[str, CallTime] = field(
        default_factory=dict, compare=False, metadata=OMIT_DEFAULT
    )
    """For each tool call that has begun, by its id."""

    def __post_init__(self) -> None:
        if self.requests and self.session is None:
            raise ValueError("it has approval requests, but no 'session'")

    @property
    def undecided(self) -> list[Content]:
        return [request for request in self.requests if request.id not in self.decisions]

    @property
    def is_in_doubt(self) -> bool:
        """Whether it is that of a function which may have taken effect, and so asks to repeat."""
        return bool(self.requests) and NOTHING_TO_EDIT in self.parameters.values()

    @property
    def nested_turns(self) -> tuple[Turn, ...]:
        """The finished turns of its nested work, in call order and depth first."""
        if self.inner is not None:
            return self.earlier_tries + self.inner.turns
        if not self.delegations:
            return self.earlier_tries
        return self.earlier_tries + tuple(
            turn for delegation in self.delegations for turn in delegation.finished_turns
        )

    @property
    def total_usage(self) -> Usage:
        if not (self.delegations or self.inner or self.earlier_tries):
            return self.usage
        usage = sum((turn.usage for turn in self.earlier_tries), self.usage)
        if self.inner is not None:
            return usage + self.inner.usage
        return sum((delegation.total_usage for delegation in self.delegations), usage)

    @property
    def usage_beside_nested_turns(self) -> Usage:
        """The usage of its `Turn`: its own, and that of nested work that will never finish."""
        if not (self.delegations or self.inner or self.earlier_tries):
            return self.usage
        return self.total_usage - sum((turn.usage for turn in self.nested_turns), NO_USAGE)

    def started_again(self) -> "OpenTurn":
        """This turn, reset so that its subworkflow starts again. Its nested turns are kept."""
        tries = tuple(replace(turn, _incomplete=None) for turn in self.nested_turns)
        return OpenTurn(usage=self.usage_beside_nested_turns, earlier_tries=tries)


NEW_TURN = OpenTurn()


@dataclass(frozen=True, kw_only=True)
class Work:
    """A turn that runs beside others: a delegation, or a visit in a graph."""

    turn_id: int
    open_turn: OpenTurn = field(default=NEW_TURN, metadata=OMIT_DEFAULT)
    turns: tuple[Turn, ...] = ()
    """Empty until it has finished. Then its nested turns, and last its own."""
    messages: tuple[StoredMessage, ...] = field(default=(), metadata=OMIT_DEFAULT)
    """The messages of the finished turn, if a later turn will be shown them."""

    @property
    def turn(self) -> Turn | None:
        return self.turns[-1] if self.turns else None

    @property
    def finished_turns(self) -> tuple[Turn, ...]:
        return self.turns or self.open_turn.nested_turns

    @property
    def total_usage(self) -> Usage:
        usage = self.open_turn.total_usage
        for turn in self.turns:
            usage += turn.usage
        return usage


@dataclass(frozen=True, kw_only=True)
class Delegation(Work):
    """One call of an `ask_<name>` tool."""

    call_id: str
    target: str
    task: str
    is_checked: bool = False
    """The stop conditions have let the finished turn pass."""


@dataclass(frozen=True)
class Choice:
    """Where a graph's run goes after a visit."""

    targets: tuple[str, ...] = ()
    back_to: str | None = field(default=None, metadata=OMIT_DEFAULT)
    """The head of the loop that it goes back to, in place of any targets."""
    is_out_of_rounds: bool = field(default=False, metadata=OMIT_DEFAULT)
    """The test of a loop was still true in its last round."""
    refused_loops: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)
    """The heads of the loops that ran out. Only `targets` may leave them. Empty in format 2."""

    @property
    def is_dead_end(self) -> bool:
        """A loop ran out of rounds, and no edge leads on."""
        return self.is_out_of_rounds and not self.targets and self.back_to is None


@dataclass(frozen=True, kw_only=True)
class Visit(Work):
    """One run of a graph's node: in one round of each loop around it, for one item of a map."""

    node_id: str
    rounds: tuple[int, ...]
    item: int | None
    choice: Choice | None = None
    """Set once the stop conditions and the edges have been asked about the turn."""
    item_digest: str = field(default="", metadata=OMIT_DEFAULT)
    """In an agent's map, a digest of the item, by which a later run knows the item again."""

    @property
    def key(self) -> VisitKey:
        return self.node_id, self.rounds, self.item

    @property
    def is_unfinished_subworkflow(self) -> bool:
        """Whether it has no output and so makes the run incomplete. An optional node does not."""
        return bool(self.turn and self.turn.error and self.turn._incomplete)


@dataclass(frozen=True)
class MapItems:
    """Which items a map began with."""

    node_id: str
    rounds: tuple[int, ...]
    source_turn_id: int
    """The visit whose output they came from."""
    digest: str


@dataclass(frozen=True)
class Ledger:
    """Where a graph stands. To resume is to run the scheduler over the visits again."""

    graph: str
    prompt: tuple[StoredMessage, ...]
    visits: tuple[Visit, ...] = ()
    """In the order of the result's turns."""
    winners: dict[str, str] = field(default_factory=dict)
    """The source that won each race. Without it, a resumed run might pick another."""
    counts: Counts = field(default=NO_COUNTS, metadata=OMIT_DEFAULT)
    edges: tuple[EdgeKey, ...] = field(default=(), metadata=OMIT_DEFAULT)
    """The graph's edges. Without them, one that was added later would look ruled out."""
    sessions: StoredSessions = field(default_factory=dict, compare=False, metadata=OMIT_DEFAULT)
    maps: tuple[MapItems, ...] = field(default=(), metadata=OMIT_DEFAULT)
    run_id: str = field(default="", compare=False, metadata=OMIT_DEFAULT)
    """The idempotency keys of its visits are made from this."""
    states: StoredStates = field(default_factory=dict, metadata=OMIT_DEFAULT)
    earlier_states: StoredStates = field(default_factory=dict, metadata=OMIT_DEFAULT)
    """The shared states as they were before the user's latest message."""

    def check(self) -> Self:
        """Raise `ValueError` if no run could have left this ledger."""
        if len({visit.key for visit in self.visits}) != len(self.visits):
            raise ValueError("'visits' lists a visit twice")
        for visit in self.visits:
            if visit.choice and visit.turn is None:
                raise ValueError(f"the finished visit of {visit.node_id} has no turn")
        return self

    def open_turns(self) -> Iterator[tuple[str, OpenTurn]]:
        return ((visit.node_id, visit.open_turn) for visit in self.visits if not visit.turns)

    def to_dict(self, keep: codec.FieldFilter = codec.is_stored) -> dict[str, Any]:
        stored: dict[str, Any] = codec.dump(self, keep)
        return stored


@dataclass(frozen=True)
class Cursor:
    """Where a handoff, a chat or a pipeline stands: the turn that is next, or under way."""

    node_id: str
    """Differs from `agent_id` where one agent holds two stages of a pipeline."""
    agent_id: str
    prompt: tuple[StoredMessage, ...]
    """The messages that began the run."""
    open_turn: OpenTurn = NEW_TURN
    awaits_conditions: bool = False
    """The turn is over, but the stop conditions have not been asked about it yet."""
    turn_id: int | None = None
    """Set once the turn has started."""
    counts: Counts = NO_COUNTS
    sessions: StoredSessions = field(default_factory=dict, compare=False, metadata=OMIT_DEFAULT)
    states: StoredStates = field(default_factory=dict, metadata=OMIT_DEFAULT)
    earlier_states: StoredStates = field(default_factory=dict, metadata=OMIT_DEFAULT)
    """The shared states as they were before the user's latest message."""
    run_id: str = field(default="", compare=False, metadata=OMIT_DEFAULT)
    """The idempotency keys inside its subworkflows are made from this."""

    def open_turns(self) -> Iterator[tuple[str, OpenTurn]]:
        yield self.agent_id, self.open_turn

    def to_dict(self, keep: codec.FieldFilter = codec.is_stored) -> dict[str, Any]:
        stored: dict[str, Any] = codec.dump(self.stored_parts(keep), keep)
        return stored

    def stored_parts(self, keep: codec.FieldFilter = codec.is_stored) -> dict[str, Any]:
        """The keys of `to_dict`, with their values as they are."""
        stored = _StoredCursor(
            self.node_id,
            self.agent_id,
            self.prompt,
            self.awaits_conditions,
            self.turn_id,
            self.counts,
            self.sessions,
            self.states,
            self.earlier_states,
            run_id=self.run_id,
        )
        return codec.parts_of(stored, keep) | codec.parts_of(self.open_turn, keep)

    @classmethod
    def from_dict(cls, data: object) -> Self:
        stored, open_turn = codec.load(_StoredCursor, data), codec.load(OpenTurn, data)
        return cls(
            stored.seat,
            stored.agent_id,
            stored.prompt,
            open_turn,
            stored.awaits_verdict,
            stored.turn_id,
            stored.counts,
            stored.sessions,
            stored.states,
            stored.earlier_states,
            run_id=stored.run_id,
        )


@dataclass(frozen=True)
class _StoredCursor:
    """The keys of a run's own stored cursor. Those of its open turn stand beside them."""

    seat: str
    agent_id: str
    prompt: tuple[StoredMessage, ...]
    awaits_verdict: StrictBool
    turn_id: int | None = field(default=None, metadata=OMIT_DEFAULT)
    counts: Counts = field(default=NO_COUNTS, metadata=OMIT_DEFAULT)
    sessions: StoredSessions = field(default_factory=dict, compare=False, metadata=OMIT_DEFAULT)
    states: StoredStates = field(default_factory=dict, metadata=OMIT_DEFAULT)
    earlier_states: StoredStates = field(default_factory=dict, metadata=OMIT_DEFAULT)
    run_id: str = field(default="", compare=False, metadata=OMIT_DEFAULT)


@dataclass(frozen=True)
class InnerRun:
    """The run of a subworkflow, as a result would hold it."""

    history: tuple[StoredMessage, ...]
    turns: tuple[Turn, ...]
    usage: Usage
    cursor: Cursor | Ledger
