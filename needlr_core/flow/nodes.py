"""Ready-made nodes: a tool call, and a declared workflow.

Agent Framework is imported only when the node of a workflow runs.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from inspect import isawaitable, iscoroutinefunction
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypedDict, TypeVar, cast

from ..controls import Decision
from ..records import StopReason
from .graph import Node
from .records import NodeOutcome, NodeResult, S

T = TypeVar("T")
_OrAwaitable: TypeAlias = T | Awaitable[T]


@dataclass(frozen=True)
class ToolCallRequest:
    """A tool call for a `ToolInvoker` to make."""

    tool_name: str
    """The name by which the invoker knows the tool."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The tool's keyword arguments."""


@dataclass(frozen=True)
class ToolCallResult:
    """What a `ToolInvoker` returns."""

    success: bool
    """Whether the call worked."""
    output: Any = None
    """What the tool returned."""
    error: str | None = None
    """Why the call failed."""
    retryable: bool = False
    """Whether a failed call may work later. The node then returns `RETRY` instead of `FAILED`."""


class ToolInvoker(Protocol):
    """Anything that can make the calls of a `tool_call_node`, such as a `FunctionInvoker`."""

    async def invoke(self, request: ToolCallRequest, /) -> ToolCallResult:
        """Make one call.

        Args:
            request: The tool's name and its arguments.
        """


def tool_call_node(
    invoker: ToolInvoker,
    request_selector: Callable[[S], ToolCallRequest | Awaitable[ToolCallRequest | None] | None],
    result_writer: Callable[[S, ToolCallResult], object],
) -> Node[S]:
    """Create a node that makes one tool call, and writes its result to the state.

    Success gives `SUCCESS`, and a retryable failure `RETRY`. Any other failure, or no request,
    gives `FAILED`. An exception from the invoker becomes a failed result, which is retryable for
    a `TimeoutError` or a `ConnectionError`.

    Args:
        invoker: Makes the call.
        request_selector: Takes the state, and returns the call to make or None. Sync or async.
        result_writer: Takes the state and the result, even a failed one. Sync or async.

    Raises:
        TypeError: `invoker` has no `invoke` method.

    Example:
        ```python
        node = tool_call_node(
            FunctionInvoker([file_task]),
            request_selector=lambda state: ToolCallRequest("file_task", {"text": state["plan"]}),
            result_writer=lambda state, result: state.update(receipt=result.output),
        )
        ```
    """
    if not callable(getattr(invoker, "invoke", None)):
        raise TypeError(f"{invoker!r} has no invoke method; FunctionInvoker takes plain functions.")

    async def call_tool(state: S) -> NodeResult:
        request = await _awaited(request_selector(state))
        if request is None:
            return NodeResult(NodeOutcome.FAILED, "There is no tool call to make.")
        _require(request, ToolCallRequest, "request_selector")
        try:
            result = await invoker.invoke(request)
        except Exception as error:
            result = _failure(error)
        _require(result, ToolCallResult, f"{type(invoker).__name__}.invoke")
        await _awaited(result_writer(state, result))
        if result.success:
            return NodeResult(NodeOutcome.SUCCESS, f"{request.tool_name} succeeded.")
        outcome = NodeOutcome.RETRY if result.retryable else NodeOutcome.FAILED
        return NodeResult(outcome, f"{request.tool_name} failed: {result.error or 'no reason'}")

    return call_tool


class FunctionInvoker:
    """A `ToolInvoker` that calls plain functions. A sync function runs in a thread.

    What a function returns is the output, unless it is already a `ToolCallResult`.

    Args:
        functions: Functions, known by their own names, or a mapping from names to functions.

    Raises:
        TypeError: `functions` is not a list or a mapping of functions.
        ValueError: A function in a list has no name, or has the name of another.
    """

    def __init__(
        self, functions: Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]
    ) -> None:
        if not isinstance(functions, Iterable):
            raise TypeError(f"Give a list or a mapping of functions, not {functions!r}")
        self._functions = dict(functions) if isinstance(functions, Mapping) else _by_name(functions)
        for name, function in self._functions.items():
            if not callable(function):
                raise TypeError(f"The tool {name!r} must be a function, not {function!r}")

    async def invoke(self, request: ToolCallRequest) -> ToolCallResult:
        """Call a function. An unknown name or an exception gives a failed result.

        Args:
            request: The function's name and its keyword arguments.
        """
        function = self._functions.get(request.tool_name)
        if function is None:
            known = list(self._functions)
            return ToolCallResult(False, error=f"No tool {request.tool_name!r} among {known}.")
        try:
            if iscoroutinefunction(function):
                output = await function(**request.arguments)
            else:
                output = await _awaited(
                    await asyncio.to_thread(_call_sync, function, request.arguments)
                )
        except Exception as error:
            return _failure(error)
        return output if isinstance(output, ToolCallResult) else ToolCallResult(True, output)


def _call_sync(function: Callable[..., Any], arguments: Mapping[str, Any]) -> object:
    try:
        return function(**arguments)
    except StopIteration as error:  # A future cannot hold this, so the await would never end.
        return _failure(error)


