"""Reports turns to the caller: as outputs in a plain run, or as events in `stream_workflow`."""

from copy import copy
from typing import Any

from agent_framework import (
    AgentResponse,
    AgentResponseUpdate,
    Content,
    Message,
    WorkflowContext,
    WorkflowEvent,
)

from ...records import ToolCall, Turn
from ..events import (
    HandedOff,
    RunEvent,
    TextDelta,
    ToolCalled,
    TurnCancelled,
    TurnCompleted,
    TurnStarted,
)
from ..maf_internals import custom_event_type
from ..state.cursor import OpenTurn
from ..state.messages import text_of
from ..state.run_state import RunState
from .context import Reporter, TurnPlace

Context = WorkflowContext[RunState, AgentResponse | AgentResponseUpdate]

RUN_EVENT = custom_event_type("needlr")


class OutputTurns:
    """Lets one turn at a time stream into a plain run's outputs, which have no turn ids."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        # The first one streams. The updates of the others are held back until it ends.
        self._held: dict[object, list[AgentResponseUpdate]] = {}
        self._ended: set[object] = set()

    async def send(self, turn: object, update: AgentResponseUpdate) -> None:
        self._held.setdefault(turn, []).append(update)
        await self._flush()

    async def end(self, turn: object) -> None:
        if turn in self._held:
            self._ended.add(turn)
            await self._flush()

    async def _flush(self) -> None:
        while self._held:
            turn, updates = next(iter(self._held.items()))
            while updates:
                await self.ctx.yield_output(updates.pop(0))
            if turn not in self._ended:
                return
            self._ended.remove(turn)
            del self._held[turn]


class OutputReporter(Reporter):
    """For a plain run: the outputs are the agents' responses.

    Approval requests are left out, as they are reported by `request_info` events.
    """

    takes_responses = True

    def __init__(self, turns: OutputTurns, agent_id: str) -> None:
        self._turns = turns
        self._agent_id = agent_id
        self.streams = turns.ctx.is_streaming()

    async def updated(self, update: AgentResponseUpdate) -> None:
        output = copy(update)
        output.contents = [each for each in update.contents if not each.user_input_request]
        if output.contents:
            await self._turns.send(self, output)

    async def responded(self, response: AgentResponse[Any]) -> None:
        await self._turns.ctx.yield_output(response)

    async def said(self, text: str) -> None:
        if text and self.streams:
            await self.updated(_update(text, self._agent_id))
        elif text:
            message = Message("assistant", [text], author_name=self._agent_id)
            await self.responded(AgentResponse(messages=[message]))

    async def completed(self, turn: Turn) -> None:
        await self._turns.end(self)

    async def paused(self) -> None:
        await self._turns.end(self)

    async def cancelled(self) -> None:
        await self._turns.end(self)


class EventReporter(Reporter):
    """Reports a turn as events. Its deltas add up to its text."""

    streams = True

    def __init__(self, ctx: Context, place: TurnPlace, earlier: OpenTurn) -> None:
        self._ctx = ctx
        self._turn: dict[str, Any] = {"agent_id": place.agent_id, "turn_id": place.turn_id}
        self._place = place
        self._has_spoken = bool(text_of(earlier.messages))
        self._starts_message = True

    async def started(self) -> None:
        place = self._place._asdict()
        del place["item_digest"]
        await self._emit(TurnStarted(**place))

    async def updated(self, update: AgentResponseUpdate) -> None:
        for content in update.contents:
            if content.type == "function_result":
                self._starts_message = True
            elif update.role != "tool" and content.type == "text" and content.text:
                line_end = "\n" if self._has_spoken and self._starts_message else ""
                self._has_spoken, self._starts_message = True, False
                await self.said(line_end + content.text)

    async def tool_called(self, call: ToolCall) -> None:
        await self._emit(ToolCalled(**self._turn, tool_call=call))

    async def completed(self, turn: Turn) -> None:
        if turn.handoff_to is not None:
            await self._emit(HandedOff(**self._turn, target=turn.handoff_to))
        await self._emit(TurnCompleted(**self._turn, turn=turn))

    async def said(self, text: str) -> None:
        if text:
            await self._emit(TextDelta(**self._turn, text=text, _is_public=self._place.is_public))

    async def cancelled(self) -> None:
        await self._emit(TurnCancelled(**self._turn))

    async def _emit(self, event: RunEvent) -> None:
        await self._ctx.add_event(WorkflowEvent(RUN_EVENT, event))


def _update(text: str, author: str) -> AgentResponseUpdate:
    return AgentResponseUpdate(
        role="assistant", contents=[Content.from_text(text)], author_name=author
    )
