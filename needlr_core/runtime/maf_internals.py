"""All that we assume about Agent Framework beyond what it documents.

Each assumption has a test in `tests/core/runtime/test_maf_internals.py`. When a new release of
Agent Framework breaks one, that test names it, and this is the only module to change.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cache
from typing import Any, cast

from agent_framework import (
    Agent,
    AgentContext,
    Content,
    FunctionInvocationContext,
    FunctionInvocationLayer,
    FunctionTool,
    RawAgent,
    WorkflowEventType,
)

TOOL_FAILED = "Error: Function failed."
"""What the model is told when a tool raises."""


def new_agent(*arguments: Any, **settings: Any) -> Agent[Any]:
    """The same as `Agent(...)`, which would create OpenTelemetry meters that are never freed."""
    agent = copy(_blank_agent())
    RawAgent.__init__(agent, *arguments, **settings)
    return agent


@cache
def _blank_agent() -> Agent[Any]:
    return Agent(cast(Any, None))


def agent_with_client(agent: Agent[Any], client: Any, tools: Sequence[object]) -> Agent[Any]:
    """A copy that uses this client and only these tools. It keeps all its other settings."""
    changed = copy(agent)
    changed.client = client
    changed.default_options = {**agent.default_options, "tools": tools}
    changed.context_providers = list(agent.context_providers)  # A run may add to this list.
    changed.mcp_tools = []
    return changed


def tool_with_function(tool: FunctionTool, function: Callable[..., Any] | None) -> FunctionTool:
    """A copy that calls another function. It keeps the schema and the need for approval."""
    changed = copy(tool)
    changed.func = function
    return changed


def proxy_tool(tool: FunctionTool, function: Callable[..., Any]) -> FunctionTool:
    """Like `tool_with_function`, for a function that invokes the real tool somewhere else.

    The real tool applies the result parser, so the copy has none. Its call counts start at zero.
    """
    proxy = tool_with_function(tool, function)
    proxy.result_parser = None
    proxy.invocation_count = proxy.invocation_exception_count = 0
    return proxy


def contents_of_result(result: object) -> list[Content]:
    """What the tool loop puts in a function result, given what `FunctionTool.invoke` returned."""
    items = Content.from_function_result("", result=result).items
    return list(items or FunctionTool.parse_result(None))


def declared_tool_keywords(agent: Agent[Any]) -> Mapping[str, Any]:
    """The keywords that the agent's own options put in the context of each tool call."""
    keywords: Mapping[str, Any] = agent.default_options.get("additional_function_arguments", {})
    return keywords


def tool_keywords_of(context: FunctionInvocationContext) -> dict[str, Any]:
    """The user's keywords in a tool's context, without the session that the tool loop adds."""
    return {key: value for key, value in context.kwargs.items() if key != "session"}


def tool_loop_arguments(client: object) -> dict[str, Any]:
    """The constructor arguments that give another client the same tool loop, or lack of one."""
    configuration = getattr(client, "function_invocation_configuration", {"enabled": False})
    middleware = getattr(client, "function_middleware", None)
    return {"middleware": middleware, "function_invocation_configuration": configuration}


def copy_storage_settings(source: object, target: object) -> None:
    """Copy what tells an agent whether a client's provider stores the conversation itself."""
    for name in ("STORES_BY_DEFAULT", "SERVICE_CONTINUATION_OPTION_NAMES"):
        setattr(target, name, getattr(source, name, getattr(target, name)))


def put_outermost(context: AgentContext, middleware: Sequence[object]) -> None:
    """Run this chat and function middleware around the agent's own, instead of inside it."""
    given = context.client_kwargs.get("middleware", ())
    others = [each for each in given if each not in middleware]
    context.client_kwargs["middleware"] = [*middleware, *others]


def call_id_of(context: FunctionInvocationContext) -> str:
    """The provider's id for the tool call that function middleware is handling."""
    return str(context.metadata["call_id"])


def below_tool_loop(client: object) -> Any:
    """The client as an object whose `get_response` makes one model call and runs no tool."""
    if isinstance(client, FunctionInvocationLayer):
        return super(FunctionInvocationLayer, client)
    return client


def custom_event_type(name: str) -> WorkflowEventType:
    """A workflow passes on events of any type, although the annotation lists only its own."""
    return cast(WorkflowEventType, name)
