"""What a turn needs from an agent that is itself a workflow, made with `as_agent()`."""

from collections.abc import Mapping
from typing import Any, Protocol

from agent_framework import AgentResponse

from ...records import Usage
from .. import maf_internals
from ..result import WorkflowResult
from ..stop import Stop
from .saver import Saver


class NestedRun(Protocol):
    """One run of that workflow. It can be read however it ended, even if it was cancelled."""

    result: WorkflowResult | None
    stop: Stop | None

    @property
    def usage(self) -> Usage:
        """The tokens of this call alone."""

    @property
    def shortfall(self) -> str | None:
        """Why the run ended before its work was done."""

    @property
    def has_begun(self) -> bool: ...

    def snapshot(self) -> WorkflowResult: ...

    async def respond(self, messages: Any, **arguments: Any) -> AgentResponse[Any]:
        """Run without streaming. The arguments are those of `Agent.run`."""


class WorkflowAsAgent(maf_internals.SelectiveAgent):
    def new_run(
        self,
        request_data: Mapping[str, Any] | None,
        retries: WorkflowResult | None = None,
        saver: Saver | None = None,
    ) -> NestedRun:
        """A run that has not started. With `retries`, it goes on from that failed run.

        `saver` is that of the run around it.
        """
        raise NotImplementedError
