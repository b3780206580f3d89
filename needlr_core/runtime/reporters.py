"""Reports turns to the caller: that of `workflow.run`, or that of a run function."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

from agent_framework import (
    AgentResponse,
    AgentResponseUpdate,
    WorkflowContext,
)

from ..records import Turn
from .agent.turn import TurnAttempt
from .messages import without_approvals
from .result import WorkflowResult
from .state.run_state import RunState

Context = WorkflowContext[RunState, AgentResponse | AgentResponseUpdate]


class Reporter:
    """Reports one turn. This base class reports nothing, so the model need not stream."""

    streams = False

    async def started(self) -> None: ...

    async def updated(self, update: AgentResponseUpdate) -> None: ...

    async def responded(self, response: AgentResponse[Any]) -> None: ...

    async def completed(self, turn: Turn) -> None: ...


class OutputReporter(Reporter):
    """For a plain `workflow.run`: the outputs are the agents' responses.

    Approval requests are left out, as they are reported by `request_info` events.
    """

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.streams = ctx.is_streaming()

    async def updated(self, update: AgentResponseUpdate) -> None:
        output = copy(update)
        output.contents = [each for each in update.contents if not each.user_input_request]
        if output.contents:
            await self._ctx.yield_output(output)

    async def responded(self, response: AgentResponse[Any]) -> None:
        if not self.streams:
            output = copy(response)
            output.messages = without_approvals(response.messages)
            await self._ctx.yield_output(output)


class RunCall:
    """One call of a run function. It is kept out of `RunState`, which checkpoints store."""

    def __init__(
        self,
        tool_kwargs: Mapping[str, Any] | None,
        reporter: Callable[[Context, RunState, TurnAttempt], Reporter] = lambda *_: Reporter(),
    ) -> None:
        self.tool_kwargs = tool_kwargs or {}
        self.reporter = reporter
        self.result: WorkflowResult | None = None
