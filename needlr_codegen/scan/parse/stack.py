"""Runs work on a large stack. Deep syntax trees and long chains of re-exports need one."""

import sys
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# The parser recurses in native code, so a stack that is too small is a segfault.
_STACK_BYTES = 64 << 20
_FRAMES = 50_000


def on_large_stack(work: Callable[[], T]) -> T:
    """Call `work` in a thread with a large stack. It is a daemon, so Ctrl+C does not wait."""
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    limit, size = sys.getrecursionlimit(), threading.stack_size(_STACK_BYTES)
    sys.setrecursionlimit(max(limit, _FRAMES))
    try:
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        thread.join()
    finally:
        threading.stack_size(size)
        sys.setrecursionlimit(limit)
    if errors:
        raise errors[0]
    return results[0]
