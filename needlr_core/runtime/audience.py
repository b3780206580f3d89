"""Who a run reports to: Agent Framework's own callers, or one of the run helpers."""

from collections.abc import Mapping
from copy import copy
from typing import Any, cast

from agent_framework import (
    AgentResponse,
    AgentResponseUpdate,
    Content,
    WorkflowContext,
    WorkflowEvent,
    WorkflowEventType,
)

from ..records import Turn
from .baton import Baton
from .events import HandedOff, RunEvent, TextDelta, ToolCalled, TurnCompleted, TurnStarted
from .messages import text_of, without_approvals
from .result import WorkflowResult
from .turn import Attempt

Context = WorkflowContext[Baton, AgentResponse | AgentResponseUpdate]

RUN_EVENT = cast(WorkflowEventType, "needlr")


class Reporter:
    """Reports one turn. This base says nothing, and does not have the model stream."""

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


class EventReporter(Reporter):
    """For `stream_workflow`. A turn's deltas add up to its text."""

    streams = True

    def __init__(self, ctx: Context, baton: Baton, attempt: Attempt) -> None:
        self._ctx = ctx
        self._attempt = attempt
        self._turn: dict[str, Any] = {
            "agent_id": baton.cursor.agent_id,
            "turn_id": len(baton.turns) + 1,
        }
        self._calls_reported = len(attempt.tool_calls())
        self._has_spoken = bool(text_of(baton.cursor.open_turn.messages))
        self._starts_message = True

    async def started(self) -> None:
        await self._emit(TurnStarted(**self._turn))

    async def updated(self, update: AgentResponseUpdate) -> None:
        for content in update.contents:
            if content.type == "function_result":
                self._starts_message = True
                await self._report_calls()
            elif update.role != "tool":
                await self._report_text(content)

    async def responded(self, response: AgentResponse[Any]) -> None:
        await self._report_calls()

    async def completed(self, turn: Turn) -> None:
        if turn.handoff_to is not None:
            await self._emit(HandedOff(**self._turn, target=turn.handoff_to))
        await self._emit(TurnCompleted(**self._turn, turn=turn))

    async def _report_text(self, content: Content) -> None:
        if content.type == "text" and content.text:
            line_end = "\n" if self._has_spoken and self._starts_message else ""
            self._has_spoken, self._starts_message = True, False
            await self._emit(TextDelta(**self._turn, text=line_end + content.text))

    async def _report_calls(self) -> None:
        for call in self._attempt.tool_calls()[self._calls_reported :]:
            self._calls_reported += 1
            await self._emit(ToolCalled(**self._turn, tool_call=call))

    async def _emit(self, event: RunEvent) -> None:
        await self._ctx.add_event(WorkflowEvent(RUN_EVENT, event))


class HelperCall:
    """One call of a run helper. It stays off the baton, which checkpoints store."""

    def __init__(self, tool_kwargs: Mapping[str, Any], *, streams: bool) -> None:
        self.tool_kwargs = tool_kwargs
        self.result: WorkflowResult | None = None
        self._streams = streams

    def reporter(self, ctx: Context, baton: Baton, attempt: Attempt) -> Reporter:
        return EventReporter(ctx, baton, attempt) if self._streams else Reporter()