def _by_name(functions: Iterable[Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    named: dict[str, Callable[..., Any]] = {}
    for function in functions:
        name = getattr(function, "__name__", "")
        if not name.isidentifier() or name in named:
            raise ValueError(
                f"{function!r} is not a function with a unique name; give a mapping of names."
            )
        named[name] = function
    return named


def _failure(error: Exception) -> ToolCallResult:
    retryable = isinstance(error, TimeoutError | ConnectionError)
    return ToolCallResult(False, error=f"{type(error).__name__}: {error}", retryable=retryable)


def _require(value: object, kind: type, source: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{source} returned a {type(value).__name__}, not a {kind.__name__}.")


if TYPE_CHECKING:
    from ..factory import CreatesWorkflow, WorkflowFactory
    from ..runtime.result import WorkflowResult
    from ..runtime.run.keeper import Keeper
    from ..type_variables import AnswerT, DataT, Exactly, MessageT
else:  # This package runs on the standard library alone.
    DataT = TypeVar("DataT")

_OUTCOMES = {
    StopReason.COMPLETED: NodeOutcome.SUCCESS,
    StopReason.CONDITION: NodeOutcome.SUCCESS,
    StopReason.MAX_ITERATIONS: NodeOutcome.RETRY,
    StopReason.INCOMPLETE: NodeOutcome.RETRY,
    StopReason.AWAITING_APPROVAL: NodeOutcome.HALT,
    StopReason.AWAITING_INPUT: NodeOutcome.HALT,
    StopReason.LIMIT: NodeOutcome.RETRY,
    StopReason.FAILED: NodeOutcome.FAILED,
    StopReason.REFUSED: NodeOutcome.FAILED,
}


class RunArguments(TypedDict, Generic[DataT], total=False):
    """Keyword arguments for `run_workflow`, as a `workflow_node`'s `arguments_selector` gives."""

    conversation: "Keeper | None"
    """What `Store.conversation` gave. It keeps the run, in place of `previous`."""
    previous: "WorkflowResult | None"
    """An earlier result, to continue its conversation or its unfinished run."""
    decisions: Mapping[str, Decision] | None
    """Decisions about the pending approvals, by id."""
    answers: Mapping[str, object] | None
    """Answers to the waiting questions, by id."""
    function_invocation_kwargs: DataT
    """Values for the tools' context. The model does not see them."""


def workflow_node(
    create_workflow: "CreatesWorkflow[MessageT, AnswerT, DataT]",
    factory: "WorkflowFactory",
    *,
    message_selector: "Callable[[S], _OrAwaitable[Exactly[MessageT] | None]]",
    result_writer: "Callable[[S, WorkflowResult[AnswerT]], object]",
    arguments_selector: Callable[[S], _OrAwaitable[RunArguments[DataT]]] | None = None,
    outcomes: Mapping[StopReason, NodeOutcome] | None = None,
) -> Node[S]:
    """Create a node that runs a fresh workflow, and writes its result to the state.

    A run that completes or meets a condition gives `SUCCESS`. One that is incomplete, runs out of
    turns or reaches a limit gives `RETRY`. One that waits for a person gives `HALT`, and one that
    fails or is refused `FAILED`.

    Args:
        create_workflow: A function from a factory to a `Workflow`, such as a generated helper.
        factory: Passed to `create_workflow` each time the node runs.
        message_selector: Takes the state, and returns the message, or None to go on with an
            unfinished run. Sync or async.
        result_writer: Takes the state and the `WorkflowResult`, even a failed one. Sync or async.
        arguments_selector: Takes the state, and returns more arguments for the run. Sync or async.
        outcomes: The outcome for a stop reason, where you want another than the default.

    Raises:
        TypeError: `create_workflow` is not a function, or `outcomes` has a wrong key or value.

    Example:
        ```python
        node = workflow_node(
            create_triage_handoff_workflow,
            factory,
            message_selector=lambda state: state["complaint"],
            result_writer=lambda state, result: state.update(plan=result.text),
        )
        ```
    """
    if not callable(create_workflow):
        raise TypeError(
            "The node needs a fresh workflow each time it runs, so give the function that creates "
            "one, "
            f"not a {type(create_workflow).__name__}."
        )
    outcome_of = {**_OUTCOMES, **(outcomes or {})}
    for reason, outcome in outcome_of.items():
        if reason not in list(StopReason) or not isinstance(outcome, NodeOutcome):
            raise TypeError(f"outcomes maps StopReason to NodeOutcome, not {reason!r}: {outcome!r}")

    async def run(state: S) -> NodeResult:
        from ..runtime.result import WorkflowRunError
        from ..runtime.run.functions import run_workflow

        message = await _awaited(message_selector(state))
        arguments: RunArguments = (
            await _awaited(arguments_selector(state)) if arguments_selector else {}
        )
        workflow = create_workflow(factory)
        try:
            result = await run_workflow(workflow, message, **arguments)
            ending = str(result.stop_reason)
        except WorkflowRunError as error:
            result, ending = error.result, str(error)
        await _awaited(result_writer(state, result))
        return NodeResult(outcome_of[result.stop_reason], f"{workflow.name}: {ending}")

    return run


async def _awaited(value: T | Awaitable[T]) -> T:
    """What a callback returned, awaited first if the callback is async."""
    return cast(T, await value if isawaitable(value) else value)
