"""Reports turns to the caller: as outputs in a plain run, or as events in `stream_workflow`."""

from copy import copy
from typing import Any

from agent_framework import AgentResponse, AgentResponseUpdate, WorkflowContext, WorkflowEvent

from ..records import ToolCall, Turn
from .events import HandedOff, RunEvent, TextDelta, ToolCalled, TurnCompleted, TurnStarted
from .maf_internals import custom_event_type
from .messages import text_of
from .run_context import Reporter
from .state.cursor import OpenTurn
from .state.run_state import RunState

Context = WorkflowContext[RunState, AgentResponse | AgentResponseUpdate]

RUN_EVENT = custom_event_type("needlr")


class OutputReporter(Reporter):
    """For a plain run: the outputs are the agents' responses.

    Approval requests are left out, as they are reported by `request_info` events.
    """

    takes_responses = True

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.streams = ctx.is_streaming()

    async def updated(self, update: AgentResponseUpdate) -> None:
        output = copy(update)
        output.contents = [each for each in update.contents if not each.user_input_request]
        if output.contents:
            await self._ctx.yield_output(output)

    async def responded(self, response: AgentResponse[Any]) -> None:
        await self._ctx.yield_output(response)


class EventReporter(Reporter):
    """Reports a turn as events. Its deltas add up to its text, except in structured output."""

    streams = True

    def __init__(self, ctx: Context, agent_id: str, turn_id: int, earlier: OpenTurn) -> None:
        self._ctx = ctx
        self._turn: dict[str, Any] = {"agent_id": agent_id, "turn_id": turn_id}
        self._has_spoken = bool(text_of(earlier.messages))
        self._starts_message = True

    async def started(self) -> None:
        await self._emit(TurnStarted(**self._turn))

    async def updated(self, update: AgentResponseUpdate) -> None:
        for content in update.contents:
            if content.type == "function_result":
                self._starts_message = True
            elif update.role != "tool" and content.type == "text" and content.text:
                line_end = "\n" if self._has_spoken and self._starts_message else ""
                self._has_spoken, self._starts_message = True, False
                await self._emit(TextDelta(**self._turn, text=line_end + content.text))

    async def tool_called(self, call: ToolCall) -> None:
        await self._emit(ToolCalled(**self._turn, tool_call=call))

    async def completed(self, turn: Turn) -> None:
        if turn.handoff_to is not None:
            await self._emit(HandedOff(**self._turn, target=turn.handoff_to))
        await self._emit(TurnCompleted(**self._turn, turn=turn))

    async def _emit(self, event: RunEvent) -> None:
        await self._ctx.add_event(WorkflowEvent(RUN_EVENT, event))
