"""What a run needs from an engine, which is a `Conversation` or a `Graph`."""

from collections.abc import Callable
from typing import Protocol

from agent_framework import Message
from pydantic import BaseModel

from ...records import Turn
from ...topology.topology import Topology
from ..result import State
from ..state.cursor import Cursor, Ledger
from ..stop import Stop
from .conditions import Conditions
from .context import Participant, RunContext


class Observer:
    """Follows the visits within a step of a graph. This base class does nothing."""

    async def visit_started(self, node_id: str) -> None: ...

    async def visit_ended(
        self, node_id: str, text: str | None, error: BaseException | None
    ) -> None: ...

    async def progressed(self, state: Callable[[], State], *, is_milestone: bool) -> None:
        """A visit has finished. It is a milestone if it lets another node start."""


NO_OBSERVER = Observer()


class Stepper(Protocol):
    """Moves the state of one run along."""

    @property
    def state(self) -> State:
        """Where the run stands. It is right however a step ends, even if it is cancelled."""

    async def step(self) -> Stop | None:
        """Take one turn of a conversation, or run a whole graph. None means that more follows."""


class IdSource(Protocol):
    """Makes the ids of runs. A host that replays runs gives one that repeats them in a replay."""

    def __call__(self) -> object: ...


class Engine(Protocol):
    """Runs one topology. It keeps nothing of a run, so it can run inside another engine's turn."""

    participants: dict[str, Participant]
    conditions: Conditions
    new_run_id: IdSource

    @property
    def topology(self) -> Topology: ...

    @property
    def message_type(self) -> type[BaseModel] | None:
        """The one model that a run must begin with. None if there is none."""

    @property
    def is_endless(self) -> bool:
        """Whether no answer ends a run, so that running out of turns is its normal end."""

    def check_message(self, model: BaseModel) -> None:
        """Raise `ValueError` if a run cannot begin with this model as its message."""

    def begin(
        self,
        history: tuple[Message, ...],
        prompt: tuple[Message, ...],
        speaker: str | None = None,
        run_id: str | None = None,
    ) -> State:
        """The state of a new run.

        Args:
            history: The whole conversation. It ends with `prompt`.
            prompt: The new messages.
            speaker: Who had the conversation before them.
            run_id: What idempotency keys are made from. By default it is random.
        """

    def resume(
        self, history: tuple[Message, ...], turns: tuple[Turn, ...], cursor: Cursor | Ledger | None
    ) -> State:
        """The state of a stored run. Raises `WorkflowChangedError` if it does not fit."""

    def stepper(self, state: State, context: RunContext, observer: Observer) -> Stepper:
        """What moves a state along that `begin` or `resume` gave."""
