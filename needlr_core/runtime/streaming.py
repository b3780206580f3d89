"""Turns what an agent does into the events of `stream_workflow`."""

from typing import Any

from agent_framework import (
    AgentResponse,
    AgentResponseUpdate,
    Content,
    WorkflowEvent,
)

from ..records import Turn
from .agent.turn import TurnAttempt
from .events import HandedOff, RunEvent, TextDelta, ToolCalled, TurnCompleted, TurnStarted
from .maf_internals import custom_event_type
from .messages import text_of
from .reporters import Context, Reporter
from .state.run_state import RunState

RUN_EVENT = custom_event_type("needlr")


class EventReporter(Reporter):
    """Reports a turn as events. Its deltas add up to its text, except in structured output."""

    streams = True

    def __init__(self, ctx: Context, state: RunState, attempt: TurnAttempt) -> None:
        self._ctx = ctx
        self._attempt = attempt
        self._turn: dict[str, Any] = {
            "agent_id": state.cursor.agent_id,
            "turn_id": len(state.turns) + 1,
        }
        self._calls_reported = len(attempt.tool_calls())
        self._has_spoken = bool(text_of(state.cursor.open_turn.messages))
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
