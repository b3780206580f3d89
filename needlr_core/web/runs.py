"""A run that belongs to the server. It has its own task, so it goes on if its client leaves."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from contextvars import Context

from ..errors import ConflictError
from ..runtime.events import EventOfTurn, RunFinished
from ..runtime.result import WorkflowResult, WorkflowRunError
from ..store.served_call import ServedCall
from ..store.stored import Key
from ..store.transcript import PublicMessage
from .errors import Failed, logger
from .views import View

Prepare = Callable[[Callable[[], None]], Awaitable[ServedCall]]
"""Makes the call, given what it must call once what is new is stored."""
Describe = Callable[[ServedCall, WorkflowResult | None], Awaitable[View]]
"""Gives the view after the call. With no result, the call has lost its claim."""


class ServedRun:
    def __init__(self, key: Key, name: str, prepare: Prepare, describe: Describe) -> None:
        self.key, self.name, self._describe = key, name, describe
        self.earlier_messages: tuple[PublicMessage, ...] = ()
        """The messages that come before its events."""
        self._call: ServedCall
        self._events: list[EventOfTurn] = []
        self._has_news = asyncio.Event()
        self._is_stored = False
        self._is_settled = asyncio.Event()
        self._error: Exception | None = None
        self._result: WorkflowResult | None = None
        # An empty context, so that nothing of a reviewer's request reaches the owner's tools.
        self.task = asyncio.create_task(self._run(prepare), context=Context())
        self.task.add_done_callback(self._end)

    @property
    def is_under_way(self) -> bool:
        return self._is_stored and not self.task.done()

    async def stored(self) -> None:
        """Wait until what is new is stored. Raises the call's own error if it never will be."""
        await self._is_settled.wait()
        if not self._is_stored:
            raise self._error or Failed()

    async def events(self) -> AsyncIterator[EventOfTurn]:
        """The events from the start, with their private parts. The run waits for no reader."""
        position = 0
        while position < len(self._events) or not self.task.done():
            if position < len(self._events):
                yield self._events[position]
                position += 1
            else:
                self._has_news.clear()
                await self._has_news.wait()

    def message_id(self, turn_id: int) -> str:
        """The id of a public turn's message."""
        return self._call.transcript.message_id(turn_id)

    async def outcome(self) -> View:
        """Wait until the run has stopped. Raises `Failed` if the server could not see it out."""
        await asyncio.wait([self.task])
        if self._result is None and not isinstance(self._error, ConflictError):
            raise Failed
        return await self._describe(self._call, self._result)

    async def _run(self, prepare: Prepare) -> None:
        try:
            self._call = await prepare(self._note_stored)
            async with aclosing(self._call.events()) as events:
                async for event in events:
                    if isinstance(event, RunFinished):
                        self._result = event.result
                    else:
                        self._events.append(event)
                        self._has_news.set()
        except WorkflowRunError as error:
            self._result = error.result
            logger.exception("The run of %r failed.", self.key)
        except Exception as error:
            self._error = error
            if self._is_stored and not isinstance(error, ConflictError):
                logger.exception("The run of %r was interrupted.", self.key)

    def _note_stored(self) -> None:
        if not self._is_stored:
            self.earlier_messages = tuple(self._call.transcript.messages)
        self._is_stored = True
        self._is_settled.set()

    def _end(self, _: object) -> None:
        self._is_settled.set()
        self._has_news.set()
