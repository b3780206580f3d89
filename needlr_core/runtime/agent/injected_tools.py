"""Gives a tool its request data and shared state, behind all middleware, spans and approvals."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from agent_framework import Agent, FunctionTool, MiddlewareFailure

from .. import maf_internals
from ..state.cursor import StoredStates
from ..values.injected import Injected, injected_in_tool


class Supplies(NamedTuple):
    """What there is for the tool call under way."""

    request_data: Mapping[str, Any]
    take_states: Callable[[], Awaitable[StoredStates]]
    """Returns the states, which the call updates when its tool returns."""


_supplies: ContextVar[Supplies | None] = ContextVar("needlr_supplies", default=None)


@contextmanager
def supplying(supplies: Supplies | None) -> Iterator[None]:
    token = _supplies.set(supplies)
    try:
        yield
    finally:
        _supplies.reset(token)


def supplies_for(tool: FunctionTool) -> Supplies:
    if (supplies := _supplies.get()) is None:
        raise MiddlewareFailure(
            f"The tool {tool.name!r} has from_request() or shared_state(), so only an agent "
            "of a WorkflowFactory can call it."
        )
    return supplies


def injected_of(tool: FunctionTool) -> Injected:
    return injected_in_tool(tool.func.func if isinstance(tool.func, FunctionTool) else tool.func)


def injected_tools(agent: Agent[Any]) -> Iterator[tuple[FunctionTool, Injected]]:
    """The agent's own tools that take request data or shared state."""
    for tool in agent.default_options.get("tools") or ():
        if isinstance(tool, FunctionTool) and (injected := injected_of(tool)):
            yield tool, injected


def enable_injection(tool: FunctionTool) -> None:
    """Make the tool fill its marked parameters, if it has any."""
    if injected_of(tool):
        maf_internals.call_through(tool, _call_with_supplies)


async def _call_with_supplies(
    tool: FunctionTool, given: Mapping[str, Any], call: maf_internals.ToolBody
) -> Any:
    if not (injected := injected_of(tool)):  # A copy with another function.
        return await call(given)
    request_data, take_states = supplies_for(tool)
    try:  # A tool that was added during the run has not been checked yet.
        injected.check(request_data, f"The tool {tool.name}")
    except ValueError as error:
        raise MiddlewareFailure(str(error)) from error
    states = await take_states() if injected.models else {}
    arguments = injected.arguments(request_data, states)
    with supplying(None):  # The tool may run an agent of its own.
        result = await call({**given, **arguments})
    states.update(injected.states_after(arguments))
    return result
