"""The one Temporal workflow. It runs the real workflow, and waits for approvals between parts."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from agent_framework import Message
from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from ..records import StopReason
from ..runtime.executor import runtime_of
from ..runtime.result import WorkflowResult, WorkflowRunError, load_result
from ..runtime.run import run_workflow
from ..runtime.start import check_decisions
from . import wire
from .dispatch import Dispatcher
from .failures import account_of
from .hosting import Host
from .proxies import stand_in_for
from .wire import Data, DurabilityError


# The sandbox would import the user's modules afresh for each run, and the factory holds classes.
@workflow.defn(name=wire.WORKFLOW, sandboxed=False)
class DurableWorkflow:
    # Set by the worker's interceptor, as Temporal builds this class with no arguments.
    host: Host

    def __init__(self) -> None:
        # Agent Framework's ids change on replay, so users get ours. This maps ours to those.
        self._pending: dict[str, str] = {}
        self._decisions: dict[str, bool] = {}
        # All that is known, should the run fail outside a turn.
        self._so_far = wire.NO_RESULT

    @workflow.run
    async def run(self, request: dict[str, Any]) -> RawValue:
        try:
            return _packed(await self._converse(wire.unpack(request)))
        except WorkflowRunError as error:
            message, result = account_of(error), error.result
        except Exception as error:  # Left alone, Temporal would retry it for ever.
            message = account_of(error)
            result = replace(self._so_far, stop_reason=StopReason.FAILED)
        try:
            details = [_packed(result)]
        except DurabilityError as error:
            message, details = f"{message} Its turns are left out: {error}", []
        raise ApplicationError(message, *details, type=wire.RUN_FAILED, non_retryable=True)

    @workflow.update(name=wire.DECIDE)
    def decide(self, decisions: dict[str, Any]) -> None:
        self._accept(decisions)

    @decide.validator
    def check(self, decisions: dict[str, Any]) -> None:
        if not self._pending:
            raise ValueError("No approval is pending.")
        check_decisions(list(self._pending), decisions)

    @workflow.signal(name=wire.DECIDE)
    def decide_later(self, decisions: dict[str, Any]) -> None:
        """Left while no worker was alive. Nobody waits to hear that it came too late."""
        try:
            self.check(decisions)
        except ValueError as error:
            workflow.logger.warning("Ignored decisions: %s", error)
        else:
            self._accept(decisions)

    def _accept(self, decisions: Mapping[str, bool]) -> None:
        self._decisions = {self._pending[key]: value for key, value in decisions.items()}
        self._pending = {}
        workflow.upsert_memo({wire.PENDING: []})

    async def _converse(self, request: Data) -> WorkflowResult:
        prompt = tuple(map(Message.from_dict, request["messages"]))
        previous = request["previous"] and load_result(request["previous"])
        if prompt:
            self._so_far = replace(
                self._so_far, history=(*(previous.history if previous else ()), *prompt)
            )
        else:
            self._so_far = previous

        built = self.host.build(request["workflow"], with_tool_instances=False)
        dispatcher = Dispatcher(self.host, request["workflow"], wire.opening_size(request))
        participants = runtime_of(built).participants
        participants.update(
            {key: stand_in_for(key, each, dispatcher) for key, each in participants.items()}
        )

        message, decisions = prompt or None, request["decisions"]
        while True:
            previous = await run_workflow(
                built,
                message,
                previous=previous,
                decisions=decisions,
                function_invocation_kwargs=request["kwargs"],
            )
            if not previous.pending:
                return previous
            self._so_far = previous
            message, decisions = None, await self._ask(previous)

    async def _ask(self, paused: WorkflowResult) -> Mapping[str, bool]:
        shown = {workflow.uuid4().hex: request for request in paused.pending}
        self._pending = {key: request.id for key, request in shown.items()}
        # Unlike a query, a memo can be read while no worker is alive.
        memo = [asdict(replace(request, id=key)) for key, request in shown.items()]
        workflow.upsert_memo({wire.PENDING: memo})
        await workflow.wait_condition(lambda: not self._pending)
        return self._decisions


def _packed(result: WorkflowResult) -> RawValue:
    return wire.pack({"result": wire.stored(result)}, "The run's result")
