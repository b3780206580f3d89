"""Follows long chains of names without raising Python's recursion limit, which is process-wide."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# One call may evaluate an expression that is 40 levels deep, and a thread has 1,000 frames.
_CALLS_PER_THREAD = 16


class Depth:
    """Counts nested calls, and moves deep ones to a new thread, whose stack is empty."""

    def __init__(self) -> None:
        self._calls = 0

    def call(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        self._calls += 1
        try:
            if self._calls % _CALLS_PER_THREAD:
                return function(*arguments)
            from concurrent.futures import ThreadPoolExecutor  # Few projects get this far.

            with ThreadPoolExecutor(1) as thread:
                return thread.submit(function, *arguments).result()
        finally:
            self._calls -= 1
