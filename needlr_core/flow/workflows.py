"""Declared workflows as nodes. Agent Framework is imported only when such a node runs."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from ..records import StopReason
from .calling import awaited
from .graph import Node
from .records import NodeOutcome, NodeResult, S

if TYPE_CHECKING:
    from agent_framework import Workflow

    from ..factory import WorkflowFactory
    from ..runtime.result import WorkflowResult
    from ..runtime.start import MessageInput

_OUTCOMES = {
    StopReason.COMPLETED: NodeOutcome.SUCCESS,
    StopReason.CONDITION: NodeOutcome.SUCCESS,
    StopReason.MAX_ITERATIONS: NodeOutcome.RETRY,
    StopReason.AWAITING_APPROVAL: NodeOutcome.HALT,
    StopReason.FAILED: NodeOutcome.FAILED,
}


class RunArguments(TypedDict, total=False):
    """The keyword arguments of `run_workflow`."""

    previous: "WorkflowResult | None"
    decisions: Mapping[str, bool] | None
    function_invocation_kwargs: Mapping[str, Any] | None


def workflow_node(
    create_workflow: "Callable[[WorkflowFactory], Workflow]",
    factory: "WorkflowFactory",
    *,
    message_selector: "Callable[[S], MessageInput | Awaitable[MessageInput | None] | None]",
    result_writer: "Callable[[S, WorkflowResult], object]",
    arguments_selector: Callable[[S], RunArguments | Awaitable[RunArguments]] | None = None,
    outcomes: Mapping[StopReason, NodeOutcome] | None = None,
) -> Node[S]:
    """A node that runs a fresh workflow on the state's message, and writes the result back.

    A run that completes or meets a condition gives `SUCCESS`; one out of turns, `RETRY`; one that
    awaits approval, `HALT`; and a failed one, whose result is written too, `FAILED`. `outcomes`
    changes any of these.
    """
    if not callable(create_workflow):
        raise TypeError(
            "Each visit needs a fresh workflow, so give the function that creates it, "
            f"not a {type(create_workflow).__name__}."
        )
    outcome_of = {**_OUTCOMES, **(outcomes or {})}
    for reason, outcome in outcome_of.items():
        if reason not in _OUTCOMES or not isinstance(outcome, NodeOutcome):
            raise TypeError(f"outcomes maps StopReason to NodeOutcome, not {reason!r}: {outcome!r}")

    async def run(state: S) -> NodeResult:
        from ..runtime.result import WorkflowRunError
        from ..runtime.run import run_workflow

        message = await awaited(message_selector(state))
        arguments = await awaited(arguments_selector(state)) if arguments_selector else {}
        workflow = create_workflow(factory)
        try:
            result = await run_workflow(workflow, message, **arguments)
            ending = str(result.stop_reason)
        except WorkflowRunError as error:
            result, ending = error.result, str(error)
        await awaited(result_writer(state, result))
        return NodeResult(outcome_of[result.stop_reason], f"{workflow.name}: {ending}")

    return run
