"""Hints for a keyword argument that a decorator does not take. Both readers give the same."""

from collections.abc import Callable, Collection, Iterable
from functools import wraps
from inspect import signature
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_CLIENT_KEYWORDS = ("model", "model_id", "client", "chat_client", "llm")
_CHAT_OPTIONS = ("temperature", "max_tokens", "top_p", "response_format", "tool_choice")


def keyword_hint(keywords: Iterable[str | None], known: Collection[str]) -> str | None:
    """What to write in place of an unknown keyword, if we can tell."""
    from difflib import get_close_matches  # Slow to import, and only failures need it.

    for keyword in keywords:
        if keyword is None or keyword in known:
            continue
        if keyword in _CLIENT_KEYWORDS and "default_options" in known:
            return "give an agent its own client or model with the factory's `configure`"
        if keyword in _CHAT_OPTIONS and "default_options" in known:
            return f"put {keyword!r} in `default_options`"
        if closest := get_close_matches(keyword, known, n=1):
            return f"did you mean `{closest[0]}`?"
    return None


def with_keyword_hints(function: Callable[P, T]) -> Callable[P, T]:
    """Add the hint to the `TypeError` that Python raises for an unknown keyword."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except TypeError as error:
            if hint := keyword_hint(kwargs, signature(function).parameters):
                raise TypeError(f"{error}; {hint}") from None
            raise

    return call
