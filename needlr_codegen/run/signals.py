"""Makes SIGTERM and a closed terminal cancel the run, as Ctrl+C does."""

import asyncio
import os
import signal
import threading
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager

# Whoever sent the signal may not send another, so code that hangs gets only this long.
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
        taken = [
            number for number in known if number and signal.getsignal(number) is signal.SIG_DFL
        ]
        for number in taken:
            signal.signal(number, self._interrupt)
        try:
            yield
        finally:
            for number in () if self._received else taken:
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
        finally:
            # `sys.exit` and a second Ctrl+C stop the event loop, and leave the task unfinished.
            if self._task and self._task.cancel():
                runner.get_loop().set_exception_handler(lambda loop, context: None)
                runner.run(asyncio.wait([self._task]))

    def _interrupt(self, number: int, _frame: object) -> None:
        if self._received:  # A shell that closes passes the signal on, so it comes twice.
            return
        self._received = number
        deadline = threading.Timer(_GRACE_SECONDS, os._exit, [self.exit_status])
        deadline.daemon = True
        deadline.start()
        if self._task is None or self._task.done():
            raise KeyboardInterrupt
        self._task.get_loop().call_soon_threadsafe(self._task.cancel)
