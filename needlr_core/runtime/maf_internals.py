"""All that we assume about Agent Framework beyond what it documents.

Each assumption has a test in `tests/core/runtime/test_maf_internals.py`. When a new release of
Agent Framework breaks one, that test names it, and this is the only module to change.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cache
from typing import Any, cast

from agent_framework import (
    Agent,
    AgentContext,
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


def tool_with_function(tool: FunctionTool, function: Callable[..., Any] | None) -> FunctionTool:
    """A copy that calls another function. It keeps the schema and the need for approval."""
    changed = copy(tool)
    changed.func = function
    return changed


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
