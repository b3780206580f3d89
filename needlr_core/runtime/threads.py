"""Runs a user's sync function without blocking the event loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, copy_context
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")


async def in_own_thread(function: Callable[[], T]) -> T:
    """Call the function in a new thread, which is left to finish if the caller is cancelled.

    The default pool is small. It would cap a map's `limit`, and calls that hang would fill it.
    A `StopIteration` of the function arrives as a `RuntimeError`, as from any coroutine.
    """
    loop = asyncio.get_running_loop()
    done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
    # The thread outlives this call by a moment, and must not keep the function's objects alive.
    job = [(copy_context(), function)]

    def deliver(outcome: tuple[Any, BaseException | None]) -> None:
        if not done.cancelled():
            done.set_result(outcome)

    def work() -> None:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = Context.run(*job.pop()), None
        except BaseException as error:
            outcome = None, error
        with suppress(RuntimeError):  # The caller has left, and the loop has closed since.
            loop.call_soon_threadsafe(deliver, outcome)

    Thread(target=work, daemon=True).start()
    value: T
    value, error = await done
    if error is not None:
        raise error
    return value
