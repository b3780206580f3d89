"""What a caller can do, whichever protocol they speak. Its methods raise only `WebError`."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from uuid import uuid4

from pydantic import BaseModel
from starlette.requests import Request

from ..controls import Approve, Decision
from ..errors import ConflictError, FormatError, RefusedError, WorkflowChangedError
from ..records import Question
from ..runtime.result import WorkflowResult
from ..store import Store
from ..store.call import status_after
from ..store.served_call import ServedCall
from ..store.served_store import ServedStore, Standing, Summary, Waiting
from ..store.stored import Key
from .callers import Caller, Rights, answer_in, decision_in, is_reviewing, key_of
from .errors import Conflict, Invalid, NotFound, Refused, Unauthenticated, hiding_failures, logger
from .runner import RequestData, Runner
from .runs import Describe, ServedRun
from .views import View, is_under_way, view_of
from .workflows import Workflows

Authenticate = Callable[[Request], Awaitable[Caller | None]]

_FIRST_POLL, _LONGEST_POLL = 0.02, 0.5
_NO_CONVERSATION = "There is no such conversation."


class Service:
    def __init__(
        self,
        store: Store,
        workflows: Workflows,
        authenticate: Authenticate,
        request_data: RequestData | None,
        rights: Rights,
    ) -> None:
        self.workflows, self._authenticate, self._rights = workflows, authenticate, rights
        self._store, self._served = store, ServedStore(store, workflows.by_stored_name)
        self.runner = Runner(self._served, workflows, request_data, self._describer)

    async def caller(self, request: Request) -> Caller:
        with hiding_failures():
            caller = await self._authenticate(request)
            if not isinstance(caller, Caller | None):
                kind = type(caller).__name__
                raise TypeError(f"authenticate must return a Caller or None, not a {kind}")
        if caller is None:
            raise Unauthenticated("You are not signed in.")
        return caller

    async def send(
        self,
        caller: Caller,
        name: str,
        conversation_id: str,
        message: str | BaseModel,
        message_id: str | None = None,
    ) -> ServedRun | None:
        """Store a message, and start its run. None if the conversation has that id already."""
        self.workflows.require(name)
        key = key_of(caller, conversation_id)
        message_id = uuid4().hex if message_id is None else message_id
        run = self.runner.start(key, name, message, message_id=message_id)
        try:
            await _stored(run, "The conversation cannot take a message now.")
        except Conflict:
            if all(said.id != message_id for said in (await self._read(key, name)).messages):
                raise
            return None
        return run

    async def resume(
        self, caller: Caller, name: str, conversation_id: str, payloads: Mapping[str, object]
    ) -> ServedRun | None:
        """Give the owner's decisions and answers, by id. None if nothing waits for any of them."""
        key, tried = key_of(caller, conversation_id), None
        while True:
            view = await self.read(caller, conversation_id, name)
            requests = {
                known: request for known, request in view.waiting.items() if known in payloads
            }
            if not requests:
                return None
            decisions, answers = {}, {}
            for known, request in requests.items():
                if isinstance(request, Question):
                    answers[request.id] = payloads[known]
                else:
                    decisions[request.id] = decision_in(payloads[known], may_edit=False)
            try:
                return await self._reply(caller, key, name, decisions, answers)
            except Conflict:  # A twin of this request may have given some of them.
                if requests == tried:
                    raise
                tried = requests

    async def decide(self, caller: Caller, item_id: str, body: object) -> None:
        """Store the decision or the answer for one item of the caller's inbox."""
        if not (found := await self.inbox(caller, item_id)):
            raise NotFound("This does not wait for you. Someone may have decided it already.")
        key, workflow, request = found[0]
        name = self.workflows.by_stored_name[workflow]
        if isinstance(request, Question):
            await self._reply(caller, key, name, {}, {request.id: answer_in(body)})
        else:
            decision = decision_in(body, may_edit=is_reviewing(caller, key))
            await self._reply(caller, key, name, {request.id: decision}, {})

    async def retry(self, caller: Caller, conversation_id: str) -> None:
        key = key_of(caller, conversation_id)
        name = (await self._standing(key, None)).workflow
        run = self.runner.start(key, name, statuses=("stopped", "interrupted"))
        await _stored(run, "Only a run that failed or reached a limit can be tried again.")

    async def cancel(self, caller: Caller, conversation_id: str, name: str | None = None) -> None:
        key = key_of(caller, conversation_id)
        await self._standing(key, name)
        with hiding_failures():
            await self._store.conversation(key.id, owner=key.owner, tenant=key.tenant).cancel()

    async def read(self, caller: Caller, conversation_id: str, name: str | None = None) -> View:
        return await self._read(key_of(caller, conversation_id), name)

    async def wait(self, caller: Caller, conversation_id: str, name: str | None = None) -> View:
        """The view once the run has stopped, in whichever process."""
        return await self._wait(key_of(caller, conversation_id), name)

    def run_here(self, caller: Caller, conversation_id: str, name: str) -> ServedRun | None:
        """The conversation's run, if it is under way in this process."""
        return self.runner.run_of(key_of(caller, conversation_id), name)

    async def updated_at(self, caller: Caller, conversation_id: str) -> datetime:
        return (await self._standing(key_of(caller, conversation_id), None)).updated_at

    async def conversations(self, caller: Caller) -> list[Summary]:
        with hiding_failures():
            return await self._served.summaries(caller.id, caller.tenant)

    async def inbox(self, caller: Caller, item_id: str | None = None) -> list[Waiting]:
        """All that the caller may decide."""
        owner = None if caller.is_reviewer else caller.id
        with hiding_failures():
            found = await self._served.waiting(caller.tenant, owner, item_id)
        return [item for item in found if self._rights.may_decide(caller, item.key, item.request)]

    async def _reply(
        self,
        caller: Caller,
        key: Key,
        name: str,
        decisions: Mapping[str, Decision],
        answers: Mapping[str, object],
    ) -> ServedRun:
        def log() -> None:
            # `%r` escapes line ends, so that no id can forge a line.
            who = repr(caller.id) if caller.id else "The operator"
            acts = {request_id: _act(decision) for request_id, decision in decisions.items()}
            for request_id, act in (acts | dict.fromkeys(answers, "answered")).items():
                # Not INFO, which Python drops by default. This may be the only record of it.
                logger.warning("%s %s the request %r in %r.", who, act, request_id, key)

        run = self.runner.start(key, name, decisions=decisions, answers=answers, on_stored=log)
        conflict = "This no longer waits. Someone may have decided it already."
        await _stored(run, conflict, explains=is_reviewing(caller, key))
        return run

    async def _standing(self, key: Key, name: str | None) -> Standing:
        """It has the app's name for the workflow."""
        with hiding_failures():
            standing = await self._served.standing(key)
        if standing is None:
            raise NotFound(_NO_CONVERSATION)
        return standing._replace(workflow=self._name_of(standing.workflow, name))

    def _name_of(self, stored_name: str, expected: str | None) -> str:
        name = self.workflows.by_stored_name.get(stored_name)
        if expected is not None and name != expected:
            self.workflows.require(expected)
            raise Conflict("This conversation is of another workflow.")
        if name is None:
            raise NotFound(_NO_CONVERSATION)
        return name

    async def _read(self, key: Key, name: str | None) -> View:
        with hiding_failures():
            if (stored := await self._served.load(key)) is None:
                raise NotFound(_NO_CONVERSATION)
            name = self._name_of(stored.workflow, name)
            engine = self.workflows.samples[name].built.engine
            messages = await self._served.messages(key, stored, engine)
        return view_of(
            *(key, name, stored.status, stored.latest_result, messages, self._rights),
            is_cancelled=stored.is_cancelled,
        )

    async def _wait(self, key: Key, name: str | None) -> View:
        pause = _FIRST_POLL
        while True:
            if not is_under_way((await self._standing(key, name)).status):
                view = await self._read(key, name)
                if not is_under_way(view.status):
                    return view
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_POLL)

    def _describer(self, key: Key, name: str) -> Describe:
        async def describe(call: ServedCall, result: WorkflowResult | None) -> View:
            if result is None:
                return await self._wait(key, name)
            messages = call.transcript.messages
            return view_of(key, name, status_after(result), result, messages, self._rights)

        return describe


async def _stored(run: ServedRun, conflict: str, *, explains: bool = False) -> None:
    """Wait until the run's input is stored. Only a reviewer is told what is wrong with it."""
    with hiding_failures():
        try:
            await run.stored()
        except ConflictError:
            raise Conflict(conflict) from None
        except RefusedError as error:
            logger.info("Refused the input for %r: %r", run.key, str(error))
            raise Refused from None
        except WorkflowChangedError:
            logger.exception("%r no longer fits its workflow.", run.key)
            raise Conflict("This run cannot go on, because its workflow has changed.") from None
        except FormatError:
            raise
        except ValueError as error:
            logger.info("The input for %r is not valid: %r", run.key, str(error))
            raise Invalid(str(error) if explains else "This is blank or not valid.") from None


def _act(decision: Decision) -> str:
    if isinstance(decision, Approve):
        return f"changed {list(decision.arguments)!r} and approved"
    return "approved" if decision is True else "denied"
