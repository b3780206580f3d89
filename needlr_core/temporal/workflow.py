"""The one Temporal workflow, which runs any of the user's Agent Framework workflows."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from agent_framework import Message
from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from ..records import StopReason
from ..runtime.hosting import wrap_calls
from ..runtime.result import WorkflowResult, WorkflowRunError, load_result
from ..runtime.run import run_workflow
from ..runtime.start import check_decisions
from . import wire
from .dispatch import Dispatcher
from .failures import describe_failure
from .payloads import RunReply, RunRequest
from .proxies import ProxyWrapper
from .wire import DurabilityError
from .worker_setup import WorkerSetup


# No sandbox: it would import the user's modules again for each run, and their classes would then
# differ from those that the factory holds.
@workflow.defn(name=wire.WORKFLOW, sandboxed=False)
class DurableWorkflow:
    """One run on Temporal.

    It builds the user's workflow, replaces its agents with proxies, and calls `run_workflow`.
    When that pauses for approvals, it waits for the decisions and calls `run_workflow` again.
    """

    # Set by the worker's interceptor, as Temporal builds this class with no arguments.
    setup: WorkerSetup

    def __init__(self) -> None:
        # Agent Framework's approval ids are random, so they change on replay. Users get stable
        # ids instead. This maps each stable id to Agent Framework's.
        self._pending: dict[str, str] = {}
        self._decisions: dict[str, bool] = {}
        # The result to report if the run fails outside a turn.
        self._partial_result = wire.NO_RESULT

    @workflow.run
    async def run(self, request: dict[str, Any]) -> RawValue:
        try:
            return _pack_result(await self._run_to_end(wire.unpack(request, RunRequest)))
        except WorkflowRunError as error:
            message, result = describe_failure(error), error.result
        except Exception as error:  # Temporal would retry an uncaught exception for ever.
            message = describe_failure(error)
            result = replace(self._partial_result, stop_reason=StopReason.FAILED)
        try:
            details = [_pack_result(result)]
        except DurabilityError as error:
            message, details = (
                f"{message} The finished turns are left out of the result: {error}",
                [],
            )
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
        """Take decisions sent while no worker was alive. A signal cannot reply with an error."""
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

    async def _run_to_end(self, request: RunRequest) -> WorkflowResult:
        prompt = tuple(map(Message.from_dict, request["messages"]))
        previous = load_result(request["previous"]) if request["previous"] else None
        if prompt:
            self._partial_result = replace(
                self._partial_result, history=(*(previous.history if previous else ()), *prompt)
            )
        elif previous:
            self._partial_result = previous

        built = self.setup.build(request["workflow"], with_tool_instances=False)
        dispatcher = Dispatcher(self.setup, request["workflow"], wire.initial_result_size(request))
        wrap_calls(built, ProxyWrapper(dispatcher))

        message = prompt or None
        decisions: Mapping[str, bool] | None = request["decisions"]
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
            self._partial_result = previous
            message, decisions = None, await self._wait_for_decisions(previous)

    async def _wait_for_decisions(self, paused: WorkflowResult) -> Mapping[str, bool]:
        shown = {workflow.uuid4().hex: request for request in paused.pending}
        self._pending = {key: request.id for key, request in shown.items()}
        # Unlike a query, a memo can be read while no worker is alive.
        memo = [asdict(replace(request, id=key)) for key, request in shown.items()]
        workflow.upsert_memo({wire.PENDING: memo})
        await workflow.wait_condition(lambda: not self._pending)
        return self._decisions


def _pack_result(result: WorkflowResult) -> RawValue:
    return wire.pack(RunReply(result=wire.serialize_result(result)), "The run's result")
