"""Reads and repairs the messages of a turn."""

import json
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from agent_framework import Content, Message, UsageDetails

from ...records import NO_USAGE, ToolCall, Usage

INTERRUPTED = "Error: the call was interrupted. It may or may not have taken effect."

_APPROVAL_TYPES = ("function_approval_request", "function_approval_response")


@dataclass(frozen=True, slots=True)
class CallTime:
    """When a tool call first began, and how long it has run. No message holds this."""

    started_at: datetime | None = None
    duration: float | None = None


_NO_TIME = CallTime()


def text_of(messages: Iterable[Message]) -> str:
    """What the assistant said, with a line end between its messages."""
    texts = [
        "".join([content.text or "" for content in message.contents if content.type == "text"])
        for message in messages
        if message.role == "assistant"
    ]
    return "\n".join(filter(None, texts))


def media_in(messages: Iterable[Message]) -> list[Content]:
    """The images and other files that the assistant gave."""
    return [
        content
        for message in messages
        if message.role == "assistant"
        for content in message.contents
        if content.type in ("data", "uri", "hosted_file")
    ]


def is_one_text(messages: Sequence[Message]) -> bool:
    """Whether they are one reply with one text, which is not empty."""
    if len(messages) != 1 or len(contents := messages[0].contents) != 1:
        return False
    return messages[0].role == "assistant" and contents[0].type == "text" and bool(contents[0].text)


def usage_of(details: UsageDetails | None) -> Usage:
    if not details:
        return NO_USAGE
    read = details.get("input_token_count") or 0
    written = details.get("output_token_count") or 0
    total = details.get("total_token_count") or read + written
    reasoning = details.get("reasoning_output_token_count") or 0
    # Most providers count reasoning as output. Gemini and xAI count it only in the total.
    written += max(0, min(reasoning, total - read - written))
    # Anthropic and Bedrock leave the cache out of the input, but their clients add it.
    return Usage(
        input_tokens=read,
        output_tokens=written,
        total_tokens=total,
        cached_input_tokens=details.get("cache_read_input_token_count") or 0,
        cache_write_tokens=details.get("cache_creation_input_token_count") or 0,
        reasoning_tokens=reasoning,
    )


def details_of(usage: Usage) -> UsageDetails:
    """The reverse of `usage_of`."""
    details = UsageDetails(
        input_token_count=usage.input_tokens,
        output_token_count=usage.output_tokens,
        total_token_count=usage.total_tokens,
    )
    if usage.cached_input_tokens:
        details["cache_read_input_token_count"] = usage.cached_input_tokens
    if usage.cache_write_tokens:
        details["cache_creation_input_token_count"] = usage.cache_write_tokens
    if usage.reasoning_tokens:
        details["reasoning_output_token_count"] = usage.reasoning_tokens
    return details


def with_contents(message: Message, contents: Iterable[Content]) -> Message:
    changed = object.__new__(type(message))  # Several times faster than `copy`.
    changed.__dict__ = {**message.__dict__, "contents": list(contents)}
    return changed


def detached(message: Message) -> Message:
    """A copy whose contents and properties can be changed."""
    changed = with_contents(message, message.contents)
    changed.additional_properties = deepcopy(message.additional_properties)
    return changed


def without_approvals(messages: Iterable[Message]) -> list[Message]:
    """Drop approval requests and answers. They steer a run, and are not conversation."""
    return [
        with_contents(message, kept)
        for message in messages
        if (kept := [part for part in message.contents if part.type not in _APPROVAL_TYPES])
    ]


def calls_and_results(messages: Iterable[Message]) -> list[tuple[Content, Content | None]]:
    """Each tool call in order, with its result. Some providers use one call id many times."""
    pairs: list[tuple[Content, Content | None]] = []
    # By the provider's id, then by Agent Framework's own id: the positions that have no result.
    waiting: defaultdict[str | None, OrderedDict[object, int]] = defaultdict(OrderedDict)
    for message in messages:
        for content in message.contents:
            if content.type == "function_call":
                same_id = waiting[content.call_id]
                is_distinct = content.id and content.id not in same_id
                same_id[content.id if is_distinct else len(pairs)] = len(pairs)
                pairs.append((content, None))
            elif content.type == "function_result" and (same_id := waiting[content.call_id]):
                position = same_id.pop(content.id if content.id in same_id else next(iter(same_id)))
                pairs[position] = (pairs[position][0], content)
    return pairs


def unanswered_calls(messages: Iterable[Message]) -> list[Content]:
    return [
        call
        for call, result in calls_and_results(messages)
        if result is None and not call.informational_only
    ]


