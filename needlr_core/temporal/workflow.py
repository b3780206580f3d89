"""The one Temporal workflow, which runs any of the user's workflows, and its wait for people."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from typing import Any

from agent_framework import Message, Workflow
from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from ..controls import Decision
from ..errors import IncompleteReplyError, RefusedError
from ..records import StopReason
from ..runtime.hosting import (
    check_resume,
    edited_arguments,
    guards_of,
    has_typed_answer,
    spend_seconds,
    wrap_calls,
)
from ..runtime.result import WorkflowResult, WorkflowRunError, load_result
from ..runtime.run.functions import run_workflow
from . import wire
from .answers import (
    TEXT_QUESTION,
    TYPED_QUESTION,
    check_content,
    load_decisions,
    needs_verdict,
    split,
)
from .dispatch import Dispatcher
from .failures import describe_failure, describe_refusal
from .limits import SHORTEST_TIMER_SECONDS, ResultSize
from .payloads import Header, RunReply, RunRequest, Verdict
from .proxies import ProxyWrapper
from .tracing import spans_dropped
from .wire import DurabilityError
from .worker_setup import WorkerSetup


class Pause:
    """Shows what a run waits for, and takes the first valid answer.

    The result's own ids are random, so they change on replay. Users get stable ids instead.
    """

    def __init__(
        self, built: Workflow, paused: WorkflowResult, header: RunRequest, result_size: ResultSize
    ) -> None:
        self._header = header
        self._result_size = result_size
        self._taken_bytes = 0
        self._built = built
        self._paused = paused
        self._requests = {workflow.uuid4().hex: request for request in paused.pending}
        self._questions = {
            self._question_id(question.agent_id): question for question in paused.questions
        }
        self._taken: tuple[dict[str, Decision], dict[str, object]] | None = None

    @property
    def open_ids(self) -> list[str]:
        return [] if self._taken else [*self._requests, *self._questions]

    async def wait(self) -> tuple[dict[str, Decision], dict[str, object]]:
        """Return the decisions and the answers, by the result's own ids."""
        # Unlike a query, a memo can be read while no worker is alive.
        memo = {
            wire.PENDING: [asdict(replace(v, id=key)) for key, v in self._requests.items()],
            wire.QUESTIONS: [asdict(replace(v, id=key)) for key, v in self._questions.items()],
            wire.ROOM: self._result_size.room,
        }
        # Temporal's own converter writes a memo, and it escapes all that is not ASCII.
        size = len(json.dumps(memo, default=str))
        wire.check_size(size, "The list of what the run asks", self._header)
        workflow.upsert_memo(memo)
        await workflow.wait_condition(lambda: self._taken is not None)
        self._result_size.add(self._taken_bytes, "what the run asked")
        assert self._taken is not None
        return self._taken

    async def offer(self, content: Mapping[str, Any]) -> None:
        """Take an answer that has passed `check_content`, unless the user's code refuses it."""
        decided, answered = split(content)
        decisions = {self._requests[key].id: decision for key, decision in decided.items()}
        answers = {self._questions[key].id: answer for key, answer in answered.items()}
        memo: dict[str, object] = {}
        verdict = Verdict(refusal=None)
        if needs_verdict(content):
            try:
                admitted = await guards_of(self._built).admit_answers(
                    answers, self._header["kwargs"]
                )
                check_resume(self._built, self._paused, decisions, admitted)
            except Exception as error:  # A validator may raise anything.
                by_guard = isinstance(error, RefusedError)
                verdict = Verdict(refusal=describe_refusal(error), by_guard=by_guard)
            memo[wire.VERDICT] = verdict
        if verdict["refusal"] is None:
            self._taken, self._taken_bytes = (decisions, answers), wire.size_in_result(content)
            memo |= {wire.PENDING: [], wire.QUESTIONS: []}
        workflow.upsert_memo(memo)

    def _question_id(self, agent_id: str) -> str:
        needs_worker = guards_of(self._built).input or has_typed_answer(self._built, agent_id)
        return (TYPED_QUESTION if needs_worker else TEXT_QUESTION) + workflow.uuid4().hex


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
        """Take decisions as an update. Histories of format 1 hold such updates."""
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
                wire.NO_RESULT,
                history=history,
                _sessions=self._partial_result._sessions,
                _states=self._partial_result._states,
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
                if self._pause and proxies.behaviours.lets_cancellation_in:
                    await _let_cancellation_in(step)
                return previous
            spend_seconds(built, workflow.time() - began)
            self._partial_result = previous
            self._pause = Pause(built, previous, request, result_size)
            message, (decisions, answers) = None, await self._pause.wait()

    def _pack_result(self, result: WorkflowResult, cause: BaseException | None = None) -> RawValue:
        reply = RunReply(result=wire.serialize_result(result))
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
