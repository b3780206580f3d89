"""Lets a run wind down after SIGTERM, a closed terminal or `sys.exit`, so that it can be saved."""

import asyncio
import os
import signal
import threading
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

# Whoever sent the signal may not send another, so a tool that hangs gets only this long.
_GRACE_SECONDS = 5


class Signals:
    """Each of the signals cancels the work under way, and then raises `KeyboardInterrupt`."""

    def __init__(self) -> None:
        self._received: int | None = None
        self._task: asyncio.Task[None] | None = None

    @property
    def exit_status(self) -> int:
        """That of an interrupted command, as a shell gives it."""
        return 128 + (self._received or signal.SIGINT)

    @contextmanager
    def handled(self) -> Iterator[None]:
        # Windows has no SIGHUP. A signal that is ignored, as under `nohup`, stays ignored.
        known = (signal.SIGTERM, getattr(signal, "SIGHUP", None))
        taken = [each for each in known if each and signal.getsignal(each) is signal.SIG_DFL]
        for each in taken:
            signal.signal(each, self._interrupt)
        try:
            yield
        finally:
            if not self._received:
                for each in taken:
                    signal.signal(each, signal.SIG_DFL)

    def run(self, runner: asyncio.Runner, work: Awaitable[None]) -> None:
        """However this ends, `work` has ended first."""

        async def as_task() -> None:
            self._task = asyncio.current_task()
            await work

        try:
            runner.run(as_task())
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None
        except SystemExit:  # It stops the event loop once for each task that it passes through.
            runner.get_loop().set_exception_handler(_log_unless_exit)
            while self._task and not self._task.done():
                with suppress(SystemExit, Exception):
                    runner.get_loop().run_until_complete(self._task)
            raise

    def _interrupt(self, number: int, _frame: object) -> None:
        if self._received:  # A shell that closes passes the signal on, so it comes twice.
            return
        self._received = number
        timer = threading.Timer(_GRACE_SECONDS, os._exit, [self.exit_status])
        timer.daemon = True
        timer.start()
        if self._task is None or self._task.done():
            raise KeyboardInterrupt
        self._task.get_loop().call_soon_threadsafe(self._task.cancel)


def _log_unless_exit(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if not isinstance(context.get("exception"), SystemExit):
        loop.default_exception_handler(context)
