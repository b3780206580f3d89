"""Starts runs, and follows them from any process."""

import asyncio
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from temporalio.client import (
    Client,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from ..records import ApprovalRequest
from ..runtime.result import WorkflowResult, WorkflowRunError, load_result
from ..runtime.start import MessageInput, check_arguments, check_decisions
from ..runtime.state import codec
from . import wire
from .hosting import WorkflowFunction, name_of

_SECONDS_FOR_A_WORKER = 5
_SECONDS_BETWEEN_LOOKS = (0.05, 1.0)


class DurableRun:
    """A run on Temporal. `handle` is Temporal's own, for anything else."""

    def __init__(self, client: Client, id: str, run_id: str | None = None) -> None:
        self.handle: WorkflowHandle[Any, Any] = client.get_workflow_handle(id, run_id=run_id)
        self._converter = client.data_converter

    @property
    def id(self) -> str:
        return self.handle.id

    async def result(self) -> WorkflowResult:
        """Wait for the end, through any approvals. A failure raises `WorkflowRunError`."""
        try:
            return _result_in(await self.handle.result())
        except WorkflowFailureError as error:
            failure = error.cause
            if not isinstance(failure, ApplicationError) or failure.type != wire.RUN_FAILED:
                raise
            result = next(map(_result_in, failure.details), wire.NO_RESULT)
            raise WorkflowRunError(failure.message, result) from failure

    async def pending(self, *, wait: bool = True) -> tuple[ApprovalRequest, ...]:
        """The approvals that the run waits for. With `wait`, none means that it is over."""
        pause, longest = _SECONDS_BETWEEN_LOOKS
        while (run := await self.handle.describe()).status is WorkflowExecutionStatus.RUNNING:
            requests = await run.memo_value(wire.PENDING, [])
            if requests or not wait:
                return tuple(codec.load(ApprovalRequest, each) for each in requests)
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, longest)
        return ()

    async def decide(self, decisions: Mapping[str, bool]) -> None:
        """Answer all that is pending. A wrong id is a `ValueError`, and the run goes on waiting.

        If no worker takes the answer within five seconds, Temporal keeps it for the next one.
        """
        if not isinstance(decisions, Mapping) or not decisions:
            raise ValueError(f"decisions must map approval ids to True or False, not {decisions!r}")
        check_decisions([each.id for each in await self.pending(wait=False)], decisions)
        try:
            await self._update(dict(decisions))
        except WorkflowUpdateFailedError as refusal:
            raise ValueError(getattr(refusal.cause, "message", refusal.cause)) from refusal
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                raise ValueError(f"No approval is pending: the run {self.id} is over.") from error
            raise

    async def cancel(self) -> None:
        """Stop the run and its call in flight. `result` then raises Temporal's own error."""
        await self.handle.cancel()

    async def _update(self, decisions: dict[str, bool]) -> None:
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_WORKER) as patience:
                await self.handle.execute_update(wire.DECIDE, decisions)
        except (TimeoutError, WorkflowUpdateRPCTimeoutOrCancelledError):
            if not patience.expired():  # The SDK reports the caller's own cancellation this way.
                raise
            await self._leave(decisions)

    async def _leave(self, decisions: dict[str, bool]) -> None:
        """No worker can refuse it, so the history must tell whether it was the first answer."""
        await self.handle.signal(wire.DECIDE, decisions)
        async for event in self.handle.fetch_history_events():
            signal = event.workflow_execution_signaled_event_attributes
            if signal.signal_name == wire.DECIDE:
                (first,) = await self._converter.decode(signal.input.payloads)
                if first.keys() == decisions.keys():
                    if first != decisions:
                        raise ValueError(f"These approvals were answered already, with {first}.")
                    return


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
    """Like `run_workflow`, on a worker. Temporal stores every argument.

    Any other keyword goes to Temporal's `Client.start_workflow`.
    """
    prompt = check_arguments(message, previous, decisions, function_invocation_kwargs)
    kwargs = dict(function_invocation_kwargs or {})
    if unfit := [key for key, value in kwargs.items() if not wire.is_json(value)]:
        raise TypeError(f"On Temporal, function_invocation_kwargs must be JSON; {unfit} are not.")
    request = {
        "workflow": name_of(workflow),
        "messages": [each.to_dict() for each in prompt],
        "previous": previous and wire.stored(previous),
        "decisions": dict(decisions) if decisions else None,
        "kwargs": kwargs,
    }
    # Time for another worker to replay a long history, yet not long to wait for a dead one.
    start_options.setdefault("task_timeout", timedelta(seconds=20))
    payload = wire.pack(request, "The message with its conversation")
    wire.check_size(wire.opening_size(request), "With this message, the run's result")
    started = await client.start_workflow(
        wire.WORKFLOW, payload, id=id, task_queue=task_queue, **start_options
    )
    # Bound to this very run, as the next message of the conversation may take the same id.
    return DurableRun(client, id, started.result_run_id)


def get_run(client: Client, id: str) -> DurableRun:
    """The latest run with that id."""
    return DurableRun(client, id)


def _result_in(payload: object) -> WorkflowResult:
    return load_result(wire.unpack(payload)["result"])
