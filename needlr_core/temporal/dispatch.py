"""Schedules a run's activities, and keeps the run within Temporal's limits."""

import asyncio
from collections import Counter

from temporalio import exceptions, workflow

from . import wire
from .payloads import (
    CallRequest,
    Header,
    ModelReply,
    ModelRequest,
    RunRequest,
    ToolReply,
    ToolRequest,
)
from .policy import CallPolicy
from .tracing import spans_kept
from .wire import DurabilityError
from .worker_setup import WorkerSetup

# Temporal ends a run at 50 MiB or 51,200 events. The rest is room for the last call and the result.
MAX_HISTORY_BYTES = 45_000_000
MAX_HISTORY_EVENTS = 48_000
# Calls that are scheduled together go to the server in one gRPC message, of 4 MiB at most.
MAX_BATCH_BYTES = 3_800_000

# How many times the run's result repeats an activity's reply. The result must fit one payload.
_COPIES_IN_RESULT = {wire.MODEL_CALL: 2, wire.TOOL_CALL: 3}


class CallFailedError(Exception):
    """The last attempt at a call raised an exception. `kind` is the name of its class."""

    def __init__(self, message: str, kind: str | None) -> None:
        super().__init__(message)
        self.kind = kind


class Dispatcher:
    """Makes the calls of one run as activities.

    A call raises `CallFailedError`, `TimeoutError`, or a `DurabilityError` that must end the run.
    """

    def __init__(self, setup: WorkerSetup, run: RunRequest) -> None:
        self.workflow_name = run["workflow"]
        self._setup = setup
        self._header: Header = run
        self._result_bytes = wire.initial_result_size(run)
        self._counts: Counter[str] = Counter()
        # The calls of one batch are scheduled while the history has the same length.
        self._batch_history_length = 0
        self._batch_bytes = 0

    async def call_model(self, request: ModelRequest) -> ModelReply:
        reply = await self._call(wire.MODEL_CALL, "model", request, self._setup.model_policy)
        return wire.unpack(reply, ModelReply)

    async def call_tool(self, request: ToolRequest) -> ToolReply:
        target, policy = f"tool/{request['name']}", self._setup.tool_policy(request["name"])
        return wire.unpack(await self._call(wire.TOOL_CALL, target, request, policy), ToolReply)

    async def _call(
        self, activity: str, target: str, request: CallRequest, policy: CallPolicy
    ) -> object:
        # The id names the agent and what it calls, so a replay notices calls that changed places.
        # With Temporal's default ids, plain numbers, each would silently get the other's reply.
        series = f"{request['agent_id']}/{target}"
        self._counts[series] += 1
        call_id = f"{series}/{self._counts[series]}"
        payload = wire.pack(request, f"The request of {call_id}", self._header)
        size = round(len(payload.payload.data) * wire.growth_of(self._header))
        _check_history(size)
        self._add_to_batch(size, call_id)
        with spans_kept():
            running = workflow.start_activity(
                activity,
                payload,
                activity_id=call_id,
                start_to_close_timeout=policy.timeout,
                heartbeat_timeout=policy.heartbeat_timeout,
                retry_policy=policy.retry_policy,
            )
        try:
            reply = await running
        except exceptions.ActivityError as error:
            raise _to_exception(error, call_id) from None
        self._result_bytes += _COPIES_IN_RESULT[activity] * len(wire.encode(reply))
        wire.check_size(
            self._result_bytes, f"With the answer to {call_id}, the run's result", self._header
        )
        return reply

    def _add_to_batch(self, size: int, call_id: str) -> None:
        history_length = workflow.info().get_current_history_length()
        if history_length != self._batch_history_length:
            self._batch_history_length, self._batch_bytes = history_length, 0
        self._batch_bytes += size
        if self._batch_bytes > MAX_BATCH_BYTES:
            raise DurabilityError(
                f"With {call_id}, the calls made at once have {self._batch_bytes:,} bytes, and "
                f"the limit on Temporal is {MAX_BATCH_BYTES:,}. Keep large data elsewhere."
            )


def _check_history(added: int) -> None:
    info = workflow.info()
    size, events = info.get_current_history_size() + added, info.get_current_history_length()
    if size > MAX_HISTORY_BYTES or events > MAX_HISTORY_EVENTS:
        raise DurabilityError(
            f"The run's history has {size:,} bytes in {events:,} events, and the limits on "
            f"Temporal are {MAX_HISTORY_BYTES:,} and {MAX_HISTORY_EVENTS:,}. "
            "To go on, start a new run with previous=error.result."
        )


def _to_exception(error: exceptions.ActivityError, call_id: str) -> BaseException:
    """The exception that workflow code sees when an activity fails."""
    match cause := error.cause:
        case exceptions.CancelledError():  # The tool loop would catch any other error, and go on.
            return asyncio.CancelledError()
        case exceptions.ApplicationError(details=[wire.RAISED], type=wire.FATAL):
            return DurabilityError(cause.message)
        case exceptions.ApplicationError(details=[wire.RAISED]):
            return CallFailedError(cause.message, cause.type)
    return TimeoutError(f"{call_id} timed out, or its worker stopped: {cause}")
