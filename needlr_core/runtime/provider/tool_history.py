"""Rewrites earlier tool calls that a provider, or its client, cannot take back as they are."""

import json
from collections.abc import Sequence
from copy import copy

from agent_framework import Content, Message

from ..state.messages import arguments_of, calls_and_results, with_contents


def with_unique_call_ids(messages: list[Message]) -> list[Message]:
    """Some models use one id for many calls, and Anthropic refuses that. The first keeps it."""
    seen = set()
    new_ids: dict[int, str] = {}
    for position, (call, result) in enumerate(calls_and_results(messages)):
        if call.call_id in seen and result is not None:
            # Nine letters and digits, which is the only form that Mistral takes.
            new_ids[id(call)] = new_ids[id(result)] = f"dup{position:06}"
        seen.add(call.call_id)
    if not new_ids:
        return messages

    def renamed(content: Content) -> Content:
        changed = copy(content)
        changed.call_id = new_ids.get(id(content), content.call_id)
        return changed

    return [with_contents(each, map(renamed, each.contents)) for each in messages]


def with_calls_as_text(messages: Sequence[Message]) -> list[Message]:
    """Bedrock refuses tool calls in a request that offers no tools."""
    rewritten = []
    for message in messages:
        changed = with_contents(message, map(_as_text, message.contents))
        if message.role == "tool":
            changed.role = "user"
        rewritten.append(changed)
    return rewritten


def _as_text(content: Content) -> Content:
    if content.type == "function_call":
        arguments = json.dumps(arguments_of(content), default=str)
        return Content.from_text(f"[Called the tool {content.name} with {arguments}]")
    if content.type == "function_result":
        return Content.from_text(f"[The tool returned: {content.result}]")
    return content


def without_stored_hosted_calls(messages: Sequence[Message]) -> list[Message]:
    """Gemini's client sends a hosted tool's result only from the SDK's object, which JSON loses."""
    lost = {
        id(part)
        for call, result in calls_and_results(messages)
        if call.informational_only and (result is None or result.raw_representation is None)
        for part in (call, result)
    }
    return [with_contents(m, (c for c in m.contents if id(c) not in lost)) for m in messages]
