"""The limits on the tool calls of one reply."""

import json
from collections.abc import Iterable, Mapping, Sized
from typing import Any

from agent_framework import Message

from ...errors import IncompleteReplyError

MAX_CALLS = 1_000
MAX_LEVELS = 100


def check_number_of_calls(calls: Sized) -> None:
    if len(calls) > MAX_CALLS:
        raise IncompleteReplyError(
            f"The model's reply has {len(calls):,} tool calls, and at most {MAX_CALLS:,} are "
            "allowed. None of them was made."
        )


def drop_deep_arguments(messages: Iterable[Message]) -> None:
    """Make arguments with too many levels malformed, as they could not be copied or stored.

    In place, because the tool loop reads these very calls.
    """
    for message in messages:
        for content in message.contents:
            if content.type == "function_call" and _is_too_deep(content.arguments):
                content.arguments = f"(arguments with more than {MAX_LEVELS} levels)"


def _is_too_deep(arguments: object) -> bool:
    if isinstance(arguments, str):
        if arguments.count("[") + arguments.count("{") <= MAX_LEVELS:
            return False
        try:
            arguments = json.loads(arguments)
        except RecursionError:
            return True
        except ValueError:
            return False
    level: list[Any] = [arguments] if isinstance(arguments, Mapping | list) else []
    for _ in range(MAX_LEVELS):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, Mapping) else outer)
            if isinstance(inner, Mapping | list)
        ]
        if not level:
            return False
    return True
