"""A person who takes a turn: the run stops with a question, and goes on with the answer."""

from dataclasses import replace
from typing import NamedTuple
from uuid import uuid4

from agent_framework import Message
from pydantic import BaseModel

from ...records import Question, StopReason, Turn
from ..state.transcript import CONTINUE, without_label
from ..stop import Stop
from ..values import exact_json
from ..values.value_type import ValueType, is_model, text_of_answer
from .context import TurnStart
from .output_guard import OutputGuard


class Person(NamedTuple):
    output_type: ValueType | None
    is_user: bool = False
    asks: str | None = None

    def attempt(self, view: list[Message], start: TurnStart, /) -> "PersonTurn":
        return PersonTurn(self, view, start)

    def asked(self, question: Question) -> Question:
        """The question, with what the declaration says of who answers it, and how."""
        schema = self.output_type.schema() if self.output_type else {"type": "string"}
        return replace(question, is_for_user=self.is_user, schema=schema)

    def checked_answer(self, value: object) -> str:
        """The answer as the text of the turn. Raises a `ValueError` if it is not valid."""
        if self.output_type is None:
            if not isinstance(value, str) or not value.strip():
                raise ValueError(f"it must be text that is not blank, not {value!r}")
            return value
        wanted = self.output_type.annotation
        if isinstance(value, BaseModel) and is_model(wanted) and not isinstance(value, wanted):
            raise ValueError(f"it must be a {wanted.__name__}, not {value!r}")
        text = text_of_answer(value)
        if exact_json.has_more_levels(text):
            raise ValueError(exact_json.TOO_DEEP)
        text = self.output_type.as_json(text)
        stored = self.output_type.store_reply(text)
        if isinstance(value, BaseModel) and (change := self.output_type.change_in(value, stored)):
            raise ValueError(str(change))
        return text


class PersonTurn:
    prompt = ()
    secret_holders = ()

    def __init__(self, person: Person, view: list[Message], start: TurnStart) -> None:
        self._person = person
        self._view = view
        self._start = start
        self.progress = start.earlier

    async def run(self) -> Turn | Stop:
        place, earlier, context, reporter, *_ = self._start
        if earlier.question is None:
            text = self._person.asks or _last_thing_said(self._view)
            is_guarded = self._person.is_user and context.guards.output
            # What a public turn has just said has been through the guards already.
            if is_guarded and text != context.tally.last_public_text:
                text = await OutputGuard(place.agent_id, context).apply(text)
            question = self._person.asked(
                Question(id=uuid4().hex, agent_id=place.agent_id, text=text)
            )
            self.progress = replace(earlier, question=question, started_at=context.host.now())
        else:  # The declaration may have changed since the question was stored.
            question = self._person.asked(earlier.question)
            self.progress = replace(earlier, question=question)
        if (answer := earlier.answer) is None:
            return Stop(StopReason.AWAITING_INPUT)
        output_type = self._person.output_type
        output = output_type.store_reply(answer) if output_type else None
        if guard := OutputGuard.of_turn(place, context):
            answer, output = await guard.pass_output(answer, output, output_type)
        said = Message("assistant", [answer], author_name=place.agent_id)
        self.progress = replace(earlier, messages=(said,))
        await reporter.said(answer)
        return place.turn(
            text=answer,
            started_at=earlier.started_at,
            duration=0.0,
            _output=output,
        )


def _last_thing_said(view: list[Message]) -> str:
    for message in reversed(view):
        if message.role == "user" and CONTINUE not in message.additional_properties:
            return without_label(message)
    return ""
