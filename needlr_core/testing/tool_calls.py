"""A scripted call of a tool, and the check that the agent can make it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Protocol, overload

from agent_framework import FunctionInvocationContext as Context
from agent_framework import FunctionTool
from pydantic_core import to_jsonable_python

from ..runtime import maf_internals

P = ParamSpec("P")


@dataclass(frozen=True)
class ScriptedCall:
    name: str
    arguments: Mapping[str, Any]
    is_checked: bool = False


class _Method(Protocol):
    def __call__(_, self: Any, *args: Any, **kwargs: Any) -> object: ...  # noqa: N805


class _TakesCtx(Protocol):
    def __call__(self, *args: Any, ctx: Context, **kwargs: Any) -> object: ...


class _TakesContext(Protocol):
    def __call__(self, *args: Any, context: Context, **kwargs: Any) -> object: ...


# A type checker would ask for `self` or for the context, which no model gives.
_Unchecked = (
    FunctionTool
    | _Method
    | _TakesCtx
    | _TakesContext
    | Callable[Concatenate[Context, ...], object]
    | Callable[Concatenate[Any, Context, ...], object]
    | Callable[Concatenate[Any, Any, Context, ...], object]
    | Callable[Concatenate[Any, Any, Any, Context, ...], object]
)


@overload
def tool_call(
    tool: Callable[P, object], /, *args: P.args, **arguments: P.kwargs
) -> ScriptedCall: ...
@overload
def tool_call(tool: str | _Unchecked, /, **arguments: Any) -> ScriptedCall: ...
def tool_call(tool: Any, /, *args: Any, **arguments: Any) -> ScriptedCall:
    """Make a scripted reply that calls a tool. The real tool runs.

    Args:
        tool: The tool itself. If the agent has no such tool, or the arguments do not fit, the run
            fails with a `ScriptError` as its cause. A name is not checked, so that a script can
            make a model's mistakes.
        *args: Arguments by position, for a plain function.
        **arguments: The arguments for the tool. With a name, they must be JSON values.

    Raises:
        TypeError: `tool` is neither a tool nor a name, or `args` do not fit.

    Example:
        ```python
        client = ScriptedChatClient({BillingAgent: [tool_call(find_invoice, number=7), "Found."]})
        ```
    """
    if args and not inspect.isroutine(tool):
        raise TypeError("Give the tool's arguments by name.")
    if isinstance(tool, str):
        return ScriptedCall(tool, arguments)
    if not (isinstance(tool, FunctionTool) or (callable(tool) and hasattr(tool, "__name__"))):
        raise TypeError(f"tool_call takes a tool or its name, not {tool!r}")
    by_position = inspect.signature(tool).bind_partial(*args).arguments if args else {}
    name = tool.name if isinstance(tool, FunctionTool) else tool.__name__
    return ScriptedCall(name, to_jsonable_python(dict(**by_position, **arguments)), is_checked=True)


def misfit_of(call: ScriptedCall, tools: Sequence[FunctionTool]) -> str | None:
    """Why an agent with these tools cannot make the call. None if it can."""
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None:
        return f"its tools are {[tool.name for tool in tools]}"
    schema = tool.parameters()
    known = sorted(schema.get("properties", call.arguments))
    unknown = [name for name in call.arguments if name not in known]
    if unknown and not schema.get("additionalProperties"):  # Agent Framework would drop them.
        return f"a model can give it {known}, but not {unknown}"
    try:
        maf_internals.check_tool_arguments(tool, call.arguments)
    except Exception as error:  # A validator may raise anything.
        return str(error)
    return None
