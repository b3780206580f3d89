"""Everything that is done to a request, after compaction and before the provider gets it."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, NoReturn

from agent_framework import FunctionTool, Message, MiddlewareFailure

from .. import maf_internals
from ..values.value_type import is_model
from .clients import api_of, provider_of
from .contents import encodable
from .fitting import fit
from .output_schema import output_format_for
from .replies import with_refusals_as_text
from .signed_reasoning import without_void_reasoning
from .tool_history import with_calls_as_text, without_stored_hosted_calls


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
    provider = provider_of(client)
    options = _fitted_options(options)
    if provider == "bedrock" and (not options.get("tools") or tool_mode(options) == "none"):
        messages = with_calls_as_text(messages)
    if provider is None:
        options = with_locked_tools(options, client)
    model, is_wrapped = options.get("response_format"), False
    if model is not None and is_model(model):
        response_format, is_wrapped = output_format_for(model, provider)
        options = {**options, "response_format": response_format}
    if provider == "gemini":
        messages = without_stored_hosted_calls(messages)
    if provider == "openai":
        messages = with_refusals_as_text(messages)
    fitted, digest = fit(messages, agent_id, function_tools(options), api_of(client)), None
    if provider in ("anthropic", "bedrock"):
        fitted, digest = without_void_reasoning(fitted, options)
    return Request(fitted, options, digest, is_wrapped)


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
