"""What a run is made of, as plain frozen data."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class StopReason(StrEnum):
    COMPLETED = "completed"
    CONDITION = "condition"
    MAX_ITERATIONS = "max_iterations"
    AWAITING_APPROVAL = "awaiting_approval"
    FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Tokens as the provider reported them; zero where it reported none."""

    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            total_tokens=self.total_tokens + other.total_tokens,
        )


NO_USAGE = Usage()


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """A tool call that was made, with the result as the model saw it."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    result: str = ""


@dataclass(frozen=True, kw_only=True)
class Turn:
    """All that one agent said and did, from taking the conversation to giving it up."""

    agent_id: str
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    handoff_to: str | None = None
    usage: Usage = NO_USAGE


@dataclass(frozen=True, kw_only=True)
class StoppedBy:
    """The condition that stopped a run, and the agent whose turn it matched."""

    agent_id: str
    condition: str


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    """A tool call that waits for a person's decision."""

    id: str
    agent_id: str
    tool_name: str
    arguments: dict[str, Any]
