"""Follows a run and answers it, from any process."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple

from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
)
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from ..controls import Decision
from ..errors import IncompleteReplyError
from ..records import ApprovalRequest, Question
from ..runtime.result import WorkflowResult, WorkflowRunError, load_result
from ..runtime.state import codec
from . import wire
from .answer_format import check_parts, split, store_answers, store_decisions
from .answers import Answer, judged_answers, send_answer
from .payloads import RunReply

_WORKER_WAIT_SECONDS = 5
_FIRST_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 1.0


class _Waiting(NamedTuple):
    requests: tuple[ApprovalRequest, ...] = ()
    questions: tuple[Question, ...] = ()
    room: int = wire.MAX_PAYLOAD
    """The bytes that an answer may add to the run's result."""

    @property
    def ids(self) -> list[str]:
        return [each.id for each in self.requests] + [each.id for each in self.questions]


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
        # An answer of ours that won, but that no worker had taken when `decide` returned.
        self._stored_answer: dict[str, Any] | None = None

    @property
    def id(self) -> str:
        """The id that the run was started with. `get_run` finds the run by it."""
        return self.handle.id

    async def result(self) -> WorkflowResult:
        """Wait until the run ends, and return its result. It keeps waiting during a pause.

        Raises:
            RefusedError: An input guard refused the message, so nothing has run.
            ConflictError: The message would answer someone else's question. Nothing has run.
            WorkflowChangedError: `previous` no longer fits the workflow. Nothing has run.
            WorkflowRunError: The run failed. The error's `result` holds the finished turns.
            temporalio.client.WorkflowFailureError: The run was cancelled or terminated.
        """
        try:
            return _result_in(await self.handle.result())
        except WorkflowFailureError as error:
            failure = error.cause
            if isinstance(failure, ApplicationError) and failure.type in wire.NOT_STARTED:
                raise wire.NOT_STARTED[failure.type](failure.message) from None
            if not isinstance(failure, ApplicationError) or failure.type != wire.RUN_FAILED:
                raise
            result = next(map(_result_in, failure.details), wire.NO_RESULT)
            raise WorkflowRunError(failure.message, result) from _cause_of(failure)

    async def pending(self, *, wait: bool = True) -> tuple[ApprovalRequest, ...]:
        """Return the tool calls that wait for approval. This works even with no worker alive.

        Args:
            wait: Wait until the run needs an approval or an answer, or ends. If `questions` is
                then empty too, the run is over. With False, return at once.
        """
        return (await self._waiting(wait=wait)).requests

    async def questions(self, *, wait: bool = True) -> tuple[Question, ...]:
        """Return the turns of people that wait for an answer. This needs no worker.

        Args:
            wait: Wait until the run needs an approval or an answer, or ends. If `pending` is
                then empty too, the run is over. With False, return at once.
        """
        return (await self._waiting(wait=wait)).questions

    async def decide(
        self,
        decisions: Mapping[str, Decision] | None = None,
        *,
        answers: Mapping[str, object] | None = None,
    ) -> None:
        """Decide on all the pending tool calls, and answer all the questions.

        Exactly one answer wins, and this returns only for that one. If no worker takes it within
        five seconds, Temporal keeps it for the next. But only a worker can check edited arguments
        or the answer of a person with `Returns`, and only a worker can run an input
        guard. So those wait for one.

        Args:
            decisions: True, False, an `Approve` or a `Deny` for each id in `pending`.
            answers: The answer for each id in `questions`, as for `run_workflow`.

        Raises:
            RefusedError: An input guard refused an answer, and the run goes on waiting.
            ValueError: An id is wrong or missing, or an edit or an answer is not valid or too
                large, and the run goes on waiting. Or nothing waits, or another answer came first.
        """
        for name, given in {"decisions": decisions, "answers": answers}.items():
            if not isinstance(given, Mapping | None):
                raise ValueError(f"{name} must be a dict with ids as its keys, not {given!r}")
        decisions, answers = decisions or {}, answers or {}
        if not (content := store_decisions(decisions) | store_answers(answers)):
            raise ValueError("Give decisions or answers; both are empty.")
        run = await self._describe()
        # Pinned, so that a later run with the same workflow id cannot get in between.
        pinned = DurableRun(self._client, self.id, run.run_id)
        # A loop over `pending` repeats its answer until a worker has taken it.
        if content != self._stored_answer:
            waiting = await pinned._waiting(wait=False)
            if content.keys().isdisjoint(waiting.ids):
                await pinned._refuse_if_late(content)
            check_parts(waiting.ids, decisions, answers)
            _check_room(content, waiting.room)
            await pinned._submit(content)
            self._stored_answer = content
        if await pinned._wait_until_taken(content):
            self._stored_answer = None

    async def cancel(self) -> None:
        """Stop the run and its call in flight. `result` then raises `WorkflowFailureError`."""
        await self.handle.cancel()

    async def _describe(self) -> WorkflowExecutionDescription:
        """The latest attempt at this run. A retry policy gives each attempt a new run id."""
        run = await self.handle.describe()
        if run.status in (WorkflowExecutionStatus.TIMED_OUT, WorkflowExecutionStatus.FAILED):
            latest = await self._client.get_workflow_handle(self.id).describe()
            if latest.raw_info.first_run_id == run.raw_info.first_run_id:
                self.handle = self._client.get_workflow_handle(self.id, run_id=latest.run_id)
                return latest
        return run

    async def _waiting(self, *, wait: bool) -> _Waiting:
        pause = _FIRST_POLL_SECONDS
        while (run := await self._describe()).status is WorkflowExecutionStatus.RUNNING:
            requests = await run.memo_value(wire.PENDING, [])
            questions = await run.memo_value(wire.QUESTIONS, [])
            if requests or questions or not wait:
                return _Waiting(
                    tuple(codec.load(ApprovalRequest, each) for each in requests),
                    tuple(codec.load(Question, each) for each in questions),
                    await run.memo_value(wire.ROOM, wire.MAX_PAYLOAD),
                )
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)
        return _Waiting()

    async def _refuse_if_late(self, content: dict[str, Any]) -> None:
        async for answer in judged_answers(self._client, self.handle, content, wait=False):
            if answer.refusal is None:
                raise _answered_already(answer)

    async def _submit(self, content: dict[str, Any]) -> None:
        """Send an answer, and raise `ValueError` unless it is the one that the run takes."""
        answer_id = None
        try:
            answer_id = await send_answer(self.handle, content)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:  # That means the run is over.
                raise
        async for answer in judged_answers(self._client, self.handle, content, wait=True):
            if answer_id is not None and answer.id == answer_id:
                if answer.refusal is not None:
                    raise answer.refusal
                return
            if answer.refusal is None:
                raise _answered_already(answer)
        raise ValueError(f"No approval is pending: the run {self.id} is over or cancelled.")

    async def _wait_until_taken(self, ids: Collection[str]) -> bool:
        """Give a worker time to take the answer, so that `pending` no longer shows the requests."""
        deadline = monotonic() + _WORKER_WAIT_SECONDS
        with suppress(RPCError):  # The answer has won, whatever happens to the connection now.
            while monotonic() < deadline:
                if set(ids).isdisjoint((await self._waiting(wait=False)).ids):
                    return True
                await asyncio.sleep(_FIRST_POLL_SECONDS)
        return False


def _check_room(content: Mapping[str, Any], room: int) -> None:
    if (size := wire.size_in_result(content)) > max(room, 0):
        raise ValueError(
            f"This answer needs {size:,} bytes in the run's result, which has room for {room:,} "
            "on Temporal. Keep large data elsewhere, and pass a reference to it."
        )


def _answered_already(winner: Answer) -> ValueError:
    decisions, answers = split(winner.content)
    what = "requests" if answers else "approvals"
    return ValueError(f"These {what} were answered already, with {decisions | answers}.")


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
