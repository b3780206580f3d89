"""Saves a run as it goes, with one write at a time."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import copy_context


class Saver:
    """Calls `write`, which must take its snapshot before its first `await`.

    Branches that ask during one write share the next. `on_error` must cancel the run.
    """

    def __init__(
        self, write: Callable[[], Awaitable[None]], on_error: Callable[[BaseException], None]
    ) -> None:
        self._write = write
        self._on_error = on_error
        self._context = copy_context()
        self._waiting: list[asyncio.Future[None]] = []
        self._writer: asyncio.Task[None] | None = None
        self._is_closed = False

    async def save(self) -> None:
        """Return once the run is saved as it stands now. If that fails, the caller is cancelled."""
        if self._is_closed:
            raise asyncio.CancelledError
        saved = asyncio.get_running_loop().create_future()
        self._waiting.append(saved)
        if self._writer is None:  # Its own task, so that a cancelled branch cuts no write short.
            self._writer = asyncio.create_task(self._write_for_all(), context=self._context)
        await saved

    def close(self) -> None:
        """Begin no further write."""
        self._is_closed = True

    async def wait_for_last_write(self) -> None:
        if self._writer:
            await asyncio.shield(self._writer)

    async def _write_for_all(self) -> None:
        served: list[asyncio.Future[None]] = []
        try:
            while self._waiting and not self._is_closed:
                served, self._waiting = self._waiting, []
                await self._write()
                for saved in served:
                    if not (saved.done() or self._is_closed):
                        saved.set_result(None)
        except (Exception, asyncio.CancelledError) as error:
            self.close()
            self._on_error(error)
        finally:
            for saved in (*served, *self._waiting):
                saved.cancel()
            self._writer = None
