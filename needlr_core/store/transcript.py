"""What a server has shown to the owner of a conversation, in all of its runs."""

import json
from collections.abc import Iterable
from secrets import token_hex
from typing import NamedTuple, Self

from ..records import Question
from ..runtime.events import RunEvent, TextDelta, TurnCancelled, TurnCompleted
from ..runtime.result import WorkflowResult
from .database import Connection, Database
from .schema import digest
from .stored import Key


class PublicMessage(NamedTuple):
    id: str
    role: str
    """Either "user" or "assistant"."""
    name: str | None
    text: str
    run: str
    """Random, and new for each message that begins a run. With a `turn_id` it makes an id."""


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
        self._deltas: dict[int, list[TextDelta]] = {}

    @classmethod
    async def read(cls, database: Database, key: Key, result: WorkflowResult) -> Self:
        """If no server has run the conversation yet, it begins with the result's public turns."""
        query = "SELECT message FROM needlr_messages WHERE conversation = ? ORDER BY position"
        rows = await database.read(query, key.digest)
        transcript = cls(PublicMessage(**json.loads(message)) for (message,) in rows)
        for position, turn in enumerate(() if rows else result.turns):
            if turn.is_public:
                transcript._put(f"earlier-{position}", "assistant", turn.agent_id, turn.text)
        return transcript

    def __contains__(self, message_id: str) -> bool:
        return message_id in self._positions

    def message_id(self, turn_id: int) -> str:
        return f"{self._run}-{turn_id}"

    def begin_run(self, message_id: str, text: str) -> None:
        self._run = token_hex(8)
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

    def _put_turn(self, turn_id: int, agent_id: str, text: str) -> None:
        self._put(self.message_id(turn_id), "assistant", agent_id, text)

    def _put(self, message_id: str, role: str, name: str | None, text: str) -> None:
        if text:
            position = self._positions.setdefault(message_id, len(self.messages))
            message = self.unsaved[position] = PublicMessage(
                message_id, role, name, text, self._run
            )
            self.messages[position : position + 1] = [message]
