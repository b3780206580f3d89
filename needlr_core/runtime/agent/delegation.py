"""Runs a delegate inside the tool call that asks for it."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agent_framework import Content, FunctionInvocationContext, FunctionMiddleware, Message
from pydantic import BaseModel, ValidationError

from ...records import Turn
from ...topology import links
from ..state.cursor import NEW_TURN, Delegation
from ..state.messages import calls_and_results, media_in
from ..state.transcript import shared_among, shared_results
from ..stop import Stop, StopSignal
from ..turns.attempts import ReportedTurn
from ..turns.context import RunContext, TurnPlace, current_visit
from ..turns.idempotency import idempotency_key
from ..turns.person import Person
from ..values.reply_json import problems_in
from ..values.value_type import value_type
from .handoffs import is_wrapped
from .recorder import TurnRecorder


class Delegations:
    """The delegations of one turn. One that has finished never runs again."""

    def __init__(
        self,
        caller: TurnPlace,
        models: Mapping[str, type[BaseModel]],
        earlier: Sequence[Delegation],
        context: RunContext,
    ) -> None:
        self._models = models
        self._caller = caller
        self._context = context
        # Middleware may send one call twice, with another task.
        self._records = {(record.call_id, record.task): record for record in earlier}
        self._under_way: dict[tuple[str, str], ReportedTurn] = {}
        self._started = {record.call_id for record in earlier}

    def has_started(self, call: Content) -> bool:
        return call.id in self._started

    def task_in(self, arguments: Mapping[str, Any], call_id: str, target: str) -> str:
        """A text, or the JSON of the delegate's model. A `ValueError` says what to correct."""
        task, model = arguments.get("task"), self._models.get(target)
        if isinstance(task, str) and task.strip():
            takes_models = self._context.host.behaviours.gives_models_to_subworkflows
            if not (model and takes_models) or (call_id, task) in self._records:
                return task
        if model is None:
            raise ValueError("give the task as text that is not blank.")
        given = arguments.get("value", arguments) if is_wrapped(model) else arguments
        text = json.dumps(given, ensure_ascii=False)
        names = {name for key, field in model.model_fields.items() for name in (key, field.alias)}
        # A call in a pause of format 2 has the JSON as its task.
        is_task = isinstance(task, str) and len(arguments) == 1 and "task" not in names
        try:
            value_type(model).load(text := str(task) if is_task else text)
        except ValidationError as error:
            if is_task:
                raise ValueError("this tool takes no `task`. Give its own arguments.") from None
            problems = problems_in(error, "the arguments")
            raise ValueError("\n".join(["correct the arguments:", *problems])) from None
        return text

    def is_unfinished(self, call_id: str, task: str) -> bool:
        """Whether the delegate's turn ended with no output."""
        turn = self._records[call_id, task].turn
        return turn is not None and turn.error is not None

    def in_call_order(self, messages: Sequence[Message]) -> tuple[Delegation, ...]:
        if not self._records:
            return ()
        for key, nested in self._under_way.items():
            self._records[key] = replace(self._records[key], open_turn=nested.progress)
        order = {
            call.id: position for position, (call, _) in enumerate(calls_and_results(messages))
        }
        return tuple(
            sorted(self._records.values(), key=lambda record: order.get(record.call_id, -1))
        )

    async def run(self, call_id: str, target: str, task: str) -> list[Content]:
        """Return the tool's result, or raise `StopSignal` if the delegate does not finish."""
        key, context = (call_id, task), self._context
        if key not in self._records:
            self._started.add(call_id)
            links.take(context.topology, links.LinkKind.DELEGATION, self._caller.agent_id, target)
            turn_id = context.tally.new_turn_id()
            self._records[key] = Delegation(
                turn_id=turn_id, call_id=call_id, target=target, task=task
            )
        turn = self._records[key].turn or await self._take_turn(key)
        record = self._records[key]
        if not record.is_checked:
            if stop := await context.conditions.check(turn, context.tally):
                raise StopSignal(stop)
            self._records[key] = replace(record, is_checked=True)
        shared = (part for message in shared_results(record.messages) for part in message.contents)
        text = f"Error: {turn.error}." if turn.error else context.labels.quote(turn.text)
        return [*shared, Content.from_text(text), *media_in(record.messages)]

    async def _take_turn(self, key: tuple[str, str]) -> Turn:
        record, context = self._records[key], self._context
        place = self._caller.nested(record.target, record.turn_id)
        view = [Message("user", [record.task])]
        delegate = context.participants[record.target]
        if isinstance(delegate, Person):  # The task is their question.
            delegate = delegate._replace(asks=None)
        nested = self._under_way[key] = ReportedTurn(
            delegate,
            view,
            place,
            record.open_turn,
            context,
            key_parts=(idempotency_key(), record.task),
        )
        token = current_visit.set(f"{current_visit.get()}/{record.target}:{record.turn_id}")
        try:
            outcome = await nested.run()
        finally:
            current_visit.reset(token)
            self._under_way.pop(key, None)
            self._records[key] = replace(record, open_turn=nested.progress)
        if isinstance(outcome, Stop):
            raise StopSignal(outcome)
        turns = (*nested.progress.nested_turns, outcome)
        kept = shared_among(nested.progress.messages)
        if media := media_in(nested.progress.messages):
            kept += (Message("assistant", media, author_name=record.target),)
        self._records[key] = replace(record, open_turn=NEW_TURN, turns=turns, messages=kept)
        await context.save()
        return outcome


class DelegationCatcher(FunctionMiddleware):
    """Answers a delegation's call. It is inside the user's middleware, like a real tool."""

    def __init__(
        self, targets: Mapping[str, str], delegations: Delegations, recorder: TurnRecorder
    ) -> None:
        self._targets = targets
        self._delegations = delegations
        self._recorder = recorder

    async def process(
        self, context: FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]
    ) -> None:
        target = self._targets.get(context.function.name)
        if target is None:
            return await call_next()
        call = self._recorder.call_of(context)
        call_id = call.id or call.call_id or ""
        try:
            task = self._delegations.task_in(dict(context.arguments), call_id, target)
        except ValueError as error:
            context.result = f"Error: {error}"
            self._recorder.mark_failed(call)
            return None
        context.result = await self._delegations.run(call_id, target, task)
        if self._delegations.is_unfinished(call_id, task):
            self._recorder.mark_failed(call)
        return None
