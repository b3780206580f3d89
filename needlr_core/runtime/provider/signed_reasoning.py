"""Keeps signed reasoning out of a request in which its signature no longer holds.

Anthropic signs reasoning together with the instructions, tools and messages before it, and
refuses it after any of them has changed, for example through compaction. So each piece of
reasoning is marked with a digest of its request, and goes back only behind the same request.
"""

import json
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any

from agent_framework import Content, FunctionTool, Message

from ..state.messages import arguments_of, with_contents

_REQUEST_DIGEST = "needlr_request_digest"


def without_void_reasoning(
    messages: Iterable[Message], options: Mapping[str, Any]
) -> tuple[list[Message], str]:
    """The fitted messages that may be sent, and the digest with which to `mark` their reply."""
    digest = sha256(
        _encoded(options.get("instructions"), *map(_tool_facts, options.get("tools") or ()))
    )
    kept = []
    for message in messages:
        before = digest.hexdigest()[:16]
        contents = [
            content
            for content in message.contents
            if content.additional_properties.get(_REQUEST_DIGEST, before) == before
        ]
        while contents and contents[-1].type == "text_reasoning":  # The call after it was dropped.
            contents.pop()
        kept.append(with_contents(message, contents))
        for content in contents:
            digest.update(_encoded(message.role, *_content_facts(content)))
    return kept, digest.hexdigest()[:16]


def mark(contents: Iterable[Content], digest: str) -> None:
    for content in contents:
        if content.type == "text_reasoning":
            content.additional_properties[_REQUEST_DIGEST] = digest


def _tool_facts(tool: object) -> object:
    if isinstance(tool, FunctionTool):
        return tool.name, tool.description, tool.parameters()
    return tool


def _content_facts(content: Content) -> tuple[object, ...]:
    """What the provider sees of it. These stay the same when the conversation is stored."""
    if content.type == "function_call":
        return content.name, arguments_of(content)
    if content.type == "text_reasoning":
        return (content.protected_data,)
    return content.text, content.uri, content.call_id, content.result


def _encoded(*facts: object) -> bytes:
    return json.dumps(facts, default=lambda other: type(other).__name__).encode()
