"""Finds the tool calls that repeat an interrupted call, and so share its idempotency key."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from agent_framework import Content, Message

from ..state.messages import arguments_of, calls_and_results, was_interrupted

_EDIT_NOTE = re.compile(r"A person changed the arguments to (.*)\.", re.DOTALL)


def repeated_calls(
    messages: Sequence[Message], edits: Mapping[str, dict[str, Any]]
) -> dict[str, str]:
    """For each call that repeats an interrupted one, by id, the id of the first try.

    A repeat has the same tool and arguments. The call stays in doubt until a repeat succeeds.
    """
    results = {id(call): result for call, result in calls_and_results(messages) if result}
    if not any(map(was_interrupted, results.values())):
        return {}
    first_tries: dict[str, str] = {}
    in_doubt: defaultdict[str, deque[str]] = defaultdict(deque)
    for message in messages:
        still_in_doubt = []  # The calls of one reply cannot repeat each other.
        for call in message.contents:
            if call.type != "function_call" or not call.id:
                continue
            result = results.get(id(call))
            request = _request_of(call, result, edits)
            if is_repeat := bool(in_doubt[request]):
                first_tries[call.id] = in_doubt[request].popleft()
            if result and (was_interrupted(result) or (is_repeat and _is_error(result))):
                still_in_doubt.append((request, first_tries.get(call.id, call.id)))
        for request, first_try in still_in_doubt:
            in_doubt[request].append(first_try)
    return first_tries


def _request_of(call: Content, result: Content | None, edits: Mapping[str, dict[str, Any]]) -> str:
    """The tool's name and the arguments that it gets, which a person may have changed."""
    arguments = edits.get(call.id or "") or arguments_of(call)
    # Of an edit in an earlier run, only the note to the model is left.
    if result and result.items and (note := _EDIT_NOTE.fullmatch(result.items[0].text or "")):
        with suppress(ValueError):
            arguments = json.loads(note[1])
    return json.dumps([call.name, arguments], sort_keys=True, default=str)


def _is_error(result: Content) -> bool:
    """Whether the call raised, was denied or was never made."""
    return result.exception is not None or str(result.result).startswith("Error:")
