"""One call that drives a workflow: of a run function, or of `as_agent().run`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..records import NO_USAGE, Usage
from .result import State, WorkflowResult


@dataclass
class RunCall:
    """What the caller and the executors tell each other. Checkpoints never store it."""

    tool_kwargs: Mapping[str, Any]
    is_plain: bool = False
    """Report through Agent Framework's outputs and `request_info` events."""
    streams_events: bool = False
    retries: WorkflowResult | None = None
    """An unfinished run to go on from, in place of the messages of a plain run."""
    earlier_usage: Usage = NO_USAGE
    """The tokens that the run had used before this call."""
    latest_state: Callable[[], State] | None = None
    """Where the run stands, for a caller that cancels it and so gets no result."""
    result: WorkflowResult | None = None

    @property
    def usage(self) -> Usage:
        """The tokens of this call alone."""
        return self.result.usage - self.earlier_usage if self.result else NO_USAGE


@dataclass
class RunCallSlot:
    """Holds the call that drives a workflow now. It is empty in a plain `workflow.run`."""

    call: RunCall | None = None
