"""Replaces what a provider refuses inside one text, tool call or tool result."""

import json
import re
from collections.abc import Collection
from copy import copy

from agent_framework import Content

from ..state.messages import with_json_arguments

_NO_OUTPUT = "(no output)"
_NOT_IN_A_NAME = re.compile("[^a-zA-Z0-9_-]")
_LONGEST_NAME = 64
_MAYBE_NOT_STRICT_JSON = re.compile(r"\\u[dD][89a-fA-F]|NaN|Infinity")


def acceptable(content: Content, offered: Collection[str]) -> Content:
    """A copy that every provider takes. `offered` has the names of the agent's tools."""
    changed = copy(with_json_arguments(content))
    if content.text:
        changed.text = encodable(content.text)
    if content.type == "function_call":
        _repair_call(changed, offered)
    elif content.type == "function_result":
        _repair_result(changed)
    return changed


def encodable(text: str) -> str:
    """Replace lone surrogates, which no request can be encoded with."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def valid_name(name: str) -> str:
    """A name that providers take for a tool or a schema."""
    return _NOT_IN_A_NAME.sub("_", name)[:_LONGEST_NAME]


def _repair_call(call: Content, offered: Collection[str]) -> None:
    if call.name not in offered and not call.informational_only:  # The model made the name up.
        call.name = valid_name(call.name or "_")
    given = call.arguments
    text = given if isinstance(given, str) else json.dumps(dict(given or {}), default=str)
    if (strict := _strict_json(text)) != text:
        call.arguments = strict


def _repair_result(result: Content) -> None:
    if result.exception:
        result.exception = encodable(result.exception)
    if isinstance(result.result, str):
        result.result = _strict_json(result.result) if result.result.strip() else _NO_OUTPUT
    if result.items:
        items = [copy(each) for each in result.items if not is_blank(each)]
        for item in items:
            item.text = item.text and _strict_json(item.text)
        result.items = items or [Content.from_text(_NO_OUTPUT)]
    elif result.result is None:
        result.result = _NO_OUTPUT


def is_blank(content: Content) -> bool:
    return content.type == "text" and not (content.text or "").strip()


def _strict_json(text: str) -> str:
    """Some clients parse JSON text and send its values, so those must be encodable too."""
    if _MAYBE_NOT_STRICT_JSON.search(text):
        try:
            # NaN and Infinity become strings, because JSON does not have them.
            strict = encodable(json.dumps(json.loads(text, parse_constant=str), ensure_ascii=False))
            if json.loads(strict) != json.loads(text):
                return strict
        except (ValueError, RecursionError):
            pass  # It is plain text.
    return encodable(text)
