"""What a server has shown to the owner of a conversation, in all of its runs."""

import json
from collections.abc import Iterable, Sequence
from itertools import takewhile
from secrets import token_hex
from typing import NamedTuple, Self

from agent_framework import Message

from ..records import Question
from ..runtime.events import RunEvent, TextDelta, TurnCancelled, TurnCompleted
from ..runtime.turns.engine import Engine
from .database import Connection, Database
from .history import is_prompt, public_roles, text_in
from .schema import digest
from .stored import Key

_HEAD = 100
"""So many characters of a message always stay in its row, for a title."""


class PublicMessage(NamedTuple):
    id: str
    role: str
    """Either "user" or "assistant"."""
    name: str | None
    text: str
    run: str
    """Random, and new for each message that begins a run. With a `turn_id` it makes an id."""
    start: int
    """Where the history has the message that began the run."""
    end: tuple[int, int] | None = None
    """If `text` is only the beginning: where the history has the rest, and how long that is."""


def _whole(message: PublicMessage, history: Sequence[Message]) -> PublicMessage:
    if message.end is None:
        return message
    at, length = message.end
    return message._replace(text=message.text + text_in(history[at])[-length:], end=None)


def write_messages(connection: Connection, key: Key, messages: dict[int, PublicMessage]) -> None:
    for position, message in messages.items():
        connection.change(
            "INSERT INTO needlr_messages VALUES (?, ?, ?, ?) "
            "ON CONFLICT (conversation, position) DO UPDATE SET message = excluded.message",
            *(key.digest, position, digest(message.id), json.dumps(message._asdict())),
        )


class Transcript:
    """The messages during one call. A message keeps its place when its text grows."""

    def __init__(self, stored: Iterable[PublicMessage] = ()) -> None:
        self.messages = list(stored)
        self.unsaved: dict[int, PublicMessage] = {}
        self._positions = {message.id: position for position, message in enumerate(self.messages)}
        self._earlier_texts = {message.id: message.text for message in self.messages}
        self._run = self.messages[-1].run if self.messages else token_hex(8)
        self._start = self.messages[-1].start if self.messages else 0
        self._deltas: dict[int, list[TextDelta]] = {}

    @classmethod
    async def read(
        cls, database: Database, key: Key, history: Sequence[Message], engine: Engine
    ) -> Self:
        """The stored messages, and then those of any later runs that no server made."""
        query = "SELECT message FROM needlr_messages WHERE conversation = ? ORDER BY position"
        rows = await database.read(query, key.digest)
        stored = (PublicMessage(**json.loads(message)) for (message,) in rows)
        # A message that ends beyond this history was written after the history was read.
        known = takewhile(lambda message: not message.end or message.end[0] < len(history), stored)
        transcript = cls(_whole(message, history) for message in known)
        transcript._add_later_runs(history, engine)
        return transcript

    def __contains__(self, message_id: str) -> bool:
        return message_id in self._positions

    def message_id(self, turn_id: int) -> str:
        return f"{self._run}-{turn_id}"

    def begin_run(self, message_id: str, text: str, history: Sequence[Message]) -> None:
        """`history` ends with the new message."""
        self._shorten_finished_runs(history[:-1])
        self._run, self._start = token_hex(8), len(history) - 1
        self._put(message_id, "user", None, text)

    def add_answer(self, question: Question, message_id: str, text: str) -> None:
        """Add the user's answer, after the question unless that was the last thing said."""
        if not self.messages or self.messages[-1].text != question.text:
            self._put(f"{question.id}-question", "assistant", None, question.text)
        self._put(message_id, "user", None, text)

    def note(self, event: RunEvent) -> None:
        if isinstance(event, TextDelta) and event._is_public:
            self._deltas.setdefault(event.turn_id, []).append(event)
        elif isinstance(event, TurnCompleted | TurnCancelled):
            self._deltas.pop(event.turn_id, None)
            if isinstance(event, TurnCompleted) and event.turn.is_public:
                self._put_turn(event.turn_id, event.agent_id, event.turn.text)

    def add_paused_turns(self) -> None:
        """Keep what the turns that wait for a person have said so far."""
        for turn_id, deltas in self._deltas.items():
            text = self._earlier_texts.get(self.message_id(turn_id), "")
            text += "".join(delta.text for delta in deltas)
            self._put_turn(turn_id, deltas[0].agent_id, text)

    def mark_saved(self, saved: dict[int, PublicMessage]) -> None:
        for position, message in saved.items():
            if self.unsaved.get(position) is message:
                del self.unsaved[position]

    def _add_later_runs(self, history: Sequence[Message], engine: Engine) -> None:
        prompts = [at for at in range(self._start, len(history)) if is_prompt(history[at])]
        known = next((message.text for message in self.messages if message.run == self._run), None)
        # After a refusal, another message may have taken the place of the last known one.
        if prompts and text_in(history[prompts[0]]) == known:
            del prompts[0]
        for at, role in public_roles(history, min(prompts, default=len(history)), engine):
            if is_prompt(said := history[at]):
                self._run, self._start = f"earlier-{at}", at
            name = None if role == "user" else said.author_name
            self._put(f"earlier-{at}", role, name, text_in(said))

    def _shorten_finished_runs(self, history: Sequence[Message]) -> None:
        """Store no text that the history has. Not earlier, because a refusal cuts the history."""
        latest = {
            position: message
            for position, message in enumerate(self.messages)
            if message.run == self._run or position in self.unsaved
        }
        start = min((message.start for message in latest.values()), default=0)
        places = {text_in(history[at]): at for at in range(start, len(history))}
        texts = sorted((text for text in places if len(text) > 2 * _HEAD), key=len, reverse=True)
        for position, message in latest.items():
            if text := next(filter(message.text.endswith, texts), None):
                length = len(text) - _HEAD
                self.unsaved[position] = message._replace(
                    text=message.text[:-length], end=(places[text], length)
                )

    def _put_turn(self, turn_id: int, agent_id: str, text: str) -> None:
        self._put(self.message_id(turn_id), "assistant", agent_id, text)

    def _put(self, message_id: str, role: str, name: str | None, text: str) -> None:
        if text:
            position = self._positions.setdefault(message_id, len(self.messages))
            message = self.unsaved[position] = PublicMessage(
                message_id, role, name, text, self._run, self._start
            )
            self.messages[position : position + 1] = [message]
