"""Starts runs, and follows them from any process."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from time import monotonic
from typing import Any

from temporalio.client import (
    Client,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
)
from temporalio.converter import WorkflowSerializationContext
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from ..errors import IncompleteReplyError
from ..records import ApprovalRequest
from ..runtime.arguments import MessageInput, check_arguments, check_decisions
from ..runtime.result import WorkflowResult, WorkflowRunError, load_result
from ..runtime.state import codec
from . import wire
from .answers import send_answer, winning_answer
from .payloads import RunReply, RunRequest
from .worker_setup import WorkflowFunction, workflow_name

_WORKER_WAIT_SECONDS = 5
_FIRST_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 1.0


class DurableRun:
    """A run on Temporal. Get one from `start_workflow` or `get_run`.

    Args:
        client: A connected Temporal client.
        id: The run's workflow id on Temporal.
        run_id: Temporal's id for one run with that workflow id. None means the latest.

    Example:
        ```python
        while requests := await run.pending():
            await run.decide({request.id: True for request in requests})
        print((await run.result()).text)
        ```
    """

    def __init__(self, client: Client, id: str, run_id: str | None = None) -> None:
        self.handle: WorkflowHandle[Any, Any] = client.get_workflow_handle(id, run_id=run_id)
        """Temporal's own handle, for anything that this class does not offer."""
        self._client = client
        self._last_accepted: dict[str, bool] | None = None

    @property
    def id(self) -> str:
        """The id that the run was started with. `get_run` finds the run by it."""
        return self.handle.id

    async def result(self) -> WorkflowResult:
        """Wait until the run ends, and return its result. It keeps waiting during approvals.

        Raises:
            WorkflowRunError: The run failed. The error's `result` holds the finished turns.
            temporalio.client.WorkflowFailureError: The run was cancelled or terminated.
        """
        try:
            return _result_in(await self.handle.result())
        except WorkflowFailureError as error:
            failure = error.cause
            if not isinstance(failure, ApplicationError) or failure.type != wire.RUN_FAILED:
                raise
            result = next(map(_result_in, failure.details), wire.NO_RESULT)
            raise WorkflowRunError(failure.message, result) from _cause_of(failure)

    async def pending(self, *, wait: bool = True) -> tuple[ApprovalRequest, ...]:
        """Return the tool calls that wait for approval. This works even with no worker alive.

        Args:
            wait: Wait until the run needs an approval or ends. An empty tuple then means that
                the run is over. With False, return at once.
        """
        pause = _FIRST_POLL_SECONDS
        while (run := await self.handle.describe()).status is WorkflowExecutionStatus.RUNNING:
            requests = await run.memo_value(wire.PENDING, [])
            if requests or not wait:
                return tuple(codec.load(ApprovalRequest, each) for each in requests)
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)
        return ()

    async def decide(self, decisions: Mapping[str, bool]) -> None:
        """Approve or deny all the pending tool calls.

        Exactly one answer wins, and this returns only for that one. It needs no worker: if none
        takes the answer within five seconds, Temporal keeps it for the next.

        Args:
            decisions: The id of each pending request, with True to approve or False to deny.

        Raises:
            ValueError: An id is wrong or missing, and the run goes on waiting. Or nothing is
                pending, or another answer came first.
        """
        if not isinstance(decisions, Mapping) or not decisions:
            raise ValueError(f"decisions must map approval ids to True or False, not {decisions!r}")
        decisions = dict(decisions)
        run = await self.handle.describe()
        # Pinned, so that a later run with the same workflow id cannot get in between.
        pinned = DurableRun(self._client, self.id, run.run_id)
        # A loop over `pending` repeats its answer until a worker has taken it.
        is_repeat = decisions == self._last_accepted
        pending_ids = [each.id for each in await pinned.pending(wait=False)]
        await pinned._check(pending_ids, decisions)
        if not is_repeat:
            await pinned._submit(decisions)
            self._last_accepted = decisions
        await pinned._wait_until_taken(pending_ids)

    async def cancel(self) -> None:
        """Stop the run and its call in flight. `result` then raises `WorkflowFailureError`."""
        await self.handle.cancel()

    async def _check(self, pending_ids: Sequence[str], decisions: dict[str, bool]) -> None:
        """Refuse an answer that does not fit what is pending, and say so if it is only late."""
        if decisions.keys().isdisjoint(pending_ids):
            winner = await winning_answer(self._client, self.handle, [*decisions], wait=False)
            if winner is not None:
                raise _answered_already(winner.content)
        check_decisions(pending_ids, decisions)

    async def _submit(self, decisions: dict[str, bool]) -> None:
        """Send a valid answer, and raise `ValueError` unless it is the one that the run takes."""
        answer_id = None
        try:
            answer_id = await send_answer(self.handle, decisions)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:  # That means the run is over.
                raise
        winner = await winning_answer(self._client, self.handle, [*decisions], wait=True)
        if winner is None:
            raise ValueError(f"No approval is pending: the run {self.id} is over or cancelled.")
        if answer_id is None or winner.id != answer_id:
            raise _answered_already(winner.content)

    async def _wait_until_taken(self, pending_ids: Sequence[str]) -> None:
        """Give a worker time to take the answer, so that `pending` no longer shows the requests."""
        deadline = monotonic() + _WORKER_WAIT_SECONDS
        with suppress(RPCError):  # The answer has won, whatever happens to the connection now.
            while monotonic() < deadline:
                if [each.id for each in await self.pending(wait=False)] != pending_ids:
                    return
                await asyncio.sleep(_FIRST_POLL_SECONDS)


def _answered_already(winner: object) -> ValueError:
    return ValueError(f"These approvals were answered already, with {winner}.")


async def start_workflow(
    client: Client,
    workflow: WorkflowFunction,
    message: MessageInput | None = None,
    *,
    id: str,
    task_queue: str,
    previous: WorkflowResult | None = None,
    decisions: Mapping[str, bool] | None = None,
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
        decisions: Answers to the approvals that are pending in `previous`, by id.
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
    prompt = check_arguments(message, previous, decisions, function_invocation_kwargs)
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
        decisions=dict(decisions) if decisions else None,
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


def get_run(client: Client, id: str) -> DurableRun:
    """Get the latest run with that id, from any process. The server is not asked until you use it.

    Args:
        client: A connected Temporal client.
        id: The id that was given to `start_workflow`.
    """
    return DurableRun(client, id)


def _cause_of(failure: ApplicationError) -> Exception:
    """An `IncompleteReplyError` is rebuilt, so that callers can test for it as in one process."""
    for detail in failure.details:
        if text := wire.unpack(detail, RunReply).get("incomplete_reply"):
            return IncompleteReplyError(text)
    return failure


def _result_in(payload: object) -> WorkflowResult:
    return load_result(wire.unpack(payload, RunReply)["result"])
