"""The rules for a request: what is changed in it before a provider gets it.

A rule for one provider goes in `fit_request`. One that holds for the messages of every provider
goes in `fitting.py`.
"""

import json
import re
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, NoReturn

from agent_framework import (
    CompactionStrategy,
    Content,
    FunctionTool,
    Message,
    MiddlewareFailure,
    TokenizerProtocol,
    apply_compaction,
)

from .. import maf_internals
from ..state.messages import arguments_of, calls_and_results, detached, with_contents
from ..state.transcript import continue_message
from ..values.value_type import is_model
from .clients import api_of, provider_of
from .fitting import encodable, fit
from .output_schema import output_format_for
from .reasoning import without_void_reasoning

# The names that a provider takes for a tool. Ollama takes any.
_PLAIN_NAME = re.compile("[a-zA-Z0-9_-]+")
_VALID_NAMES = {
    **dict.fromkeys(("openai", "anthropic", "bedrock", "mistral"), _PLAIN_NAME),
    "gemini": re.compile("[a-zA-Z_][a-zA-Z0-9_.:-]*"),
}
_LONGEST_NAMES = {"openai": 64, "bedrock": 64}


class Request(NamedTuple):
    messages: list[Message]
    options: Mapping[str, Any]
    digest: str | None
    """What the reply's reasoning is marked with, if the provider signs it."""
    is_wrapped: bool
    """Whether the reply will be an object that holds the typed output."""


def fit_request(
    messages: Sequence[Message], options: Mapping[str, Any], agent_id: str, client: object
) -> Request:
    """Return the request in a form that the client's provider accepts."""
    provider = provider_of(client)
    options = _fitted_options(options)
    if provider == "bedrock" and (not options.get("tools") or tool_mode(options) == "none"):
        messages = _with_calls_as_text(messages)
    if provider is None:
        options = with_locked_tools(options, client)
    model, is_wrapped = options.get("response_format"), False
    if model is not None and is_model(model):
        response_format, is_wrapped = output_format_for(model, provider)
        options = {**options, "response_format": response_format}
    if provider == "gemini":
        messages = _without_stored_hosted_calls(messages)
    if provider == "openai":
        messages = _with_refusals_as_text(messages)
    fitted, digest = fit(messages, agent_id, function_tools(options), api_of(client)), None
    if provider in ("anthropic", "bedrock"):
        fitted, digest = without_void_reasoning(fitted, options)
    return Request(fitted, options, digest, is_wrapped)


def check_tool_name(name: str, agent_id: str, client: object) -> None:
    """Raise `ValueError` if the client's provider would refuse a tool with this name."""
    provider = provider_of(client) or ""
    longest, valid = _LONGEST_NAMES.get(provider, 128), _VALID_NAMES.get(provider)
    if valid and (len(name) > longest or not valid.fullmatch(name)):
        raise ValueError(
            f"The provider of {agent_id}, {provider}, does not take {name!r} as the name of a "
            f"tool. Use @tool(name=...), with at most {longest} ASCII letters, digits and _."
        )


def with_locked_tools(options: Mapping[str, Any], client: object) -> Mapping[str, Any]:
    """Options for one model call, with tools that fail the run if the client itself calls them.

    A client may hide a second one with a tool loop, whose calls no limit or record would see.
    """

    async def refuse(*_: object, **__: object) -> NoReturn:
        raise MiddlewareFailure(
            f"{type(client).__name__} runs tools inside one model call, where the run cannot "
            "record them. If it wraps another client, give that one "
            "function_invocation_configuration={'enabled': False}, and give "
            f"{type(client).__name__} Agent Framework's FunctionInvocationLayer."
        )

    tools = [
        maf_internals.tool_with_function(tool, refuse) if isinstance(tool, FunctionTool) else tool
        for tool in options.get("tools") or ()
    ]
    return {**options, "tools": tools} if tools else options


def function_tools(options: Mapping[str, Any]) -> dict[str, FunctionTool]:
    tools = options.get("tools") or ()
    return {tool.name: tool for tool in tools if isinstance(tool, FunctionTool)}


def tool_mode(options: Mapping[str, Any]) -> object:
    choice = options.get("tool_choice")
    return choice.get("mode") if isinstance(choice, Mapping) else choice


def _fitted_options(options: Mapping[str, Any]) -> Mapping[str, Any]:
    fitted = dict(options)
    if isinstance(instructions := options.get("instructions"), str):
        fitted["instructions"] = encodable(instructions)
    if tools := options.get("tools"):
        fitted["tools"] = list(map(_described, tools))
    return fitted


def _described(tool: object) -> object:
    """Use the name as the description of a tool that has none, which Bedrock would refuse."""
    if not isinstance(tool, FunctionTool) or tool.description:
        return tool
    described = copy(tool)
    described.description = tool.name
    return described


def _with_calls_as_text(messages: Sequence[Message]) -> list[Message]:
    """Turn tool calls and results into text. Bedrock refuses them if no tool is offered."""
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


def _without_stored_hosted_calls(messages: Sequence[Message]) -> list[Message]:
    """Drop the hosted tool calls that were loaded from JSON.

    Gemini's client can send their results only from the SDK's own object, which JSON loses.
    """
    lost = {
        id(part)
        for call, result in calls_and_results(messages)
        if call.informational_only and (result is None or result.raw_representation is None)
        for part in (call, result)
    }
    return [with_contents(m, (c for c in m.contents if id(c) not in lost)) for m in messages]


def _with_refusals_as_text(messages: Sequence[Message]) -> list[Message]:
    """Turn stored refusals into plain text. OpenAI's client would send them with no content."""

    def as_text(content: Content) -> Content:
        return (
            Content.from_text(content.text or "") if maf_internals.is_refusal(content) else content
        )

    return [
        with_contents(message, map(as_text, message.contents))
        if any(map(maf_internals.is_refusal, message.contents))
        else message
        for message in messages
    ]


class Compactor:
    """Compacts the requests of one agent run. The given messages do not change."""

    def __init__(self) -> None:
        # The last request, and its copy that holds the strategy's summaries and exclusions.
        self._request: list[Message] = []
        self._copies: list[Message] = []

    async def compact(
        self,
        messages: Sequence[Message],
        strategy: CompactionStrategy,
        tokenizer: TokenizerProtocol | None,
    ) -> list[Message]:
        if _answers_stored_calls(messages):
            return list(messages)
        kept = await apply_compaction(
            self._copies_of(messages), strategy=strategy, tokenizer=tokenizer
        )
        # A summary is an assistant message, and most providers refuse a request that ends on one.
        if _asks_for_reply(messages) and not _asks_for_reply(kept):
            return [*kept, continue_message()]
        return kept

    def _copies_of(self, messages: Sequence[Message]) -> list[Message]:
        """Return copies for the strategy to change. Those of the last request are used again."""
        known = len(self._request)
        if list(messages[:known]) != self._request:
            known, self._copies = 0, []
        self._request = list(messages)
        self._copies += map(detached, messages[known:])
        return self._copies


def _answers_stored_calls(messages: Sequence[Message]) -> bool:
    """Whether they hold results of calls that the provider has stored. It needs them all."""
    contents = [content for message in messages for content in message.contents]
    calls = {part.call_id for part in contents if part.type == "function_call"}
    return any(part.type == "function_result" and part.call_id not in calls for part in contents)


def _asks_for_reply(messages: Sequence[Message]) -> bool:
    return bool(messages) and messages[-1].role in ("user", "tool")
