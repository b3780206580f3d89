"""Starts the runs of one process, continues those that any process left, and ends them."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextvars import Context
from typing import Any

from pydantic import BaseModel

from ..controls import Decision
from ..errors import ConflictError
from ..runtime.run.arguments import check_request_keys
from ..runtime.run.keeper import Arguments
from ..store.listing import Status
from ..store.served_call import MAX_CONTINUATIONS, ServedCall, Terms
from ..store.served_store import ServedStore
from ..store.stored import Key
from .errors import hiding_failures, logger
from .runs import Describe, ServedRun
from .workflows import Workflows

RequestData = Callable[[str, str], Mapping[str, Any] | Awaitable[Mapping[str, Any]]]

_MAX_PAUSE = 2.0
"""The seconds between two looks for interrupted conversations, at most."""
_GRACE = 5.0
"""The seconds that a shutdown gives the runs. A tool that is cut off is never called again."""


class Runner:
    def __init__(
        self,
        store: ServedStore,
        workflows: Workflows,
        request_data: RequestData | None,
        describer: Callable[[Key, str], Describe],
    ) -> None:
        self._store, self._workflows = store, workflows
        self._request_data, self._describer = request_data, describer
        self._runs: set[ServedRun] = set()
        self._continuations: dict[Key, asyncio.Task[None]] = {}
        self._watcher: asyncio.Task[None] | None = None

    def open(self) -> None:
        """Begin to look for interrupted conversations, unless that has begun."""
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch(), context=Context())

    async def close(self) -> None:
        """Runs that do not stop in time are saved as interrupted, for another process."""
        await _cancel([*self._continuations.values(), *filter(None, [self._watcher])])
        try:
            if self._runs:
                await asyncio.wait([run.task for run in self._runs], timeout=_GRACE)
        finally:
            await _cancel([run.task for run in self._runs])

    def start(
        self,
        key: Key,
        name: str,
        message: str | BaseModel | None = None,
        *,
        message_id: str | None = None,
        decisions: Mapping[str, Decision] | None = None,
        answers: Mapping[str, object] | None = None,
        statuses: tuple[Status, ...] = (),
        is_continuation: bool = False,
        on_stored: Callable[[], None] | None = None,
    ) -> ServedRun:
        """`on_stored` is called in the run's task, so also if the client has left by then."""
        terms = Terms(self._workflows.stored_names_of(name), message_id, statuses, is_continuation)
        callbacks = [on_stored] if on_stored else []

        async def prepare(note_stored: Callable[[], None]) -> ServedCall:
            with hiding_failures():  # A `ValueError` from these is not the caller's mistake.
                workflow, request_data = self._workflows.build(name), await self._data_of(key)
                check_request_keys(request_data)
                workflow.built.check_request_data(request_data)

            def report() -> None:
                note_stored()
                while callbacks:
                    callbacks.pop()()

            given = Arguments(workflow, message, decisions, answers, request_data, streams=True)
            return self._store.call(key, given, terms, report)

        run = ServedRun(key, name, prepare, self._describer(key, name))
        self._runs.add(run)
        run.task.add_done_callback(lambda _: self._runs.discard(run))
        return run

    def run_of(self, key: Key, name: str) -> ServedRun | None:
        runs = (run for run in self._runs if run.is_under_way)
        return next((run for run in runs if (run.key, run.name) == (key, name)), None)

    async def _data_of(self, key: Key) -> Mapping[str, Any]:
        data = self._request_data(key.owner, key.tenant) if self._request_data else {}
        return await data if inspect.isawaitable(data) else data

    async def _watch(self) -> None:
        while True:
            try:
                for key, workflow, count in await self._store.interrupted():
                    if key not in self._continuations:
                        work = self._continue(key, self._workflows.by_stored_name[workflow], count)
                        self._continuations[key] = asyncio.create_task(work)
            except Exception as error:
                logger.warning("Could not look for interrupted conversations: %s", error)
            await asyncio.sleep(min(self._store.lease / 4, _MAX_PAUSE))
            self._continuations = {
                key: task for key, task in self._continuations.items() if not task.done()
            }

    async def _continue(self, key: Key, name: str, count: int) -> None:
        try:
            if count < MAX_CONTINUATIONS:
                await self._try_to_continue(key, name)
            elif await self._store.stop(key):
                logger.error("Stopped %r, which was continued %d times in a row.", key, count)
        except Exception:
            logger.exception("Could not continue %r.", key)

    async def _try_to_continue(self, key: Key, name: str) -> None:
        try:
            await self.start(key, name, statuses=("interrupted",), is_continuation=True).stored()
        except ConflictError:
            pass  # Another process was first.
        except Exception:
            await self._store.count_continuation(key)
            raise


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
