"""One call that drives a workflow: of a run function, or of `as_agent().run`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from agent_framework import ResponseStream, Workflow
from agent_framework.exceptions import WorkflowException

from ...records import NO_USAGE, Usage
from .. import maf_internals
from ..result import State, WorkflowResult
from ..stop import Stop


@dataclass
class RunCall:
    """What the caller and the executors tell each other. Checkpoints never store it."""

    tool_kwargs: Mapping[str, Any]
    is_plain: bool = False
    """Report through Agent Framework's outputs and `request_info` events."""
    streams_events: bool = False
    shows_only_public: bool = False
    """Leave the turns that no output guard checks out of the outputs."""
    retries: WorkflowResult | None = None
    """An unfinished run to go on from, in place of the messages of a plain run."""
    earlier_usage: Usage = NO_USAGE
    """The tokens that the run had used before this call."""
    latest_state: Callable[[], State] | None = None
    """Where the run stands, for a caller that cancels it and so gets no result."""
    stream: ResponseStream[Any, Any] | None = None
    """The workflow's own stream, which `WorkflowAgent` would leave open."""
    result: WorkflowResult | None = None
    stop: Stop | None = None
    shortfall: str | None = None
    """Why the run ended before its work was done."""

    @property
    def usage(self) -> Usage:
        """The tokens of this call alone."""
        return self.result.usage - self.earlier_usage if self.result else NO_USAGE


@dataclass
class RunCallSlot:
    """Holds the call that drives a workflow now. It is empty in a plain `workflow.run`."""

    call: RunCall | None = None

    @contextmanager
    def serving(self, workflow: Workflow, call: RunCall) -> Iterator[None]:
        """Refuses a second call at once, or it might run with the first one's request data."""
        if self.call is not None or maf_internals.is_running(workflow):
            raise WorkflowException(
                f"{workflow.name} is already running. Build a new workflow for each request."
            )
        self.call = call
        try:
            yield
        finally:
            self.call = None
