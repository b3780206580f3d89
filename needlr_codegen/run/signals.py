"""Lets a run wind down after SIGTERM, a closed terminal or `sys.exit`, so that it can be saved."""

import asyncio
import os
import signal
import threading
import time
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Any

# Whoever sent the signal may not send another, so a tool that hangs gets only this long.
_GRACE_SECONDS = 5


class Signals:
    """Each of the signals cancels the work under way, and then raises `KeyboardInterrupt`."""

    def __init__(self) -> None:
        self._received: int | None = None
        self._is_overdue = False
        self._task: asyncio.Task[None] | None = None

    @property
    def exit_status(self) -> int:
        """That of an interrupted command, as a shell gives it."""
        return 128 + (self._received or signal.SIGINT)

    @contextmanager
    def handled(self) -> Iterator[None]:
        # Windows has no SIGHUP. A signal that is ignored, as under `nohup`, stays ignored.
        known = (signal.SIGTERM, getattr(signal, "SIGHUP", None))
        taken = [
            number for number in known if number and signal.getsignal(number) is signal.SIG_DFL
        ]
        for number in taken:
            signal.signal(number, self._interrupt)
        try:
            yield
        finally:
            if not self._received:
                for number in taken:
                    signal.signal(number, signal.SIG_DFL)

    def run(self, runner: asyncio.Runner, work: Awaitable[None]) -> None:
        """However this ends, `work` has ended first."""

        async def as_task() -> None:
            self._task = asyncio.current_task()
            await work

        try:
            runner.run(as_task())
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None
        except (SystemExit, KeyboardInterrupt) as error:
            self._unwind(runner.get_loop(), error)
            raise

    def _unwind(self, loop: asyncio.AbstractEventLoop, error: BaseException) -> None:
        """Such an error stops the event loop once for each task that it passes through."""
        loop.set_exception_handler(_log_unless_exit)
        while self._task and not self._task.done():
            try:
                loop.run_until_complete(asyncio.wait([self._task]))
            except (SystemExit, KeyboardInterrupt) as again:
                if again is not error:
                    raise
        if self._task and not self._task.cancelled():
            self._task.exception()  # It only follows from `error`, so asyncio need not log it.

    def _interrupt(self, number: int, _frame: object) -> None:
        running = self._task if self._task and not self._task.done() else None
        if self._received:  # A shell that closes passes the signal on, so it comes twice.
            if running and self._is_overdue:
                raise KeyboardInterrupt
            return
        self._received = number
        threading.Thread(target=self._insist, args=[number], daemon=True).start()
        if running is None:
            raise KeyboardInterrupt
        running.get_loop().call_soon_threadsafe(running.cancel)

    def _insist(self, number: int) -> None:
        """Async code that blocks cannot be cancelled, but a signal can raise inside it."""
        time.sleep(_GRACE_SECONDS / 2)
        self._is_overdue = True
        os.kill(os.getpid(), number)
        time.sleep(_GRACE_SECONDS / 2)
        os._exit(self.exit_status)


def _log_unless_exit(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if not isinstance(context.get("exception"), SystemExit | KeyboardInterrupt):
        loop.default_exception_handler(context)
