"""The one Temporal workflow, which runs any of the user's Agent Framework workflows."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from typing import Any

from agent_framework import Message
from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from ..errors import IncompleteReplyError
from ..records import StopReason
from ..runtime.hosting import wrap_calls
from ..runtime.result import WorkflowResult, WorkflowRunError, load_result
from ..runtime.run import run_workflow
from . import wire
from .answers import check_answer
from .dispatch import Dispatcher
from .failures import describe_failure
from .payloads import Header, RunReply, RunRequest
from .proxies import ProxyWrapper
from .tracing import spans_dropped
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
        self._header = Header(format=wire.FORMAT)

    @workflow.run
    async def run(self, request: dict[str, Any]) -> RawValue:
        try:
            return self._pack_result(await self._run_to_end(wire.unpack(request, RunRequest)))
        except WorkflowRunError as error:
            message, result, cause = describe_failure(error), error.result, error.__cause__
        except Exception as error:  # Temporal would retry an uncaught exception for ever.
            message, cause = describe_failure(error), None
            result = replace(self._partial_result, stop_reason=StopReason.FAILED)
        try:
            details = [self._pack_result(result, cause)]
        except DurabilityError as error:
            message, details = (
                f"{message} The finished turns are left out of the result: {error}",
                [],
            )
        raise ApplicationError(message, *details, type=wire.RUN_FAILED, non_retryable=True)

    @workflow.update(name=wire.DECIDE)
    def decide(self, decisions: dict[str, Any]) -> None:
        """Take decisions from a client of format 1."""
        self._accept(decisions)

    @decide.validator
    def check(self, decisions: dict[str, Any]) -> None:
        check_answer(list(self._pending), decisions)

    @workflow.signal(name=wire.DECIDE)
    def answer(self, decisions: Any) -> None:
        """Take the first valid answer. Each sender reads the history to see if its own won."""
        try:
            self.check(decisions)
        except ValueError as error:
            workflow.logger.info("Ignored decisions: %s", error)
        else:
            self._accept(decisions)

    def _accept(self, decisions: Mapping[str, bool]) -> None:
        self._decisions = {self._pending[key]: value for key, value in decisions.items()}
        self._pending = {}
        workflow.upsert_memo({wire.PENDING: []})

    async def _run_to_end(self, request: RunRequest) -> WorkflowResult:
        self._header = request
        prompt = tuple(map(Message.from_dict, request["messages"]))
        previous = load_result(request["previous"]) if request["previous"] else None
        if prompt:
            self._partial_result = replace(
                self._partial_result, history=(*(previous.history if previous else ()), *prompt)
            )
        elif previous:
            self._partial_result = previous

        with _no_spans_on_replay():
            built = self.setup.build(request["workflow"], with_tool_instances=False)
        wrap_calls(built, ProxyWrapper(Dispatcher(self.setup, request), request["format"]))

        message = prompt or None
        decisions: Mapping[str, bool] | None = request["decisions"]
        while True:
            with _no_spans_on_replay():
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

    def _pack_result(self, result: WorkflowResult, cause: BaseException | None = None) -> RawValue:
        reply = RunReply(result=wire.serialize_result(result))
        if isinstance(cause, IncompleteReplyError):
            reply["incomplete_reply"] = str(cause)
        return wire.pack(reply, "The run's result", self._header)


def _no_spans_on_replay() -> AbstractContextManager[None]:
    return spans_dropped() if workflow.unsafe.is_replaying() else nullcontext()
