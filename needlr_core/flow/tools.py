"""Tool calls as nodes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from inspect import iscoroutinefunction
from typing import Any, Protocol

from .calling import awaited
from .graph import Node
from .records import NodeOutcome, NodeResult, S


@dataclass(frozen=True)
class ToolCallRequest:
    tool_name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ToolCallResult:
    success: bool
    output: Any = None
    error: str | None = None
    retryable: bool = False


class ToolInvoker(Protocol):
    async def invoke(self, request: ToolCallRequest, /) -> ToolCallResult: ...


def tool_call_node(
    invoker: ToolInvoker,
    request_selector: Callable[[S], ToolCallRequest | Awaitable[ToolCallRequest | None] | None],
    result_writer: Callable[[S, ToolCallResult], object],
) -> Node[S]:
    """A node that makes the state's tool call, and writes the result back, even a failed one.

    Success gives `SUCCESS`, a retryable failure `RETRY`, and any other, or no request, `FAILED`.
    """

    if not callable(getattr(invoker, "invoke", None)):
        raise TypeError(f"{invoker!r} has no invoke method; FunctionInvoker takes plain functions.")

    async def call_tool(state: S) -> NodeResult:
        request = await awaited(request_selector(state))
        if request is None:
            return NodeResult(NodeOutcome.FAILED, "There is no tool call to make.")
        _require(request, ToolCallRequest, "request_selector")
        try:
            result = await invoker.invoke(request)
        except Exception as error:
            result = _failure(error)
        _require(result, ToolCallResult, f"{type(invoker).__name__}.invoke")
        await awaited(result_writer(state, result))
        if result.success:
            return NodeResult(NodeOutcome.SUCCESS, f"{request.tool_name} succeeded.")
        outcome = NodeOutcome.RETRY if result.retryable else NodeOutcome.FAILED
        return NodeResult(outcome, f"{request.tool_name} failed: {result.error or 'no reason'}")

    return call_tool


class FunctionInvoker:
    """A `ToolInvoker` over functions, known by their own names or by the keys of a mapping.

    A sync function runs in a thread. What a function returns is the output, unless it is a
    `ToolCallResult`.
    """

    def __init__(
        self, functions: Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]
    ) -> None:
        if not isinstance(functions, Iterable):
            raise TypeError(f"Give a list or a mapping of functions, not {functions!r}")
        self._functions = dict(functions) if isinstance(functions, Mapping) else _named(functions)
        for name, function in self._functions.items():
            if not callable(function):
                raise TypeError(f"The tool {name!r} must be a function, not {function!r}")

    async def invoke(self, request: ToolCallRequest) -> ToolCallResult:
        function = self._functions.get(request.tool_name)
        if function is None:
            known = list(self._functions)
            return ToolCallResult(False, error=f"No tool {request.tool_name!r} among {known}.")
        try:
            if iscoroutinefunction(function):
                output = await function(**request.arguments)
            else:
                output = await awaited(await asyncio.to_thread(_call, function, request.arguments))
        except Exception as error:
            return _failure(error)
        return output if isinstance(output, ToolCallResult) else ToolCallResult(True, output)


def _call(function: Callable[..., Any], arguments: Mapping[str, Any]) -> object:
    try:
        return function(**arguments)
    except StopIteration as error:  # A future cannot carry it, and would never finish.
        return _failure(error)


def _named(functions: Iterable[Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    named: dict[str, Callable[..., Any]] = {}
    for function in functions:
        name = getattr(function, "__name__", "")
        if not name.isidentifier() or name in named:
            raise ValueError(
                f"{function!r} is no function with a name of its own; give a mapping of names."
            )
        named[name] = function
    return named


def _failure(error: Exception) -> ToolCallResult:
    retryable = isinstance(error, TimeoutError | ConnectionError)
    return ToolCallResult(False, error=f"{type(error).__name__}: {error}", retryable=retryable)


def _require(value: object, kind: type, source: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{source} returned a {type(value).__name__}, not a {kind.__name__}.")
