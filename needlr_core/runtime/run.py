"""The run functions: `run_workflow` and `stream_workflow`."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from agent_framework import Workflow

from ..controls import Decision
from .arguments import MessageInput, check_arguments, models_in
from .events import RunEvent, RunFinished, TurnCancelled, TurnCompleted, TurnStarted
from .graph.graph import Graph
from .result import WorkflowResult
from .run_watchers import watched_run
from .turns.reporters import RUN_EVENT
from .workflow.base_executor import runtime_of
from .workflow.run_call import RunCall


async def run_workflow(
    workflow: Workflow,
    message: MessageInput | None = None,
    *,
    previous: WorkflowResult | None = None,
    decisions: Mapping[str, Decision] | None = None,
    answers: Mapping[str, object] | None = None,
    function_invocation_kwargs: Mapping[str, Any] | None = None,
) -> WorkflowResult:
    """Run a workflow until it stops.

    Args:
        workflow: A workflow that a `WorkflowFactory` built. It takes one run at a time.
        message: A string, an Agent Framework `Message`, or a sequence of them. Leave it out to
            resume `previous`.
        previous: An earlier result. With `message`, its conversation continues, and its pending
            approvals are denied. If one question to the user is all that waits, `message` answers
            it. With no message, its run goes on after a pause, a failure or a limit.
        decisions: True, False, an `Approve` or a `Deny` for each id in `previous.pending`.
        answers: The answer for each id in `previous.questions`. It is text, or for a person with
            `Returns[T]`, a `T`, a dict or JSON.
        function_invocation_kwargs: Request data for the tools, such as the current user. Tools
            get it by reference in `context.kwargs`. It is never stored or shown to a model.

    Returns:
        The turns of the run, the whole conversation, and the reason why the run stopped.

    Raises:
        WorkflowRunError: A model, middleware or a condition failed. Its `result` has the
            finished turns, and can be passed as `previous` to try again.
        RefusedError: An input guard refused the message or an answer. Nothing has run.
        ConflictError: An approval of `previous` was already used, or the message would answer
            someone else's question. Nothing has run.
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
    call = RunCall(function_invocation_kwargs or {})
    (finished,) = [
        event async for event in _drive(workflow, call, message, previous, decisions, answers)
    ]
    assert isinstance(finished, RunFinished)
    return finished.result


async def stream_workflow(
    workflow: Workflow,
    message: MessageInput | None = None,
    *,
    previous: WorkflowResult | None = None,
    decisions: Mapping[str, Decision] | None = None,
    answers: Mapping[str, object] | None = None,
    function_invocation_kwargs: Mapping[str, Any] | None = None,
) -> AsyncGenerator[RunEvent, None]:
    """Run a workflow, and yield its events as they happen. Closing the stream cancels the run.

    Args:
        workflow: A workflow that a `WorkflowFactory` built. It takes one run at a time.
        message: A string, an Agent Framework `Message`, or a sequence of them. Leave it out to
            resume `previous`.
        previous: An earlier result. With `message`, its conversation continues, and its pending
            approvals are denied. If one question to the user is all that waits, `message` answers
            it. With no message, its run goes on after a pause, a failure or a limit.
        decisions: True, False, an `Approve` or a `Deny` for each id in `previous.pending`.
        answers: The answer for each id in `previous.questions`. It is text, or for a person with
            `Returns[T]`, a `T`, a dict or JSON.
        function_invocation_kwargs: Request data for the tools, such as the current user. Tools
            get it by reference in `context.kwargs`. It is never stored or shown to a model.

    Yields:
        The events of each turn, and then one `RunFinished` with the result.

    Raises:
        WorkflowRunError: A model, middleware or a condition failed. Its `result` has the
            finished turns, and can be passed as `previous` to try again.
        RefusedError: An input guard refused the message or an answer. Nothing has run.
        ConflictError: An approval of `previous` was already used, or the message would answer
            someone else's question. Nothing has run.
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
    call = RunCall(function_invocation_kwargs or {}, streams_events=True)
    async with aclosing(_drive(workflow, call, message, previous, decisions, answers)) as events:
        async for event in events:
            yield event


async def _drive(
    workflow: Workflow,
    call: RunCall,
    message: MessageInput | None,
    previous: WorkflowResult | None,
    decisions: Mapping[str, Decision] | None,
    answers: Mapping[str, object] | None,
) -> AsyncGenerator[RunEvent, None]:
    runtime = runtime_of(workflow)
    prompt = check_arguments(message, previous, decisions, call.tool_kwargs, answers)
    runtime.check_request_data(call.tool_kwargs)
    if isinstance(runtime.engine, Graph) and not (previous and previous.questions):
        for model in models_in(message):
            runtime.engine.check_message(model)
    prompt = await runtime.guards.admit_messages(prompt, call.tool_kwargs, models_in(message))
    answers = await runtime.guards.admit_answers(answers or {}, call.tool_kwargs)
    if previous is None or prompt:
        state = runtime.start(prompt, previous)
    else:
        state = runtime.resume(previous, decisions or {}, answers)
    unended: dict[int, str] = {}
    spending = runtime.spent_approvals.spending(
        state.cursor, lambda: (call.latest_state() if call.latest_state else state).cursor
    )
    with runtime.slot.serving(workflow, call), spending, watched_run(runtime.engine):
        runtime.reset()
        async with workflow.run(state, stream=True) as stream:
            async for event in stream:
                if event.type == RUN_EVENT:
                    _follow_turns(event.data, unended)
                    yield event.data
    assert call.result is not None, "every run that does not raise sets its result"
    if call.result._cursor is None:
        # These were waiting for a person when they lost a race, or a condition ended the run.
        for turn_id, agent_id in reversed(unended.items()):
            yield TurnCancelled(agent_id=agent_id, turn_id=turn_id)
    yield RunFinished(result=call.result)


def _follow_turns(event: RunEvent, unended: dict[int, str]) -> None:
    if isinstance(event, TurnStarted):
        unended[event.turn_id] = event.agent_id
    elif isinstance(event, TurnCompleted | TurnCancelled):
        unended.pop(event.turn_id, None)
