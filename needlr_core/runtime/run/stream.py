"""Carries the events of a run's turns to the reader of `stream_workflow`."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any

from agent_framework import AgentResponseUpdate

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
from ..state.cursor import OpenTurn
from ..state.messages import text_of
from ..turns.context import Reporter, TurnPlace


class EventStream:
    """A queue of events with one reader. A turn never waits for the reader, but a step does."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[RunEvent | None] = asyncio.Queue()
        self._is_reading = False
        self._open_turns: dict[int, str] = {}
        self.listener: Callable[[RunEvent], None] | None = None

    def put(self, event: RunEvent) -> None:
        if self.listener:
            self.listener(event)
        if isinstance(event, TurnStarted):
            self._open_turns[event.turn_id] = event.agent_id
        elif isinstance(event, TurnCompleted | TurnCancelled):
            self._open_turns.pop(event.turn_id, None)
        self._queue.put_nowait(event)

    def end(self) -> None:
        self._queue.put_nowait(None)

    async def next_event(self) -> RunEvent | None:
        """Wait for an event. None means that the stream has ended."""
        if self._is_reading:
            self._queue.task_done()
        self._is_reading = True
        return await self._queue.get()

    async def wait_for_reader(self) -> None:
        """Wait until the reader has handled every event so far, and asks for the next."""
        await self._queue.join()

    def ends_of_open_turns(self) -> Iterator[TurnCancelled]:
        """For the turns that waited for a person when they lost a race, or the run ended."""
        for turn_id, agent_id in reversed(self._open_turns.items()):
            yield TurnCancelled(agent_id=agent_id, turn_id=turn_id)


class EventReporter(Reporter):
    """Reports a turn as events. Its deltas add up to its text."""

    streams = True

    def __init__(self, stream: EventStream, place: TurnPlace, earlier: OpenTurn) -> None:
        self._stream = stream
        self._turn: dict[str, Any] = {"agent_id": place.agent_id, "turn_id": place.turn_id}
        self._place = place
        self._has_spoken = bool(text_of(earlier.messages))
        self._starts_message = True

    async def started(self) -> None:
        place = self._place._asdict()
        del place["item_digest"]
        self._stream.put(TurnStarted(**place))

    async def updated(self, update: AgentResponseUpdate) -> None:
        for content in update.contents:
            if content.type == "function_result":
                self._starts_message = True
            elif update.role != "tool" and content.type == "text" and content.text:
                line_end = "\n" if self._has_spoken and self._starts_message else ""
                self._has_spoken, self._starts_message = True, False
                await self.said(line_end + content.text)

    async def tool_called(self, call: ToolCall) -> None:
        self._stream.put(ToolCalled(**self._turn, tool_call=call))

    async def completed(self, turn: Turn) -> None:
        if turn.handoff_to is not None:
            self._stream.put(HandedOff(**self._turn, target=turn.handoff_to))
        self._stream.put(TurnCompleted(**self._turn, turn=turn))

    async def said(self, text: str) -> None:
        if text:
            self._stream.put(TextDelta(**self._turn, text=text, _is_public=self._place.is_public))

    async def cancelled(self) -> None:
        self._stream.put(TurnCancelled(**self._turn))
