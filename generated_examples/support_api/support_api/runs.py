"""Runs each conversation in its own task, so that it continues if the client disconnects.

Otherwise, a run could pay a refund and then be cancelled before its result is saved.
"""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from typing import Any

import svcs

from needlr_core import Limits, RunFinished, WorkflowFactory, WorkflowRunError, stream_workflow

from .needlr_generated import create_triage_handoff_workflow
from .store import Store

# At a limit, a run stops with a result that we can save. A retry goes on after the deadline.
_SECONDS = 60
LIMITS = Limits(seconds=_SECONDS, tokens=50_000)

# Holds the run's events, or a ValueError if the run could not start. None marks the end.
_Queue = asyncio.Queue[dict[str, Any] | ValueError | None]


class Runs:
    def __init__(self, registry: svcs.Registry, store: Store, limits: Limits) -> None:
        self._registry = registry
        self._store = store
        self._limits = limits
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(
        self, conversation: str, user: str, *, private: bool, **arguments: Any
    ) -> AsyncIterator[str]:
        """Start a run and return its server-sent events. Raises `ValueError` if it cannot start.

        With `private`, they also hold what a customer must not see, such as the tools' results.
        """
        if not self._store.lock(conversation, user, (self._limits.seconds or _SECONDS) + 10):
            raise ValueError("This conversation is running already.")
        queue: _Queue = asyncio.Queue()
        task = asyncio.create_task(self._run(conversation, user, arguments, queue, private))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        first = await queue.get()
        if isinstance(first, ValueError):
            raise first
        return _server_sent(first, queue)

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks)

    async def _run(
        self, conversation: str, user: str, arguments: dict[str, Any], queue: _Queue, private: bool
    ) -> None:
        result = None
        last: dict[str, Any] | ValueError = {"type": "run_failed"}
        try:
            async with svcs.Container(self._registry) as services:
                factory = services.get(WorkflowFactory)
                async for event in stream_workflow(
                    create_triage_handoff_workflow(factory, limits=self._limits),
                    previous=self._store.load(conversation, user),
                    function_invocation_kwargs={"user": user},
                    **arguments,
                ):
                    if isinstance(event, RunFinished):
                        result, last = event.result, event.to_dict(private=private)
                    else:
                        queue.put_nowait(event.to_dict(private=private))
        except ValueError as refusal:
            last = refusal
        except Exception as error:  # Log the details, and do not show them to the customer.
            logging.exception("Conversation %s failed", conversation)
            result = error.result if isinstance(error, WorkflowRunError) else None
        finally:
            self._store.release(conversation, user, result)
            # Send the last event after saving, so that the client's next request finds the result.
            queue.put_nowait(last)
            queue.put_nowait(None)


async def _server_sent(first: dict[str, Any] | None, queue: _Queue) -> AsyncIterator[str]:
    event: dict[str, Any] | ValueError | None = first
    while isinstance(event, dict):
        yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
        event = await queue.get()
