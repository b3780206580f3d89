"""Guesses the tokens of a model call for which the provider reported none."""

from collections.abc import Iterable, Mapping
from typing import Any

from agent_framework import Content, Message

from ...records import Usage
from .request import function_tools

_BYTES_PER_TOKEN = 4
_TOKENS_PER_FILE = 1000  # About what a picture costs.


def estimated_usage(messages: Iterable[Message], options: Mapping[str, Any]) -> Usage:
    """`messages` are those of the request and of its reply. No reported count is set."""
    size = _size(options.get("instructions"))
    for tool in function_tools(options).values():
        size += _size(tool.name, tool.description, tool.parameters())
    size += sum(_size_of(content) for message in messages for content in message.contents)
    return Usage(_estimated_tokens=size // _BYTES_PER_TOKEN + 1)


def _size_of(content: Content) -> int:
    if content.type in ("data", "uri", "hosted_file"):
        return _TOKENS_PER_FILE * _BYTES_PER_TOKEN
    return _size(content.text, content.arguments, content.result)


def _size(*values: object) -> int:
    return sum(len(str(value).encode(errors="replace")) for value in values if value)
