"""Lets users' callbacks be sync or async."""

from collections.abc import Awaitable
from inspect import isawaitable
from typing import TypeVar, cast

T = TypeVar("T")


async def awaited(value: T | Awaitable[T]) -> T:
    """What a callback returned, awaited first if the callback is async."""
    return cast(T, await value if isawaitable(value) else value)
