"""Schedules a run's activities."""

import asyncio
from collections import Counter

from temporalio import exceptions, workflow

from ..runtime.provider.meter import mark_as_maybe_billed
from ..runtime.turns.behaviours import behaviours_of
from ..runtime.turns.context import current_visit
from ..runtime.turns.idempotency import idempotency_key
from . import wire
from .limits import CallGate, ResultSize
from .payloads import (
    CallRequest,
    FunctionReply,
    FunctionRequest,
    GuardReply,
    GuardRequest,
    Header,
    ModelReply,
    ModelRequest,
    RunRequest,
    ToolReply,
    ToolRequest,
)
from .tracing import spans_kept
from .wire import DurabilityError
from .worker_setup import CallPolicy, WorkerSetup

# How many times the run's result repeats a reply. A finished visit is in the result's turns and
# again in what a retry needs. Each time, a typed output is there as text and as JSON.
_TOOL_COPIES = 3
_FUNCTION_COPIES = 4


def _model_copies(*, is_typed: bool) -> int:
    """How many times the result repeats a model's reply, with one copy for its messages."""
    visit = current_visit.get()
    copies = (2 if visit else 1) * (2 if is_typed else 1) + 1
    # A delegation is named "Target:turn". Its reply is the result of its caller's tool too.
    return copies + (_TOOL_COPIES if ":" in visit else 0)


class CallFailedError(Exception):
    """The last attempt at a call raised an exception. `kind` is the name of its class."""

    def __init__(self, message: str, kind: str | None, *, may_be_billed: bool) -> None:
        super().__init__(message)
        self.kind = kind
        self.may_be_billed = may_be_billed


class Dispatcher:
    """Makes the calls of one run as activities.

    A call raises `CallFailedError`, `TimeoutError`, or a `DurabilityError` that must end the run.
    """

    def __init__(self, setup: WorkerSetup, run: RunRequest, result_size: ResultSize) -> None:
        self.workflow_name = run["workflow"]
        self._setup = setup
        self._header: Header = run
        self._sends_keys = behaviours_of(run["format"]).sends_idempotency_keys
        self._gate = CallGate(run)
        self._result_size = result_size
        self._counts: Counter[str] = Counter()
        self._state_sizes: dict[str, int] = {}

    @property
    def is_full(self) -> bool:
        return self._gate.is_history_full or self._result_size.overflow is not None

    async def call_model(self, request: ModelRequest, *, is_typed: bool) -> ModelReply:
        policy, copies = self._setup.model_policy, _model_copies(is_typed=is_typed)
        reply = await self._call(wire.MODEL_CALL, "model", request, policy, copies)
        return wire.unpack(reply, ModelReply)

    async def call_tool(self, request: ToolRequest) -> ToolReply:
        target, policy = f"tool/{request['name']}", self._setup.tool_policy(request["name"])
        reply = await self._call(wire.TOOL_CALL, target, request, policy, _TOOL_COPIES)
        return wire.unpack(reply, ToolReply)

    async def call_function(self, request: FunctionRequest) -> FunctionReply:
        policy = self._setup.tool_policy(request["agent_id"])
        reply = await self._call(wire.FUNCTION_CALL, "function", request, policy, _FUNCTION_COPIES)
        return wire.unpack(reply, FunctionReply)

    async def call_guards(self, request: GuardRequest) -> GuardReply:
        """Run the guards. They have no effect, so they are retried like a model call."""
        reply = await self._call(wire.GUARD_CALL, "guards", request, self._setup.model_policy, 0)
        return wire.unpack(reply, GuardReply)

    async def _call(
        self, activity: str, target: str, request: CallRequest, policy: CallPolicy, copies: int
    ) -> object:
        call_id = self._next_id(f"{request['agent_id']}/{target}")
        if self._sends_keys and activity in (wire.TOOL_CALL, wire.FUNCTION_CALL):
            request["idempotency_key"] = idempotency_key()
        payload = wire.pack(request, f"The request of {call_id}", self._header)
        size = round(len(payload.payload.data) * wire.growth_of(self._header))
        async with self._gate.admitted(size, call_id):
            self._result_size.before_call(current_visit.get(), call_id)
            with spans_kept():
                running = workflow.start_activity(
                    activity,
                    payload,
                    activity_id=call_id,
                    start_to_close_timeout=policy.timeout,
                    heartbeat_timeout=policy.heartbeat_timeout,
                    retry_policy=policy.retry_policy,
                )
            if activity == wire.FUNCTION_CALL:
                await _wait_or_cancel(running)
            try:
                reply = await running
            except exceptions.ActivityError as error:
                raise _to_exception(error, call_id) from None
        growth = self._growth_by(reply.get("states", {}))
        rest = {key: part for key, part in reply.items() if key != "states"}
        self._result_size.add(copies * len(wire.encode(rest)) + growth, call_id)
        return reply

    def _growth_by(self, states: dict[str, str]) -> int:
        """A result has each shared state twice at most, however many calls changed it."""
        before = sum(self._state_sizes.values())
        self._state_sizes |= {name: 2 * len(wire.encode(state)) for name, state in states.items()}
        return sum(self._state_sizes.values()) - before

    def _next_id(self, series: str) -> str:
        """Make an activity id from the visit, the agent and what it calls.

        Temporal's own ids are numbers, so in a replay two swapped calls would swap their replies.
        """
        if visit := current_visit.get():
            series = f"{visit.removeprefix('/')}:{series}"
        self._counts[series] += 1
        return f"{series}/{self._counts[series]}"


async def _wait_or_cancel(running: workflow.ActivityHandle[object]) -> None:
    """Wait for an activity, and keep a reply that arrives together with a timeout.

    That happens when no worker saw the reply in time. Only a function may keep it, because its
    visit ends there. An agent would go on past the timeout.
    """
    done = asyncio.Event()
    running.add_done_callback(lambda _: done.set())
    try:
        await done.wait()
    except asyncio.CancelledError:
        running.cancel()


def _to_exception(error: exceptions.ActivityError, call_id: str) -> BaseException:
    """The exception that workflow code sees when an activity fails."""
    match cause := error.cause:
        case exceptions.CancelledError():  # The tool loop would catch any other error, and go on.
            return asyncio.CancelledError()
        case exceptions.ApplicationError(details=[wire.RAISED, *_], type=wire.FATAL):
            fatal = DurabilityError(cause.message)
            if wire.MAYBE_BILLED in cause.details:
                mark_as_maybe_billed(fatal)
            return fatal
        case exceptions.ApplicationError(details=[wire.RAISED, *rest]):
            may_be_billed = wire.MAYBE_BILLED in rest
            return CallFailedError(cause.message, cause.type, may_be_billed=may_be_billed)
    return TimeoutError(f"{call_id} timed out, or its worker stopped: {cause}")
