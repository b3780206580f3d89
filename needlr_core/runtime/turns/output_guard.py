"""Passes what a turn says through the output guards."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from agent_framework import Content, Message
from pydantic import ValidationError

from ...errors import NeedlrError, RefusedError
from ...records import StopReason
from ..provider.speech import as_speech
from ..state.messages import text_of, with_contents
from ..stop import Failure, Stop, StopSignal
from ..values.reply_json import json_in
from ..values.value_type import ValueType
from .context import RunContext, TurnPlace

StoredT = TypeVar("StoredT", bound=str | None)

MADE_INVALID = "after the output guards, its output is no longer valid for its type"


class OutputGuard:
    """The output guards, for one participant. Whatever does not pass raises `StopSignal`."""

    def __init__(self, agent_id: str, context: RunContext, earlier: Iterable[Message] = ()) -> None:
        self._agent_id = agent_id
        self._chain = context.guards.output
        self._request_data = context.request_data
        self.works_by_line = self._chain.works_by_line
        # A reply is met in the stream, before its tools run, and in the agent's response.
        # The guards get it only once.
        self._passed_as: dict[str, str] = {}
        self._passed = {text_of(reply) for reply in _replies(earlier)}

    @classmethod
    def of_turn(
        cls, place: TurnPlace, context: RunContext, earlier: Iterable[Message] = ()
    ) -> "OutputGuard | None":
        """None unless the turn is public, and the run has output guards."""
        is_guarded = place.is_public and context.guards.output
        return cls(place.agent_id, context, earlier) if is_guarded else None

    async def apply(self, text: str) -> str:
        """Return the text as the guards pass it."""
        try:
            return await self._chain.apply(text, self._request_data) if text else ""
        except RefusedError as refusal:
            raise StopSignal(Stop.refused(self._agent_id, refusal)) from None
        except Exception as error:
            # The error's own message may quote the text, and a failure's message is stored.
            message = f"An output guard failed with {type(error).__name__} on {self._agent_id}."
            raise StopSignal(Stop(StopReason.FAILED, failure=Failure(message, error))) from error

    def remember(self, reply: str, passed: str) -> None:
        self._passed_as[reply] = passed
        self._passed.add(passed)

    async def pass_replies(self, messages: Sequence[Message], *, is_typed: bool) -> None:
        """Change the agent's messages in place, so that they say what the guards pass."""
        for reply in _replies(messages):
            spoken = [as_speech(message, self._agent_id) for message in reply]
            text = text_of(spoken)
            if text not in self._passed_as and text not in self._passed:
                self.remember(text, await self.apply(_as_json(text) if is_typed else text))
            if (passed := self._passed_as.get(text, text)) != text:
                for message, speech in zip(reply, spoken, strict=True):
                    message.contents = speech.contents
                _replace_text(reply, passed)

    def without_unpassed(self, messages: Sequence[Message]) -> tuple[Message, ...]:
        """The messages of a turn that ended early, with only the text that the guards passed."""
        unpassed = (reply for reply in _replies(messages) if text_of(reply) not in self._passed)
        return without_text(messages, [message for reply in unpassed for message in reply])

    def has_made_invalid(self, text: str, output_type: ValueType) -> bool:
        """Whether this reply, which is not valid, was valid before the guards changed it."""
        replies = (reply for reply, passed in self._passed_as.items() if passed == text)
        return any(_is_valid(reply, output_type) for reply in replies)

    async def pass_output(
        self, text: str, output: StoredT, output_type: ValueType | None
    ) -> tuple[str, StoredT | str]:
        """The text and the stored output of a turn that has no model, as the guards pass them."""
        if output is None or output_type is None:
            return await self.apply(text), output
        is_string = output.startswith('"') and json.loads(output) == text
        given = text if is_string else _as_json(text)
        if (passed := await self.apply(given)) == given:
            return text, output
        try:
            value = output_type.load(json.dumps(passed) if is_string else passed)
        except ValueError:
            raise NeedlrError(MADE_INVALID) from None
        return passed, output_type.store(value)


def without_text(messages: Iterable[Message], muted: Iterable[Message]) -> tuple[Message, ...]:
    """The messages, with no text in those that are `muted`."""
    muted_ids = set(map(id, muted))
    kept = (
        with_contents(message, (part for part in message.contents if part.type != "text"))
        if id(message) in muted_ids
        else message
        for message in messages
    )
    return tuple(message for message in kept if message.contents)


def _replies(messages: Iterable[Message]) -> Iterator[list[Message]]:
    """Each run of assistant messages, which is one reply of a model."""
    runs = groupby(messages, key=lambda message: message.role == "assistant")
    return (list(reply) for is_reply, reply in runs if is_reply)


def _replace_text(reply: list[Message], text: str) -> None:
    """Put the text where the reply's own text began, and remove the rest of that."""
    replacement = [Content.from_text(text)] if text else []
    for message in reply:
        contents: list[Content] = []
        for content in message.contents:
            if content.type == "text":
                contents, replacement = contents + replacement, []
            else:
                contents.append(content)
        message.contents, message.raw_representation = contents, None


def _as_json(reply: str) -> str:
    r"""The reply's JSON, with no code fence and no escape that hides a letter, like `\u0040`."""
    try:
        value = json.loads(text := json_in(reply))
    except (ValueError, RecursionError):
        return reply
    return json.dumps(value, ensure_ascii=False) if "\\u" in text or "\\/" in text else text


def _is_valid(reply: str, output_type: ValueType) -> bool:
    try:
        output_type.store_reply(json_in(reply))
    except ValidationError:
        return False
    return True
