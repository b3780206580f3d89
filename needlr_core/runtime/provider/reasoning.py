"""Keeps a model's earlier reasoning out of the requests in which a provider would refuse it.

Reasoning goes back only to the API that gave it. Anthropic also signs it together with the
instructions, tools and messages before it. So each piece is marked with its API and a digest of
its request, and signed reasoning goes back only behind the same request.
"""

import json
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any

from agent_framework import Content, FunctionTool, Message

from ..state.messages import arguments_of, with_contents

_REQUEST_DIGEST = "needlr_request_digest"

_SOURCE = "needlr_reasoning_source"


def without_void_reasoning(
    messages: Iterable[Message], options: Mapping[str, Any]
) -> tuple[list[Message], str]:
    """Drop the reasoning whose signature no longer holds. Also return the digest of the rest."""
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


def is_from_another_api(content: Content, api: str | None) -> bool:
    """Whether it is reasoning that a different API gave. An unknown API or host matches any."""
    if api is None:
        return False
    return content.additional_properties.get(_SOURCE, api) not in (api, api.partition("@")[0])


def mark_reasoning(contents: Iterable[Content], api: str | None, digest: str | None) -> None:
    """Note on a reply's reasoning which API gave it, and for which request."""
    for content in contents:
        if content.type == "text_reasoning":
            if api:
                content.additional_properties[_SOURCE] = api
            if digest:
                content.additional_properties[_REQUEST_DIGEST] = digest
