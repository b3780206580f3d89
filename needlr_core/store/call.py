"""One call of a run function on a stored conversation.

It reads the conversation, checks what is new against the workflow, and stores that only if nobody
has changed the conversation meanwhile. Then it runs as the one writer.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from copy import copy
from dataclasses import replace

from agent_framework import Message

from ..controls import Decision
from ..errors import ConflictError, NeedlrError
from ..records import StopReason
from ..runtime.events import RunEvent, RunFinished
from ..runtime.result import WorkflowResult, WorkflowRunError, result_of
from ..runtime.resume.answers import answer_in
from ..runtime.resume.spent_approvals import SpentApprovals
from ..runtime.resume.start import resumed_state, user_ids
from ..runtime.run.arguments import check_arguments, check_decisions, check_mappings, models_in
from ..runtime.run.keeper import Arguments
from ..runtime.run.owner import Run, from_factory
from ..runtime.stop import RESUMABLE, WAITING, Stop
from .database import Database, StoreError
from .leases import Claim, Leases
from .listing import Status
from .stored import Key, Stored, load
from .writer import Rider, Writer

_logger = logging.getLogger(__name__)


class Call:
    def __init__(self, database: Database, leases: Leases, key: Key, given: Arguments) -> None:
        self._database, self._leases, self._key, self._given = database, leases, key, given
        self._workflow = from_factory(given.workflow)
        self._run = Run(given.workflow, given.request_data, streams=given.streams, save=self._save)
        # The database lets each approval be used only once, so the factory need not remember it.
        self._run.built = copy(self._run.built)
        self._run.built.spent_approvals = SpentApprovals()
        self._writer: Writer
        self._claim: Claim
        self._is_first_save = True

    async def events(self) -> AsyncGenerator[RunEvent, None]:
        if waiting := await self._begin():
            yield RunFinished(result=waiting)
            return
        finished = None
        try:
            async with aclosing(self._run.events()) as events:
                async for event in events:
                    if isinstance(event, RunFinished):
                        finished = event
                    else:
                        yield event
        except WorkflowRunError:
            await self._release()
            raise
        except BaseException:
            try:
                await self._release()
            except ConflictError:
                pass  # Whoever ended the claim has the conversation now.
            except NeedlrError as error:
                _logger.warning("Could not save the interrupted %s: %s", self._key, error)
            raise
        await self._release()  # Before `RunFinished`, whose reader may go on at once.
        assert finished is not None
        yield finished

    async def _begin(self) -> WorkflowResult | None:
        """Store what is new, and claim the conversation. Returns its result if it still waits."""
        given, run = self._given, self._run
        check_mappings(given.decisions, given.request_data, given.answers)
        prompt: tuple[Message, ...] = ()
        if given.message is not None:
            prompt = check_arguments(given.message, None, given.decisions, None, given.answers)
        stored = await self._load()
        if given.decisions or given.answers:
            decisions, answers = given.decisions or {}, given.answers or {}
            self._require_waiting(stored, decisions, answers)
            check_decisions(list(decisions), decisions)
            run.built.check_request_data(run.request_data)
            answers = await run.built.guards.admit_answers(answers, run.request_data)
            return await self._answer(stored, decisions, answers)
        if stored and stored.status == "waiting":
            if not prompt:
                return stored.result
            return await self._answer(stored, {}, await self._as_answer(stored.result, prompt))
        await run.begin(given.message, self._previous(stored))
        await self._take_claim(stored)
        return None

    async def _load(self) -> Stored | None:
        stored = await load(self._database, self._key)
        if stored and stored.status == "running":
            raise ConflictError(f"The {self._key} is running. Wait until it stops, or cancel it.")
        return stored

    def _previous(self, stored: Stored | None) -> WorkflowResult | None:
        """The result that a message continues, or whose run goes on if there is no message."""
        key = self._key
        if self._given.message is None:
            if stored is None:
                raise ConflictError(f"The store has no {key}. Give a message to begin it.")
            if stored.is_cancelled or stored.status == "ended":
                how = "was cancelled" if stored.is_cancelled else "is over"
                raise ConflictError(f"The run of the {key} {how}. Give a message.")
        elif stored and stored.status == "interrupted":
            raise ConflictError(
                f"The {key} was interrupted. Run it with no message first, or cancel it."
            )
        return stored and replace(stored.result, pending=(), questions=())

    async def _as_answer(
        self, waiting: WorkflowResult, prompt: tuple[Message, ...]
    ) -> dict[str, object]:
        """A message as the answer to the one question for the user."""
        run = self._run
        users = user_ids(run.built.engine)
        match [question for question in waiting.questions if question.agent_id in users]:
            case [question]:
                run.built.check_request_data(run.request_data)
                models = models_in(self._given.message)
                prompt = await run.built.guards.admit_messages(prompt, run.request_data, models)
                return {question.id: answer_in(prompt, question)}
        raise ConflictError(
            f"The {self._key} waits for decisions or answers that a message cannot give. "
            "Give them in `decisions` and `answers`, or cancel it."
        )

    async def _answer(
        self,
        stored: Stored | None,
        decisions: Mapping[str, Decision],
        answers: Mapping[str, object],
    ) -> WorkflowResult | None:
        """If someone else's answer gets in first, try again beside it."""
        while True:
            waiting = self._require_waiting(stored, decisions, answers)
            state = resumed_state(self._run.built.engine, waiting, decisions, answers)
            rest = result_of(state, Stop(StopReason.AWAITING_INPUT))
            with suppress(ConflictError):
                if not (rest.pending or rest.questions):
                    await self._run.begin(None, rest)
                    await self._take_claim(stored)
                    return None
                waiting = replace(
                    waiting,
                    stop_reason=rest.stop_reason,
                    pending=rest.pending,
                    questions=rest.questions,
                    _cursor=rest._cursor,
                )
                await self._new_writer(stored).save(waiting, "waiting")
                return waiting
            stored = await self._load()

    def _require_waiting(
        self, stored: Stored | None, decisions: Mapping[str, object], answers: Mapping[str, object]
    ) -> WorkflowResult:
        if stored is None or stored.status != "waiting":
            raise ConflictError(f"Nothing waits for a decision or an answer in the {self._key}.")
        result = stored.result
        for given, requests in ((decisions, result.pending), (answers, result.questions)):
            ids = {request.id for request in requests}
            if others := [key for key in given if key not in ids]:
                what = "a decision" if given is decisions else "an answer"
                raise ConflictError(
                    f"The {self._key} does not wait for {what} with the ids {others}. "
                    "Someone may have given it already."
                )
        return result

    def _new_writer(self, seen: Stored | None, rider: Rider | None = None) -> Writer:
        name, lease = self._workflow.name, self._leases.microseconds
        return Writer(self._database, self._key, seen, name, lease, rider)

    async def _take_claim(self, seen: Stored | None) -> None:
        run, writer, loop = self._run, self._new_writer(seen), asyncio.get_running_loop()

        def abort() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(run.abort, writer.lost_claim())

        self._writer, self._claim = writer, Claim(self._key.digest, writer.token, abort)
        with self._workflow.reserved_for(run):  # A busy workflow must leave nothing stored.
            try:
                await writer.save(run.snapshot(), "running", lambda: self._leases.keep(self._claim))
            except (asyncio.CancelledError, StoreError):  # The claim may have been written.
                await self._give_up()
                raise

    async def _save(self, snapshot: WorkflowResult) -> None:
        if self._is_first_save:  # The claim has stored just this.
            self._is_first_save = False
        else:
            await self._writer.save(snapshot, "running")

    async def _release(self) -> None:
        """Save how the run stopped, which ends the claim."""
        result = self._run.result
        try:
            await self._writer.save(result or self._run.snapshot(), status_after(result))
        except StoreError:
            await self._give_up()
            raise
        finally:
            self._leases.drop(self._claim)

    async def _give_up(self) -> None:
        self._leases.drop(self._claim)
        with suppress(StoreError):  # Then the lease runs out.
            await self._writer.give_up()


def status_after(result: WorkflowResult | None) -> Status:
    if result is None:
        return "interrupted"
    if result.stop_reason in WAITING:
        return "waiting"
    return "stopped" if result.stop_reason in RESUMABLE else "ended"
