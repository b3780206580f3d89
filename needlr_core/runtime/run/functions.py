"""The run functions: `run_workflow` and `stream_workflow`."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any, TypedDict, Unpack, overload

from ...controls import Decision
from ...type_variables import AnswerT, DataT, Exactly, MessageT
from ..events import EventOfTurn, RunEvent, RunFinished
from ..result import WorkflowResult
from .declared_workflow import TypedWorkflow
from .keeper import Arguments, Keeper
from .owner import Run


class GoingOn(TypedDict, total=False):
    """The keywords of the run functions that are the same for every workflow."""

    conversation: Keeper | None
    previous: WorkflowResult | None
    decisions: Mapping[str, Decision] | None
    answers: Mapping[str, object] | None


# Each function has two overloads: with request data, and for a workflow that needs none.
@overload
async def run_workflow(
    workflow: TypedWorkflow[MessageT, AnswerT, DataT],
    message: Exactly[MessageT] | None = None,
    *,
    function_invocation_kwargs: Exactly[DataT],
    **earlier: Unpack[GoingOn],
) -> WorkflowResult[AnswerT]: ...
@overload
async def run_workflow(
    workflow: TypedWorkflow[MessageT, AnswerT, None],
    message: Exactly[MessageT] | None = None,
    *,
    function_invocation_kwargs: None = None,
    **earlier: Unpack[GoingOn],
) -> WorkflowResult[AnswerT]: ...
async def run_workflow(
    workflow: TypedWorkflow,
    message: Any = None,
    *,
    conversation: Keeper | None = None,
    previous: WorkflowResult | None = None,
    decisions: Mapping[str, Decision] | None = None,
    answers: Mapping[str, object] | None = None,
    function_invocation_kwargs: Any = None,
) -> WorkflowResult:
    """Run a workflow until it stops.

    Args:
        workflow: A workflow that a `WorkflowFactory` built. It takes one run at a time.
        message: A string, an Agent Framework `Message`, a pydantic model, or a sequence of them.
            Leave it out to go on with the run of `conversation` or `previous`.
        conversation: What `Store.conversation` gave, in place of `previous`. The run starts from
            it, and is saved to it as it goes. Decisions and answers may come one at a time.
        previous: An earlier result. With `message`, its conversation continues, and its pending
            approvals are denied. If one question to the user is all that waits, `message` answers
            it. With no message, its run goes on after a pause, a failure or a limit.
        decisions: True, False, an `Approve` or a `Deny` for each id in `previous.pending`.
        answers: The answer for each id in `previous.questions`. It is text, or for a person with
            `Returns[T]`, a `T`, a dict or JSON.
        function_invocation_kwargs: Request data, such as the current user. A parameter with
            `from_request()` gets it by reference. It is never stored or shown to a model.

    Returns:
        The turns of the run, the whole conversation, and the reason why the run stopped.

    Raises:
        WorkflowRunError: A model, middleware or a condition failed. Its `result` has the
            finished turns, and can be passed as `previous` to try again.
        RefusedError: An input guard refused the message or an answer. Nothing has run.
        ConflictError: An approval of `previous` was already used, or the message would answer
            someone else's question. Or the call does not fit where `conversation` stands.
            Nothing has run, unless the run was cancelled or has lost its claim.
        StoreError: The database of `conversation` failed. The run has stopped.
        WorkflowChangedError: `previous` no longer fits the workflow. Nothing has run.
        ValueError: The arguments do not make a run. For example, the message is blank, or
            a decision or an answer is missing or not valid.
        TypeError: An argument has the wrong type.

    Example:
        ```python
        result = await run_workflow(create_triage_handoff_workflow(factory), "I was charged twice.")
        print(result.text, result.stop_reason)
        ```
    """
    given = Arguments(workflow, message, decisions, answers, function_invocation_kwargs, False)
    (finished,) = [event async for event in await _begin(given, conversation, previous)]
    assert isinstance(finished, RunFinished)
    return finished.result


@overload
def stream_workflow(
    workflow: TypedWorkflow[MessageT, AnswerT, DataT],
    message: Exactly[MessageT] | None = None,
    *,
    function_invocation_kwargs: Exactly[DataT],
    **earlier: Unpack[GoingOn],
) -> AsyncGenerator[EventOfTurn | RunFinished[AnswerT], None]: ...
@overload
def stream_workflow(
    workflow: TypedWorkflow[MessageT, AnswerT, None],
    message: Exactly[MessageT] | None = None,
    *,
    function_invocation_kwargs: None = None,
    **earlier: Unpack[GoingOn],
) -> AsyncGenerator[EventOfTurn | RunFinished[AnswerT], None]: ...
async def stream_workflow(
    workflow: TypedWorkflow,
    message: Any = None,
    *,
    conversation: Keeper | None = None,
    previous: WorkflowResult | None = None,
    decisions: Mapping[str, Decision] | None = None,
    answers: Mapping[str, object] | None = None,
    function_invocation_kwargs: Any = None,
) -> AsyncGenerator[RunEvent, None]:
    """Run a workflow, and yield its events as they happen. Closing the stream cancels the run.

    Args:
        workflow: A workflow that a `WorkflowFactory` built. It takes one run at a time.
        message: A string, an Agent Framework `Message`, a pydantic model, or a sequence of them.
            Leave it out to go on with the run of `conversation` or `previous`.
        conversation: What `Store.conversation` gave, in place of `previous`. The run starts from
            it, and is saved to it as it goes. Decisions and answers may come one at a time.
        previous: An earlier result. With `message`, its conversation continues, and its pending
            approvals are denied. If one question to the user is all that waits, `message` answers
            it. With no message, its run goes on after a pause, a failure or a limit.
        decisions: True, False, an `Approve` or a `Deny` for each id in `previous.pending`.
        answers: The answer for each id in `previous.questions`. It is text, or for a person with
            `Returns[T]`, a `T`, a dict or JSON.
        function_invocation_kwargs: Request data, such as the current user. A parameter with
            `from_request()` gets it by reference. It is never stored or shown to a model.

    Yields:
        The events of each turn, and then one `RunFinished` with the result.

    Raises:
        WorkflowRunError: A model, middleware or a condition failed. Its `result` has the
            finished turns, and can be passed as `previous` to try again.
        RefusedError: An input guard refused the message or an answer. Nothing has run.
        ConflictError: An approval of `previous` was already used, or the message would answer
            someone else's question. Or the call does not fit where `conversation` stands.
            Nothing has run, unless the run was cancelled or has lost its claim.
        StoreError: The database of `conversation` failed. The run has stopped.
        WorkflowChangedError: `previous` no longer fits the workflow. Nothing has run.
        ValueError: The arguments do not make a run. For example, the message is blank, or
            a decision or an answer is missing or not valid.
        TypeError: An argument has the wrong type.

    Example:
        ```python
        async with aclosing(stream_workflow(workflow, "I was charged twice.")) as events:
            async for event in events:
                if isinstance(event, TextDelta):
                    print(event.text, end="")
        ```
    """
    given = Arguments(workflow, message, decisions, answers, function_invocation_kwargs, True)
    async with aclosing(await _begin(given, conversation, previous)) as events:
        async for event in events:
            yield event


async def _begin(
    given: Arguments, conversation: Keeper | None, previous: WorkflowResult | None
) -> AsyncGenerator[RunEvent, None]:
    """The events of a call. The run goes on only as they are read."""
    if conversation is None:
        run = Run(given.workflow, given.request_data, streams=given.streams)
        await run.begin(given.message, previous, given.decisions, given.answers)
        return run.events()
    if not isinstance(conversation, Keeper):
        raise TypeError(
            "conversation must be what store.conversation(id) gives, "
            f"not a {type(conversation).__name__}"
        )
    if previous is not None:
        raise ValueError("Give either conversation or previous. A conversation keeps its result.")
    return conversation._events(given)
