"""What a turn needs from the run around it, and what the run needs from whoever takes a turn."""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol

from agent_framework import AgentResponse, AgentResponseUpdate, Message

from ...records import ToolCall, Turn
from ...topology.topology import Topology
from ..guards import Guards
from ..state.copying import copy_with
from ..state.cursor import OpenTurn, StoredSessions, StoredStates
from ..state.transcript import Labels
from ..state.unfinished import Reminders
from ..stop import Stop
from .behaviours import NEWEST, Behaviours
from .conditions import Conditions
from .saver import Saver
from .sessions import Sessions
from .shared_states import SharedStates
from .tally import Tally

current_visit = ContextVar("needlr_visit", default="")
"""Names the visit or delegation that the current task works for. Empty outside any."""

_BLANK_TURN = Turn(agent_id="", text="")


class TurnPlace(NamedTuple):
    """Which turn of the run this is."""

    agent_id: str
    turn_id: int
    parent: str | None = None
    round: int = 1
    item: int | None = None
    is_public: bool = False
    item_digest: str = ""

    def nested(self, agent_id: str, turn_id: int) -> "TurnPlace":
        """A turn inside this one. It belongs to the same round and item."""
        return self._replace(
            agent_id=agent_id, turn_id=turn_id, parent=self.agent_id, is_public=False
        )

    def turn(self, **outcome: Any) -> Turn:
        may_hold_calls = outcome.get("tool_calls") or outcome.get("error")
        return copy_with(
            _BLANK_TURN,
            agent_id=self.agent_id,
            parent=self.parent,
            round=self.round,
            item=self.item,
            is_public=self.is_public,
            _item_digest=self.item_digest if may_hold_calls else "",
            **outcome,
        )


class Reporter:
    """Reports one turn. This base class reports nothing, so the model need not stream."""

    streams = False
    takes_responses = False
    """Whether `responded` wants each whole response of an agent that does not stream."""

    async def started(self) -> None: ...

    async def updated(self, update: AgentResponseUpdate) -> None: ...

    async def tool_called(self, call: ToolCall) -> None: ...

    async def responded(self, response: AgentResponse[Any]) -> None: ...

    async def said(self, text: str) -> None:
        """The whole text of a typed turn, or of a participant that has no model."""

    async def completed(self, turn: Turn) -> None: ...

    async def paused(self) -> None:
        """The turn stops for now, and may go on in a later call."""

    async def cancelled(self) -> None: ...


class Attempt(Protocol):
    """One try at a turn, from where its open turn stands."""

    @property
    def progress(self) -> OpenTurn:
        """What the turn has done. It is right however `run` ends, even if it is cancelled."""

    @property
    def prompt(self) -> Iterable[Message | str]:
        """What a model was sent. No error may quote it."""

    @property
    def secret_holders(self) -> Iterable[object]:
        """The client and options, or the request data. No error may quote their keys."""

    async def run(self) -> Turn | Stop: ...


class TurnStart(NamedTuple):
    """What an attempt begins with."""

    place: TurnPlace
    earlier: OpenTurn
    context: "RunContext"
    reporter: Reporter
    earlier_runs: int = 0
    """In a graph, how many messages at the start of the view are from earlier runs."""
    key_parts: tuple[object, ...] = ()
    """In a graph, what the idempotency key of the visit is made from."""
    sources: tuple[str, ...] = ()
    """In a graph, the nodes whose edges to it were taken."""


class Participant(Protocol):
    """An agent, a person or a subworkflow."""

    def attempt(self, view: list[Message], start: TurnStart, /) -> Attempt: ...


def wall_clock() -> datetime:
    return datetime.now(UTC)


class Host(NamedTuple):
    """Where the run takes place: in this process, unless a host such as Temporal says otherwise."""

    now: Callable[[], datetime] = wall_clock
    behaviours: Behaviours = NEWEST
    """Those of the release on which the run began."""
    is_full: Callable[[], bool] = lambda: False
    """Whether the run has reached a limit of the host, so that every further call would fail."""
    hides_cancellations: bool = False
    """A task that the host has cancelled may not say so in `cancelling()`."""


class RunContext(NamedTuple):
    """The parts of a run that are never stored."""

    request_data: Mapping[str, Any]
    """What the caller gave as `function_invocation_kwargs`."""
    host: Host
    tally: Tally
    reporter: Callable[[TurnPlace, OpenTurn], Reporter]
    participants: Mapping[str, Participant]
    """Those of the innermost workflow, with their delegates."""
    conditions: Conditions
    """Those of the innermost workflow."""
    topology: Topology
    """That of the innermost workflow."""
    guards: Guards
    sessions: Sessions
    states: SharedStates
    labels: Labels
    reminders: Reminders
    saver: Saver | None
    within: TurnPlace | None = None
    """The turn of the subworkflow that the turns are members of."""
    tried_before: frozenset[str] = frozenset()
    """The ids of those who took a turn in an earlier try of a subworkflow around this work."""
    map_items: tuple[tuple[str, object], ...] = ()
    """Each mapped node around this work, with the item that it works on."""

    @property
    def parent(self) -> str | None:
        return self.within.agent_id if self.within else None

    @property
    def sessions_to_store(self) -> StoredSessions:
        """The sessions for this workflow's cursor. Only the outermost cursor stores any."""
        return {} if self.within else self.sessions.stored

    @property
    def states_to_store(self) -> StoredStates:
        return {} if self.within else self.states.stored

    async def save(self) -> None:
        """Wait until the whole run is saved, if it is saved as it goes."""
        if self.saver:
            await self.saver.save()

    def place_of(self, agent_id: str, turn_id: int, *, may_answer: bool) -> TurnPlace:
        """The place of a new turn. A pipeline's early stage or an inner node may not answer."""
        if self.within is not None:
            return self.within.nested(agent_id, turn_id)
        is_user = getattr(self.participants.get(agent_id), "is_user", False)
        return TurnPlace(agent_id, turn_id, is_public=may_answer and not is_user)
