"""Declared workflows as nodes. Agent Framework is imported only when such a node runs."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from ..controls import Decision
from ..records import StopReason
from .calling import awaited
from .graph import Node
from .records import NodeOutcome, NodeResult, S

if TYPE_CHECKING:
    from agent_framework import Workflow

    from ..factory import WorkflowFactory
    from ..runtime.arguments import MessageInput
    from ..runtime.result import WorkflowResult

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


class RunArguments(TypedDict, total=False):
    """Keyword arguments for `run_workflow`, as a `workflow_node`'s `arguments_selector` gives."""

    previous: "WorkflowResult | None"
    """An earlier result, to continue its conversation or its unfinished run."""
    decisions: Mapping[str, Decision] | None
    """Decisions about the approvals that are pending in `previous`, by id."""
    answers: Mapping[str, object] | None
    """Answers to the questions of `previous`, by id."""
    function_invocation_kwargs: Mapping[str, Any] | None
    """Values for the tools' context. The model does not see them."""


def workflow_node(
    create_workflow: "Callable[[WorkflowFactory], Workflow]",
    factory: "WorkflowFactory",
    *,
    message_selector: "Callable[[S], MessageInput | Awaitable[MessageInput | None] | None]",
    result_writer: "Callable[[S, WorkflowResult], object]",
    arguments_selector: Callable[[S], RunArguments | Awaitable[RunArguments]] | None = None,
    outcomes: Mapping[StopReason, NodeOutcome] | None = None,
) -> Node[S]:
    """Create a node that runs a fresh workflow, and writes its result to the state.

    A run that completes or meets a condition gives `SUCCESS`. One that is incomplete, runs out of
    turns or reaches a limit gives `RETRY`. One that waits for a person gives `HALT`, and one that
    fails or is refused `FAILED`.

    Args:
        create_workflow: A function from a factory to a `Workflow`, such as a generated helper.
        factory: Passed to `create_workflow` each time the node runs.
        message_selector: Takes the state, and returns the message, or None to go on from
            `previous`. Sync or async.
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
