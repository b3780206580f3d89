"""Everything that is done to a request, after compaction and before the provider gets it."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

from agent_framework import FunctionTool, Message

from ..values import is_model
from .clients import api_of, provider_of
from .contents import encodable
from .fitting import fit
from .output_schema import response_format_for
from .signed_reasoning import without_void_reasoning
from .tool_history import with_calls_as_text, without_stored_hosted_calls


class Request(NamedTuple):
    messages: list[Message]
    options: Mapping[str, Any]
    digest: str | None
    """What the reply's reasoning is marked with, if the provider signs it."""


def fit_request(
    messages: Sequence[Message], options: Mapping[str, Any], agent_id: str, client: object
) -> Request:
    provider = provider_of(client)
    options = _fitted_options(options)
    if provider == "bedrock" and (not options.get("tools") or tool_mode(options) == "none"):
        messages = with_calls_as_text(messages)
    model = options.get("response_format")
    if is_model(model):
        options = {**options, "response_format": response_format_for(model, provider)}
    if provider == "gemini":
        messages = without_stored_hosted_calls(messages)
    fitted = fit(messages, agent_id, function_tools(options), api_of(client))
    if provider not in ("anthropic", "bedrock"):
        return Request(fitted, options, None)
    fitted, digest = without_void_reasoning(fitted, options)
    return Request(fitted, options, digest)


def function_tools(options: Mapping[str, Any]) -> dict[str, FunctionTool]:
    tools = options.get("tools") or ()
    return {each.name: each for each in tools if isinstance(each, FunctionTool)}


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
    """Bedrock refuses a tool with no description."""
    if not isinstance(tool, FunctionTool) or tool.description:
        return tool
    described = copy(tool)
    described.description = tool.name
    return described
