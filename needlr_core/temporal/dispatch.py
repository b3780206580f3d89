"""Schedules a run's activities, and keeps the run within Temporal's limits."""

import asyncio
from collections import Counter

from temporalio import exceptions, workflow

from . import wire
from .hosting import CallPolicy, Host
from .wire import Data, DurabilityError

# Temporal ends a run at 50 MiB or 51,200 events. The rest is room for the last call and the result.
MAX_HISTORY_BYTES = 45_000_000
MAX_HISTORY_EVENTS = 48_000
# Calls that are made at once travel in one message, of 4 MiB at most.
MAX_BATCH_BYTES = 3_800_000

# How many times each kind of text stands in a result, which must fit one payload.
_COPIES = {wire.MODEL_CALL: 2, wire.TOOL_CALL: 3}


class CallFailed(Exception):  # noqa: N818
    """The last attempt at a call raised."""

    def __init__(self, message: str, kind: str | None) -> None:
        super().__init__(message)
        self.kind = kind


class Dispatcher:
    def __init__(self, host: Host, name: str, opening_bytes: int) -> None:
        self._host = host
        self._name = name
        self._result_bytes = opening_bytes
        self._counts: Counter[str] = Counter()
        # When the latest calls were scheduled, and their bytes.
        self._batch = (0, 0)

    async def call_model(self, agent_id: str, request: Data) -> Data:
        policy = self._host.model_policy
        return await self._call(wire.MODEL_CALL, agent_id, "model", request, policy)

    async def call_tool(self, agent_id: str, request: Data) -> Data:
        kind, policy = f"tool/{request['name']}", self._host.tool_policy(request["name"])
        return await self._call(wire.TOOL_CALL, agent_id, kind, request, policy)

    async def _call(
        self, activity: str, agent_id: str, kind: str, request: Data, policy: CallPolicy
    ) -> Data:
        """Raises `CallFailed`, `TimeoutError`, or a `DurabilityError` that must end the run."""
        # With Temporal's own numbering, calls that changed places would replay wrongly, unseen.
        series = f"{agent_id}/{kind}"
        self._counts[series] += 1
        call_id = f"{series}/{self._counts[series]}"
        addressed = {"workflow": self._name, "agent_id": agent_id, **request}
        payload = wire.pack(addressed, f"The request of {call_id}")
        _check_history(len(payload.payload.data))
        self._add_to_batch(len(payload.payload.data), call_id)
        try:
            reply = await workflow.execute_activity(
                activity,
                payload,
                activity_id=call_id,
                start_to_close_timeout=policy.timeout,
                heartbeat_timeout=policy.heartbeat_timeout,
                retry_policy=policy.retry_policy,
            )
        except exceptions.ActivityError as error:
            raise _local_form(error, call_id) from None
        self._result_bytes += _COPIES[activity] * len(wire.encode(reply))
        wire.check_size(self._result_bytes, f"With the answer to {call_id}, the run's result")
        return wire.unpack(reply)

    def _add_to_batch(self, size: int, call_id: str) -> None:
        moment = workflow.info().get_current_history_length()
        self._batch = (moment, size + (self._batch[1] if self._batch[0] == moment else 0))
        if self._batch[1] > MAX_BATCH_BYTES:
            raise DurabilityError(
                f"With {call_id}, the calls made at once have {self._batch[1]:,} bytes, and "
                f"the limit on Temporal is {MAX_BATCH_BYTES:,}. Keep large data elsewhere."
            )


def _check_history(added: int) -> None:
    info = workflow.info()
    size, events = info.get_current_history_size() + added, info.get_current_history_length()
    if size > MAX_HISTORY_BYTES or events > MAX_HISTORY_EVENTS:
        raise DurabilityError(
            f"The run's history has {size:,} bytes in {events:,} events, and the limits on "
            f"Temporal are {MAX_HISTORY_BYTES:,} and {MAX_HISTORY_EVENTS:,}. "
            "A new run, with previous=error.result, goes on from here."
        )


def _local_form(error: exceptions.ActivityError, call_id: str) -> BaseException:
    match cause := error.cause:
        case exceptions.CancelledError():  # As an ordinary error, the tool loop would go on.
            return asyncio.CancelledError()
        case exceptions.ApplicationError(details=[wire.RAISED], type=wire.FATAL):
            return DurabilityError(cause.message)
        case exceptions.ApplicationError(details=[wire.RAISED]):
            return CallFailed(cause.message, cause.type)
    return TimeoutError(f"{call_id} timed out, or its worker stopped: {cause}")
