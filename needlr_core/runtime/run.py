"""The run helpers."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from agent_framework import Workflow

from .events import RunEvent, RunFinished
from .executor import runtime_of
from .reporters import RunCall
from .result import WorkflowResult
from .start import MessageInput, check_arguments, start_run
from .streaming import RUN_EVENT, EventReporter


async def run_workflow(
    workflow: Workflow,
    message: MessageInput | None = None,
    *,
    previous: WorkflowResult | None = None,
    decisions: Mapping[str, bool] | None = None,
    function_invocation_kwargs: Mapping[str, Any] | None = None,
) -> WorkflowResult:
    """Run the workflow until it stops, and say why it did.

    With `previous`, a message continues that conversation, `decisions` answer its pending
    approvals, and neither retries its failed turn. `function_invocation_kwargs` reach the tools
    by reference, and are never stored or shown to a model.

    Raises `WorkflowRunError`, which holds the finished turns, when a model or a condition fails.
    """
    call = RunCall(function_invocation_kwargs)
    (finished,) = [event async for event in _drive(workflow, call, message, previous, decisions)]
    assert isinstance(finished, RunFinished)
    return finished.result


async def stream_workflow(
    workflow: Workflow,
    message: MessageInput | None = None,
    *,
    previous: WorkflowResult | None = None,
    decisions: Mapping[str, bool] | None = None,
    function_invocation_kwargs: Mapping[str, Any] | None = None,
) -> AsyncGenerator[RunEvent, None]:
    """Like `run_workflow`, but yield events as they happen. Closing the stream cancels the run."""
    call = RunCall(function_invocation_kwargs, EventReporter)
    async with aclosing(_drive(workflow, call, message, previous, decisions)) as events:
        async for event in events:
            yield event


async def _drive(
    workflow: Workflow,
    call: RunCall,
    message: MessageInput | None,
    previous: WorkflowResult | None,
    decisions: Mapping[str, bool] | None,
) -> AsyncGenerator[RunEvent, None]:
    runtime = runtime_of(workflow)
    prompt = check_arguments(message, previous, decisions, call.tool_kwargs)
    state = start_run(runtime.routing, prompt, previous, decisions)
    # This refuses a workflow that is running, so it comes before anything is changed.
    async with workflow.run(state, stream=True) as stream:
        runtime.reset()
        runtime.call = call
        try:
            async for event in stream:
                if event.type == RUN_EVENT:
                    yield event.data
        finally:
            runtime.call = None
    assert call.result is not None, "every run that does not raise sets its result"
    yield RunFinished(result=call.result)
