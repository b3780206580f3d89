"""Requests and replies as a recording holds them: readable, and the same from run to run."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from agent_framework import ChatResponse, Content, FinishReason, FunctionTool, Message

from ..records import NO_USAGE, Usage
from ..runtime.provider.clients import AGENT_OPTION
from ..runtime.state.messages import arguments_of, details_of, has_malformed_arguments, usage_of

Normalize = Callable[[str], str]

# A provider's own marks on a reply. They differ on every call, and only that provider reads them.
_PROVIDER_KEYS = ("id", "protected_data", "additional_properties", "raw_representation")
_NAMING_KEYS = ("type", "name", "call_id", "media_type", "call", "id")
_INLINE_FILE = re.compile(r"data:[^,\s]*;base64,[A-Za-z0-9+/=]*\Z")
_NOT_MATCHED = (
    "text_reasoning",
    "usage",
    "function_approval_request",
    "function_approval_response",
)


@dataclass(frozen=True)
class RecordedRequest:
    agent: str
    instructions: str
    tools: tuple[str, ...]
    messages: tuple[dict[str, Any], ...]
    """Each has one key, its role."""


@dataclass(frozen=True)
class RecordedReply:
    contents: tuple[str | dict[str, Any], ...] | None
    """None if the reply had no message at all."""
    finish_reason: str | None = None
    model: str | None = None
    usage: Usage = NO_USAGE

    def to_response(self) -> ChatResponse:
        contents = list(map(_content_from, self.contents or ()))
        return ChatResponse(
            messages=[] if self.contents is None else [Message("assistant", contents)],
            finish_reason=FinishReason(self.finish_reason) if self.finish_reason else None,
            model=self.model,
            usage_details=details_of(self.usage),
        )


def recorded_request(
    messages: Sequence[Message], options: Mapping[str, Any], normalize: Normalize
) -> RecordedRequest:
    """It leaves out what differs between runs, and between a whole and a streamed reply."""
    shown = [
        {role: list(map(_with_addresses_hashed, _normalized(parts, normalize)))}
        for role, group in groupby(messages, key=lambda message: str(message.role))
        if (parts := list(_request_parts(group, joins_text=role == "assistant")))
    ]
    return RecordedRequest(
        agent=str(options.get(AGENT_OPTION, "")),
        instructions=normalize(str(options.get("instructions") or "")),
        tools=tuple(normalize(_tool_line(tool)) for tool in options.get("tools") or ()),
        messages=tuple(shown),
    )


def recorded_reply(
    reply: ChatResponse[Any], normalize: Normalize, *, stream: bool
) -> RecordedReply:
    # A stream keeps no message for an empty reply.
    has_message = reply.messages or (stream and reply.finish_reason)
    contents = (content for message in reply.messages for content in message.contents)
    parts = [_reply_part(content) for content in contents if content.type != "usage"]
    return RecordedReply(
        contents=tuple(_normalized(_with_text_joined(parts), normalize)) if has_message else None,
        finish_reason=str(reply.finish_reason) if reply.finish_reason else None,
        model=reply.model,
        usage=usage_of(reply.usage_details),
    )


def _tool_line(tool: object) -> str:
    if isinstance(tool, FunctionTool):
        return (
            f"{tool.name}({', '.join(tool.parameters().get('properties', ()))}): {tool.description}"
        )
    # Only the kind, because the settings of a hosted tool may hold a key.
    return str(tool.get("type", "hosted")) if isinstance(tool, Mapping) else type(tool).__name__


def _request_parts(messages: Iterable[Message], *, joins_text: bool) -> Iterator[object]:
    contents = (content for message in messages for content in message.contents)
    parts = (_request_part(content) for content in contents if content.type not in _NOT_MATCHED)
    return filter(None, _with_text_joined(parts) if joins_text else parts)


def _request_part(content: Content) -> object:
    if content.type == "text":
        return content.text or ""
    if content.type == "function_call":
        return {"call": content.name, "arguments": arguments_of(content)}
    if content.type == "function_result":
        others = [_request_part(item) for item in content.items or () if item.type != "text"]
        return {"result": str(content.result or ""), **({"with": others} if others else {})}
    if content.uri:
        return {"type": content.media_type, "uri": content.uri}
    return {"type": content.type}


def _with_addresses_hashed(part: Any) -> Any:
    """An image may be large, and an address may hold a key."""
    match part:
        case {"uri": uri}:
            return {"type": part["type"], "sha256": hashlib.sha256(uri.encode()).hexdigest()}
        case {"with": others}:
            return part | {"with": list(map(_with_addresses_hashed, others))}
    return part


def _reply_part(content: Content) -> object:
    if content.type == "text":
        return content.text or ""
    if content.type == "function_call" and not (content.informational_only or content.hosted):
        arguments = content.arguments if has_malformed_arguments(content) else arguments_of(content)
        return {"call": content.name, "arguments": arguments, "call_id": content.call_id}
    part = {key: value for key, value in content.to_dict().items() if key not in _PROVIDER_KEYS}
    return part | {"id": content.id} if content.user_input_request else part  # An answer names it.


def _content_from(part: str | Mapping[str, Any]) -> Content:
    if isinstance(part, str):
        return Content.from_text(part)
    if "call" not in part:
        return Content.from_dict(part)
    given = part["arguments"]
    arguments = given if isinstance(given, str) else json.dumps(given)
    return Content.from_function_call(part["call_id"], part["call"], arguments=arguments)


def _with_text_joined(parts: Iterable[Any]) -> Iterator[Any]:
    for is_text, group in groupby(parts, key=lambda part: isinstance(part, str)):
        run = list(group)
        yield from ["".join(run)] if is_text else run


def _normalized(parts: Iterable[Any], normalize: Normalize) -> list[Any]:
    return [
        {
            key: value if key in _NAMING_KEYS else _all_texts(value, normalize)
            for key, value in part.items()
        }
        if isinstance(part, dict)
        else normalize(part)
        for part in parts
    ]


def _all_texts(value: Any, normalize: Normalize) -> Any:
    if isinstance(value, dict):
        return {key: _all_texts(item, normalize) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_all_texts(item, normalize) for item in value]
    is_text = isinstance(value, str) and not _INLINE_FILE.match(value)
    return normalize(value) if is_text else value
