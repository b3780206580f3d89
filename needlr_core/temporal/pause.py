"""A run's wait for decisions and answers, as its Temporal workflow sees it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from agent_framework import Workflow
from temporalio import workflow

from ..controls import Decision
from ..errors import RefusedError
from ..runtime.hosting import check_resume, guards_of, has_typed_answer
from ..runtime.result import WorkflowResult
from . import wire
from .answer_format import TEXT_QUESTION, TYPED_QUESTION, needs_verdict, split
from .failures import describe_refusal
from .limits import ResultSize
from .payloads import RunRequest, Verdict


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
        self._requests = {workflow.uuid4().hex: each for each in paused.pending}
        self._questions = {self._question_id(each.agent_id): each for each in paused.questions}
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
        decisions = {self._requests[key].id: each for key, each in decided.items()}
        answers = {self._questions[key].id: each for key, each in answered.items()}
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
