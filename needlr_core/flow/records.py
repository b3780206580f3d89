"""What nodes return, and what a flow reports."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Generic, TypeVar

S = TypeVar("S")


class NodeOutcome(StrEnum):
    """What a node returns. It selects a transition. If none matches, the flow ends."""

    SUCCESS = "success"
    """The node did its work. With no matching transition, the flow is `COMPLETED`."""
    CONTINUE = "continue"
    """There is more to do. With no matching transition, the flow is `COMPLETED`."""
    RETRY = "retry"
    """The work failed, but may succeed later. With no matching transition, the flow is `FAILED`."""
    FAILED = "failed"
    """The work failed. With no matching transition, the flow is `FAILED`."""
    HALT = "halt"
    """The flow should stop here. With no matching transition, it is `HALTED`."""


class FlowStatus(StrEnum):
    """How a flow ended."""

    COMPLETED = "completed"
    """The last node returned `SUCCESS` or `CONTINUE`."""
    HALTED = "halted"
    """The last node returned `HALT`."""
    FAILED = "failed"
    """The last node returned `RETRY` or `FAILED`, or a node or a guard raised an exception."""
    MAX_STEPS = "max_steps"
    """The flow took `max_steps` steps, and had not ended."""


@dataclass(frozen=True)
class NodeResult:
    """What a node returns when it has a message for the trace, as well as an outcome.

    Raises:
        TypeError: `outcome` is not a `NodeOutcome`, or `message` is not a string.
    """

    outcome: NodeOutcome
    """Selects the transition."""
    message: str | None = None
    """Goes into this step's `TraceEvent`."""

    def __post_init__(self) -> None:
        if not isinstance(self.outcome, NodeOutcome):
            raise TypeError(f"outcome must be a NodeOutcome, not {type(self.outcome).__name__}")
        if not isinstance(self.message, str | None):
            raise TypeError(f"message must be a string, not {type(self.message).__name__}")


@dataclass(frozen=True, init=False)
class TraceEvent:
    """The record of one step: one run of one node."""

    step: int
    """The number of the step, from 0."""
    node_id: str
    """The node that ran."""
    outcome: NodeOutcome
    """What the node returned, or `FAILED` if the node or a guard raised an exception."""
    message: str | None
    """The message of the node's `NodeResult`, or a description of the exception."""
    next_node_id: str | None
    """The node that runs next, or None if the flow ended here."""

    def __init__(
        self,
        step: int,
        node_id: str,
        outcome: NodeOutcome,
        message: str | None,
        next_node_id: str | None,
    ) -> None:
        # Written by hand for speed: a frozen dataclass's own is slower than the rest of a step.
        fields = self.__dict__
        fields["step"] = step
        fields["node_id"] = node_id
        fields["outcome"] = outcome
        fields["message"] = message
        fields["next_node_id"] = next_node_id

    def to_dict(self) -> dict[str, Any]:
        """The fields as data that `json.dumps` accepts."""
        return {**vars(self), "outcome": self.outcome.value}


@dataclass(frozen=True, kw_only=True)
class StepResult:
    """What `FlowStepper.step` returns."""

    trace_event: TraceEvent
    """The record of this step."""
    status: FlowStatus | None
    """How the flow ended, or None while it goes on."""
    error: Exception | None
    """The exception that the node or a guard raised, if any."""


@dataclass(frozen=True, kw_only=True)
class FlowResult(Generic[S]):
    """What `FlowRunner.run` returns."""

    state: S
    """The state object that the run was given, as the nodes left it."""
    status: FlowStatus
    """How the flow ended."""
    final_node_id: str
    """The last node that ran."""
    steps: int
    """How many steps were taken."""
    trace: tuple[TraceEvent, ...]
    """One event for each step, in order."""
    error: Exception | None
    """The exception that a node or a guard raised, if any."""
