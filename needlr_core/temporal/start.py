"""Starts a run."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from temporalio.client import (
    Client,
)
from temporalio.converter import WorkflowSerializationContext

from ..controls import Decision
from ..runtime.arguments import MessageInput, check_arguments
from ..runtime.result import WorkflowResult
from . import wire
from .answer_format import store_answers, store_decisions
from .client import DurableRun
from .payloads import RunRequest
from .worker_setup import WorkflowFunction, workflow_name


async def start_workflow(
    client: Client,
    workflow: WorkflowFunction,
    message: MessageInput | None = None,
    *,
    id: str,
    task_queue: str,
    previous: WorkflowResult | None = None,
    decisions: Mapping[str, Decision] | None = None,
    answers: Mapping[str, object] | None = None,
    function_invocation_kwargs: Mapping[str, Any] | None = None,
    **start_options: Any,
) -> DurableRun:
    """Start a run on Temporal. It is like `run_workflow`, but a worker does the work.

    Temporal stores the messages and the other arguments in the run's history.

    Args:
        client: A connected Temporal client.
        workflow: A workflow function that the workers were given, such as a generated helper.
        message: The user's message. Leave it out to go on from `previous`.
        id: The run's workflow id on Temporal. `get_run` finds the run by it.
        task_queue: The queue that the workers serve.
        previous: An earlier result, to continue its conversation or its unfinished run.
        decisions: True, False, an `Approve` or a `Deny` for each id in `previous.pending`.
        answers: The answer for each id in `previous.questions`. A worker checks the answers and
            the edits, and a bad one fails the run before any call.
        function_invocation_kwargs: Values for the tools' context. They must be JSON.
        **start_options: Passed to Temporal's `Client.start_workflow`.

    Returns:
        The run, as soon as Temporal has accepted it.

    Raises:
        TypeError: `workflow` is not a module-level function, or a value for the tools is not JSON.
        ValueError: There is nothing to do, or the arguments do not fit together.
        DurabilityError: The message and its conversation are too large for Temporal.

    Example:
        ```python
        run = await start_workflow(
            temporal, create_triage_handoff_workflow, "Hello", id="ticket-17", task_queue="agents"
        )
        print((await run.result()).text)
        ```
    """
    prompt = check_arguments(message, previous, decisions, function_invocation_kwargs, answers)
    kwargs = dict(function_invocation_kwargs or {})
    if not_json := [key for key, value in kwargs.items() if not wire.is_json(value)]:
        raise TypeError(
            f"On Temporal, function_invocation_kwargs must be JSON; {not_json} are not."
        )
    context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=id)
    growth = await wire.measure_growth(client.data_converter.with_context(context))
    request = RunRequest(
        workflow=workflow_name(workflow),
        messages=[each.to_dict() for each in prompt],
        previous=wire.serialize_result(previous) if previous else None,
        decisions=store_decisions(decisions) if decisions else None,
        answers=store_answers(answers) if answers else None,
        kwargs=kwargs,
        format=wire.FORMAT,
        growth=growth,
    )
    # Long enough for a worker to replay a long history, and short enough to notice a dead worker.
    start_options.setdefault("task_timeout", timedelta(seconds=20))
    payload = wire.pack(request, "The message with its conversation", request)
    wire.check_size(
        wire.initial_result_size(request), "With this message, the run's result", request
    )
    started = await client.start_workflow(
        wire.WORKFLOW, payload, id=id, task_queue=task_queue, **start_options
    )
    # Pinned to this run id, as a later run of the conversation may reuse the workflow id.
    return DurableRun(client, id, started.result_run_id)
