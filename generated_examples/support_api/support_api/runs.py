"""Runs a conversation in a task of its own, which a client that hangs up cannot cancel.

Otherwise a refund could be made, and the result that records it never be saved.
"""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from typing import Any

import svcs

from needlr_core import RunFinished, WorkflowFactory, WorkflowRunError, stream_workflow

from .needlr_generated import create_triage_handoff_workflow
from .store import Store

# A backstop. A run that it cancels has no result to save, so the model client must time out first.
_SECONDS_ALLOWED = 300

# Events, or the reason that the run was refused; then None.
_Queue = asyncio.Queue[dict[str, Any] | ValueError | None]


class Runs:
    def __init__(self, registry: svcs.Registry, store: Store) -> None:
        self._registry = registry
        self._store = store
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, conversation: str, user: str, **arguments: Any) -> AsyncIterator[str]:
        """The run's server-sent events. A `ValueError` says why it cannot start."""
        if not self._store.claim(conversation, user, _SECONDS_ALLOWED + 10):
            raise ValueError("This conversation is running already.")
        queue: _Queue = asyncio.Queue()
        task = asyncio.create_task(self._run(conversation, user, arguments, queue))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        first = await queue.get()
        if isinstance(first, ValueError):
            raise first
        return _server_sent(first, queue)

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks)

    async def _run(
        self, conversation: str, user: str, arguments: dict[str, Any], queue: _Queue
    ) -> None:
        result = None
        last: dict[str, Any] | ValueError = {"type": "run_failed"}
        try:
            async with (
                svcs.Container(self._registry) as services,
                asyncio.timeout(_SECONDS_ALLOWED),
            ):
                async for event in stream_workflow(
                    create_triage_handoff_workflow(services.get(WorkflowFactory)),
                    previous=self._store.load(conversation, user),
                    function_invocation_kwargs={"user": user},
                    **arguments,
                ):
                    if isinstance(event, RunFinished):
                        result, last = event.result, event.to_dict()
                    else:
                        queue.put_nowait(event.to_dict())
        except ValueError as refusal:
            last = refusal
        except Exception as error:  # Its text is for the log, not for the customer.
            logging.exception("Conversation %s failed", conversation)
            result = error.result if isinstance(error, WorkflowRunError) else None
        finally:
            self._store.release(conversation, user, result)
            queue.put_nowait(last)  # Only now, so that the client's next request finds it saved.
            queue.put_nowait(None)


async def _server_sent(first: dict[str, Any] | None, queue: _Queue) -> AsyncIterator[str]:
    event: dict[str, Any] | ValueError | None = first
    while isinstance(event, dict):
        yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
        event = await queue.get()
