"""An agent from `create_agent()` that takes request data, and runs outside any workflow."""

from copy import copy
from typing import Any, NoReturn

from agent_framework import Agent, FunctionInvocationContext, FunctionMiddleware, MiddlewareFailure

from .injected_tools import Supplies, enable_injection, supplying
from .instructions import instructions_function_of
from .tool_names import listed
from .user_middleware import Next
from .wired_agent import WiredAgent

_NEEDS_WORKFLOW = (
    "takes shared_state(), which only a workflow keeps. "
    "Use factory.create_sequential_workflow(the_agent), or its as_agent()."
)


class LoneAgent(Agent[Any]):
    """Does for each of its runs what a workflow does for a turn."""

    TYPE = "agent"  # Its serialized form stays that of an `Agent`.

    def run(self, messages: Any = None, **arguments: Any) -> Any:
        agent, request_data = in_workflow(self), arguments.get("function_invocation_kwargs") or {}
        for who, injected in WiredAgent(agent).injected():
            if injected.models:
                raise TypeError(f"{who} {_NEEDS_WORKFLOW}")
            injected.check(request_data, who)
        if instructions := instructions_function_of(agent):
            agent = instructions.applied_to(agent, request_data, {})
        arguments["middleware"] = [*listed(arguments.get("middleware")), _SuppliesData()]
        return agent.run(messages, **arguments)


def alone(agent: Agent[Any]) -> Agent[Any]:
    """The agent, made to work outside a workflow."""
    if agent.context_providers or any(WiredAgent(agent).injected()):  # A provider may add tools.
        agent.__class__ = LoneAgent
    return agent


def in_workflow(agent: Any) -> Any:
    """The agent as it was before `alone`."""
    if isinstance(agent, LoneAgent):
        agent = copy(agent)
        agent.__class__ = Agent
    return agent


class _SuppliesData(FunctionMiddleware):
    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        async def no_states() -> NoReturn:
            raise MiddlewareFailure(f"The tool {context.function.name} {_NEEDS_WORKFLOW}")

        enable_injection(context.function)
        with supplying(Supplies(context.kwargs, no_states)):
            await call_next()
