"""The one Temporal workflow, which runs any of the user's Agent Framework workflows."""

import asyncio
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from agent_framework import Message
from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from ..errors import IncompleteReplyError
from ..records import StopReason
from ..runtime.hosting import edited_arguments, guards_of, spend_seconds, wrap_calls
from ..runtime.result import WorkflowResult, WorkflowRunError, load_result
from ..runtime.run import run_workflow
from . import wire
from .answer_format import check_content, load_decisions
from .dispatch import Dispatcher
from .failures import describe_failure, describe_refusal
from .limits import SHORTEST_TIMER_SECONDS, ResultSize
from .pause import Pause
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
    When that pauses for a person, it waits for their answer and calls `run_workflow` again.
    """

    # Set by the worker's interceptor, as Temporal builds this class with no arguments.
    setup: WorkerSetup

    def __init__(self) -> None:
        self._pause: Pause | None = None
        self._judging = asyncio.Lock()  # Answers are judged in order, and a guard takes time.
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
            kind = type(error).__name__
            if self._pause is None and isinstance(error, wire.NOT_STARTED.get(kind, ())):
                raise ApplicationError(
                    describe_refusal(error), type=kind, non_retryable=True
                ) from None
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
    async def decide(self, decisions: dict[str, Any]) -> None:
        """Take decisions from a client of format 1."""
        await self.answer(decisions)

    @decide.validator
    def check(self, decisions: dict[str, Any]) -> None:
        check_content(self._pause.open_ids if self._pause else (), decisions)

    @workflow.signal(name=wire.DECIDE)
    async def answer(self, content: Any) -> None:
        """Take the first valid answer. Each sender reads the history to see if its own won."""
        async with self._judging:
            try:
                self.check(content)
            except ValueError as error:
                workflow.logger.info("Ignored an answer: %s", error)
            else:
                assert self._pause is not None
                await self._pause.offer(content)

    async def _run_to_end(self, request: RunRequest) -> WorkflowResult:
        self._header = request
        prompt = tuple(map(Message.from_dict, request["messages"]))
        previous = load_result(request["previous"]) if request["previous"] else None
        self._partial_result = previous or wire.NO_RESULT

        with _no_spans_on_replay():
            built = self.setup.build(request["workflow"], with_tool_instances=False)
        if prompt and not guards_of(built).input:  # No result may hold what a guard has not passed.
            history = (*self._partial_result.history, *prompt)
            self._partial_result = replace(
                wire.NO_RESULT, history=history, _sessions=self._partial_result._sessions
            )
        result_size = ResultSize(request)
        proxies = ProxyWrapper(Dispatcher(self.setup, request, result_size), request["format"])
        wrap_calls(built, proxies)

        message, answers = prompt or None, request.get("answers")
        decisions = load_decisions(request["decisions"]) if request["decisions"] else None
        while True:
            proxies.edits[:] = edited_arguments(previous, decisions or {}) if previous else ()
            began, step = workflow.time(), workflow.info().get_current_history_length()
            with _no_spans_on_replay():
                previous = await run_workflow(
                    built,
                    message,
                    previous=previous,
                    decisions=decisions,
                    answers=answers,
                    function_invocation_kwargs=request["kwargs"],
                )
            if not (previous.pending or previous.questions):
                if self._pause and request["format"] > 1:
                    await _let_cancellation_in(step)
                return previous
            spend_seconds(built, workflow.time() - began)
            self._partial_result = previous
            self._pause = Pause(built, previous, request, result_size)
            message, (decisions, answers) = None, await self._pause.wait()

    def _pack_result(self, result: WorkflowResult, cause: BaseException | None = None) -> RawValue:
        reply = RunReply(result=wire.serialize_result(result, self._header["format"]))
        if isinstance(cause, IncompleteReplyError):
            reply["incomplete_reply"] = str(cause)
        return wire.pack(reply, "The run's result", self._header)


async def _let_cancellation_in(answered_in_step: int) -> None:
    """Keep a run from ending in the step in which it took an answer.

    The SDK delivers a step's signals before its cancellation, even if that came first. The sender
    of such an answer has been told that it lost.
    """
    if workflow.info().get_current_history_length() == answered_in_step:
        await asyncio.sleep(SHORTEST_TIMER_SECONDS)


def _no_spans_on_replay() -> AbstractContextManager[None]:
    return spans_dropped() if workflow.unsafe.is_replaying() else nullcontext()
