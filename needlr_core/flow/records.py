"""What nodes return, and what a flow reports."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Generic, TypeVar

S = TypeVar("S")


class NodeOutcome(StrEnum):
    SUCCESS = "success"
    CONTINUE = "continue"
    RETRY = "retry"
    FAILED = "failed"
    HALT = "halt"


class FlowStatus(StrEnum):
    COMPLETED = "completed"
    HALTED = "halted"
    FAILED = "failed"
    MAX_STEPS = "max_steps"


@dataclass(frozen=True)
class NodeResult:
    """An outcome, with a message for the trace."""

    outcome: NodeOutcome
    message: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.outcome, NodeOutcome):
            raise TypeError(f"outcome must be a NodeOutcome, not {type(self.outcome).__name__}")
        if not isinstance(self.message, str | None):
            raise TypeError(f"message must be a string, not {type(self.message).__name__}")


@dataclass(frozen=True, init=False)
class TraceEvent:
    """One node's run. `next_node_id` is None when the flow ended there."""

    step: int
    node_id: str
    outcome: NodeOutcome
    message: str | None
    next_node_id: str | None

    def __init__(
        self,
        step: int,
        node_id: str,
        outcome: NodeOutcome,
        message: str | None,
        next_node_id: str | None,
    ) -> None:
        # The `__init__` that a frozen dataclass gets would cost more than all the rest of a step.
        fields = self.__dict__
        fields["step"] = step
        fields["node_id"] = node_id
        fields["outcome"] = outcome
        fields["message"] = message
        fields["next_node_id"] = next_node_id

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "outcome": self.outcome.value}


@dataclass(frozen=True, kw_only=True)
class StepResult:
    trace_event: TraceEvent
    # None while the flow goes on.
    status: FlowStatus | None
    error: Exception | None


@dataclass(frozen=True, kw_only=True)
class FlowResult(Generic[S]):
    state: S
    status: FlowStatus
    # The last node that ran.
    final_node_id: str
    steps: int
    trace: tuple[TraceEvent, ...]
    error: Exception | None