def without_unanswered(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Drop what providers refuse to be sent again: calls with no result, and empty messages."""
    dangling = set(map(id, unanswered_calls(messages)))
    kept = []
    for message in messages:
        contents = [
            content
            for content in message.contents
            if id(content) not in dangling and (content.type != "text" or content.text)
        ]
        if contents:
            kept.append(with_contents(message, contents))
    return tuple(kept)


def finished_calls(
    messages: Sequence[Message], handoff_tools: Collection[str]
) -> tuple[Message, ...]:
    """The messages of a failed turn that a retry keeps: its finished tool calls.

    A last reply is dropped, because it may be what middleware refused. So is a handoff, which
    the model must make again.
    """
    dropped = {
        id(part)
        for call, result in calls_and_results(messages)
        if call.name in handoff_tools
        for part in (call, result)
    }
    kept = without_unanswered(
        [with_contents(m, (c for c in m.contents if id(c) not in dropped)) for m in messages]
    )
    while kept and kept[-1].role != "tool":
        kept = kept[:-1]
    return kept


def split_off_unanswered_reply(
    messages: Sequence[Message],
) -> tuple[list[Message], list[Message], list[Content]]:
    """If the last reply has calls with no result: what came before it, it, and its results."""
    start, end = _last_reply(messages)
    if not unanswered_calls(messages[start:]):
        return list(messages), [], []
    results = [content for message in messages[end:] for content in message.contents]
    return list(messages[:start]), list(messages[start:end]), results


def held_calls(messages: Sequence[Message], handoff_tools: Collection[str]) -> tuple[Message, ...]:
    """The messages of a stopped turn that resuming keeps: its calls, finished or not.

    A last reply with no call is dropped, as the agent's middleware has not passed it. So is the
    result of a last handoff, because catching the call again is what ends the turn.
    """
    start, end = _last_reply(messages)
    if end == len(messages) and not unanswered_calls(messages[start:]):
        messages = messages[:start]
        start, end = _last_reply(messages)
    pairs = calls_and_results(messages[start:])
    dropped = {id(result) for call, result in pairs if call.name in handoff_tools}
    kept = (with_contents(m, (c for c in m.contents if id(c) not in dropped)) for m in messages)
    return tuple(message for message in kept if message.contents)


def _last_reply(messages: Sequence[Message]) -> tuple[int, int]:
    """The start and end of the assistant's last reply, if only tool results follow it."""
    end = len(messages)
    while end and messages[end - 1].role == "tool":
        end -= 1
    start = end
    while start and messages[start - 1].role == "assistant":
        start -= 1
    return start, end


def has_malformed_arguments(call: Content) -> bool:
    """Whether the arguments are anything but a JSON object. Blank ones mean an empty object."""
    if not isinstance(call.arguments, str) or not call.arguments.strip():
        return False
    try:
        return not isinstance(json.loads(call.arguments), dict)
    except (ValueError, RecursionError):
        return True


def with_json_arguments(content: Content) -> Content:
    """A call whose arguments are a JSON object. Providers refuse a history with any other."""
    if content.type != "function_call" or not isinstance(content.arguments, str):
        return content
    if content.arguments.strip() and not has_malformed_arguments(content):
        return content
    repaired = copy(content)
    repaired.arguments = json.dumps({"raw": content.arguments} if content.arguments.strip() else {})
    return repaired


def arguments_of(call: Content) -> dict[str, object]:
    return deepcopy(dict(with_json_arguments(call).parse_arguments() or {}))


def was_interrupted(result: Content) -> bool:
    """Whether the call was interrupted. A note on a person's edit may come before the text."""
    return isinstance(result.result, str) and result.result.endswith(INTERRUPTED)


def tool_calls_of(
    messages: Iterable[Message],
    handoff_tools: Collection[str],
    denied: Collection[str],
    edits: Mapping[str, dict[str, Any]],
    times: Mapping[str, CallTime],
) -> dict[int, ToolCall]:
    """The calls that were made, by their position among all the calls."""
    return {
        position: ToolCall(
            name=call.name or "",
            arguments=deepcopy(edits.get(call.id or "", {})) or arguments_of(call),
            result=str(result.result or ""),
            id=(call_id := call.id or call.call_id or ""),
            failed=result.exception is not None or was_interrupted(result),
            started_at=times.get(call_id, _NO_TIME).started_at,
            duration=times.get(call_id, _NO_TIME).duration,
        )
        for position, (call, result) in enumerate(calls_and_results(messages))
        if result is not None and call.name not in handoff_tools and call.id not in denied
    }
