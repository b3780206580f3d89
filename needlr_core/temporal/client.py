"""Starts a run, follows it and answers it, from any process."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import timedelta
from time import monotonic
from typing import Any, Generic, NamedTuple, overload

from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
)
from temporalio.converter import WorkflowSerializationContext
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from ..controls import Decision
from ..errors import IncompleteReplyError
from ..factory import CreatesWorkflow
from ..records import ApprovalRequest, Question
from ..runtime.result import WorkflowResult, WorkflowRunError, load_result
from ..runtime.run.arguments import check_arguments
from ..runtime.state import codec
from ..type_variables import Answer_co, AnswerT, DataT, Exactly, MessageT
from . import wire
from .answers import (
    Answer,
    check_parts,
    judged_answers,
    send_answer,
    split,
    store_answers,
    store_decisions,
)
from .payloads import RunReply, RunRequest
from .worker_setup import workflow_name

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
        return [request.id for request in self.requests] + [asked.id for asked in self.questions]


class DurableRun(Generic[Answer_co]):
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

    async def result(self) -> WorkflowResult[Answer_co]:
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
                    tuple(codec.load(ApprovalRequest, request) for request in requests),
                    tuple(codec.load(Question, question) for question in questions),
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
    """The cause of a failed run: the failure, or the `IncompleteReplyError` that it stands for."""
    for detail in failure.details:
        if text := wire.unpack(detail, RunReply).get("incomplete_reply"):
            return IncompleteReplyError(text)
    return failure


def _result_in(payload: object) -> WorkflowResult:
    return load_result(wire.unpack(payload, RunReply)["result"])


@overload
async def start_workflow(
    client: Client,
    workflow: CreatesWorkflow[MessageT, AnswerT, DataT],
    message: Exactly[MessageT] | None = None,
    *,
    id: str,
    task_queue: str,
    previous: WorkflowResult | None = None,
    decisions: Mapping[str, Decision] | None = None,
    answers: Mapping[str, object] | None = None,
    function_invocation_kwargs: Exactly[DataT],
    **start_options: Any,
) -> DurableRun[AnswerT]: ...
@overload
async def start_workflow(
    client: Client,
    workflow: CreatesWorkflow[MessageT, AnswerT, None],
    message: Exactly[MessageT] | None = None,
    *,
    id: str,
    task_queue: str,
    previous: WorkflowResult | None = None,
    decisions: Mapping[str, Decision] | None = None,
    answers: Mapping[str, object] | None = None,
    function_invocation_kwargs: None = None,
    **start_options: Any,
) -> DurableRun[AnswerT]: ...
async def start_workflow(
    client: Client,
    workflow: Callable[..., Any],
    message: Any = None,
    *,
    id: str,
    task_queue: str,
    previous: WorkflowResult | None = None,
    decisions: Mapping[str, Decision] | None = None,
    answers: Mapping[str, object] | None = None,
    function_invocation_kwargs: Any = None,
    **start_options: Any,
) -> DurableRun:
    """Start a run on Temporal. It is like `run_workflow`, but a worker does the work.

    Temporal stores the messages and the other arguments in the run's history.

    Args:
        client: A connected Temporal client.
        workflow: A workflow function that the workers were given, such as a generated helper.
        message: The user's message. Leave it out to go on from `previous`.
        id: The run's workflow id on Temporal. `get_run` finds the run by it.
        task_queue: The queue that the workers serve.
        previous: An earlier result, to continue its conversation or its unfinished run.
        decisions: True, False, an `Approve` or a `Deny` for each id in `previous.pending`.
        answers: The answer for each id in `previous.questions`. A worker checks the answers and
            the edits, and a bad one fails the run before any call.
        function_invocation_kwargs: Values for the tools' context. They must be JSON.
        **start_options: Passed to Temporal's `Client.start_workflow`.

    Returns:
        The run, as soon as Temporal has accepted it.

    Raises:
        TypeError: `workflow` is not a module-level function, or a value for the tools is not JSON.
        ValueError: There is nothing to do, or the arguments do not fit together.
        DurabilityError: The message and its conversation are too large for Temporal.

    Example:
        ```python
        run = await start_workflow(
            temporal, create_triage_handoff_workflow, "Hello", id="ticket-17", task_queue="agents"
        )
        print((await run.result()).text)
        ```
    """
    prompt = check_arguments(message, previous, decisions, function_invocation_kwargs, answers)
    kwargs = dict(function_invocation_kwargs or {})
    if not_json := [key for key, value in kwargs.items() if not wire.is_json(value)]:
        raise TypeError(
            f"On Temporal, function_invocation_kwargs must be JSON; {not_json} are not."
        )
    context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=id)
    growth = await wire.measure_growth(client.data_converter.with_context(context))
    request = RunRequest(
        workflow=workflow_name(workflow),
        messages=[part.to_dict() for part in prompt],
        previous=wire.serialize_result(previous) if previous else None,
        decisions=store_decisions(decisions) if decisions else None,
        answers=store_answers(answers) if answers else None,
        kwargs=kwargs,
        format=wire.FORMAT,
        growth=growth,
    )
    # Long enough for a worker to replay a long history, and short enough to notice a dead worker.
    start_options.setdefault("task_timeout", timedelta(seconds=20))
    payload = wire.pack(request, "The message with its conversation", request)
    wire.check_size(
        wire.initial_result_size(request), "With this message, the run's result", request
    )
    started = await client.start_workflow(
        wire.WORKFLOW, payload, id=id, task_queue=task_queue, **start_options
    )
    # Pinned to this run id, as a later run of the conversation may reuse the workflow id.
    return DurableRun(client, id, started.result_run_id)
