"""The conversation, and how each agent sees it.

An agent gets what the others said as one user message, with a label such as `Name:` before each
part. `Labels` quotes lines that look like a label, so no text can speak in another's name.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from operator import is_
from typing import NamedTuple
from weakref import WeakSet

from agent_framework import Content, Message

from ...records import ToolCall, Turn
from .messages import calls_and_results, detached, text_of, with_contents

CONTINUE = "needlr_continue"
"""The property of our "Continue." message, which no history keeps, and of the reply to it."""
PRIVATE = "needlr_private"
"""The property of a message that only the agent named as its author is shown."""
SHARED = "needlr_shared"
"""The property of tool results that others see. It describes each one's call, by position."""

_AGENT_ROLES = ("assistant", "tool")


class TranscriptEntry(NamedTuple):
    """A message, and the form in which other agents see it. That form is made only once."""

    message: Message
    speaker: str | None
    for_others: Message | None


def entries_of(messages: Iterable[Message]) -> tuple[TranscriptEntry, ...]:
    return tuple(map(_entry, messages))


def _entry(message: Message) -> TranscriptEntry:
    speaker = message.author_name
    if speaker and SHARED in message.additional_properties:
        return TranscriptEntry(message, speaker, _as_shared(message, speaker))
    if speaker and PRIVATE in message.additional_properties:
        return TranscriptEntry(message, speaker, None)
    if not speaker or message.role not in _AGENT_ROLES:
        return TranscriptEntry(message, None, message)
    text = text_of([message])
    return TranscriptEntry(message, speaker, labelled(speaker, text) if text.strip() else None)


def labelled(speaker: str, text: str) -> Message:
    """What one participant said, as another is shown it."""
    return Message("user", [f"{speaker}: {text}"], author_name=speaker)


def as_private(message: Message) -> Message:
    private = detached(message)
    private.additional_properties[PRIVATE] = True
    return private


def note_for(turn: Turn) -> list[Message]:
    """The turn's handoff note, if it has one, as a message that only the target is shown."""
    if turn.handoff_note is None:
        return []
    text = f"Note from {turn.agent_id}: {turn.handoff_note}"
    return [as_private(Message("user", [text], author_name=turn.handoff_to))]


def as_said(message: Message) -> Message:
    """A message of a view. A handoff note becomes its sender's words, which everyone is shown."""
    if PRIVATE not in message.additional_properties:
        return message
    sender, _, note = message.text.removeprefix(_NOTE).partition(": ")
    return labelled(sender, note)


def without_label(message: Message) -> str:
    """The text of a message of a view, as its author wrote it."""
    return message.text.removeprefix(f"{message.author_name}: " if message.author_name else "")


def marked_as_shared(turn: Sequence[Message], calls: Mapping[int, ToolCall]) -> tuple[Message, ...]:
    """The messages of a turn whose `calls` the other agents are to see."""
    labels = {
        id(result): f"{call.name}({json.dumps(call.arguments, ensure_ascii=False, default=str)})"
        for position, (_, result) in enumerate(calls_and_results(turn))
        if (call := calls.get(position))
    }
    marked = list(map(detached, turn))
    for message in marked:
        if any(shared := [labels.get(id(content)) for content in message.contents]):
            message.additional_properties[SHARED] = shared
    return tuple(marked)


def shared_among(turn: Iterable[Message]) -> tuple[Message, ...]:
    return tuple(message for message in turn if SHARED in message.additional_properties)


def shared_results(turn: Iterable[Message]) -> list[Message]:
    """The tool calls and results that a turn shares, as another agent is shown them."""
    return [_as_shared(message, message.author_name or "") for message in shared_among(turn)]


def _as_shared(results: Message, speaker: str) -> Message:
    contents: list[Content | str] = []
    for label, result in zip(results.additional_properties[SHARED], results.contents, strict=False):
        if label:
            contents.append(f"{speaker} called {label}, and got: {result.result or ''}")
            contents += (item for item in result.items or () if item.type != "text")
    return Message("user", contents, author_name=speaker)


def view_of(transcript: Iterable[TranscriptEntry], agent_id: str) -> list[Message]:
    """The user's messages, the agent's own in full, and what the other agents said."""
    return ending_on_user(
        [
            seen
            for message, speaker, for_others in transcript
            if (seen := message if speaker == agent_id else for_others) is not None
        ]
    )


def ending_on_user(view: list[Message]) -> list[Message]:
    """Add "Continue." if needed, because servers refuse input that ends on the model's reply."""
    if not view or view[-1].role in _AGENT_ROLES:
        view.append(continue_message())
    return view


def continue_message() -> Message:
    return Message("user", ["Continue."], additional_properties={CONTINUE: True})


def marked_as_continued(turn: list[Message]) -> list[Message]:
    """The messages of a turn that answered "Continue.", so that later requests can have it too."""
    if not turn or CONTINUE in turn[0].additional_properties:
        return turn
    first = detached(turn[0])
    first.additional_properties[CONTINUE] = True
    return [first, *turn[1:]]


_QUOTE = "> "
_BLANKS = " \t\xa0\u202f\u205f\u2060\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x2010)))
"""Spaces, and characters that have no width."""
_TOOL_CALL = re.compile(r"[^\s(]+\(")
_NOTE = "Note from "


class Labels:
    """The labels of a workflow's participants: of their turns, notes and shared tool results."""

    def __init__(self, speakers: Iterable[str]) -> None:
        self._names = {speaker.partition(":")[0] for speaker in speakers}
        # Each turn is shown all the earlier messages again, so those with no label are noted.
        self._clean: WeakSet[Message] = WeakSet()

    def quote(self, text: str, real_labels: int = 0) -> str:
        """The text with `> ` before each line that begins with a label, after the real ones."""
        lines = text.splitlines(keepends=True)
        for position in range(real_labels, len(lines)):
            if self._begins_with_label(lines[position]):
                lines[position] = _QUOTE + lines[position]
        return "".join(lines)

    def quote_view(self, view: list[Message]) -> list[Message]:
        """An agent's view in which only the real labels begin a line. Its own replies stay."""
        return [
            message if message.role != "user" or message in self._clean else self._quoted(message)
            for message in view
        ]

    def _begins_with_label(self, line: str) -> bool:
        line = line.lstrip(_BLANKS)
        name, colon, _ = line.partition(":")
        if colon and name.rstrip(_BLANKS).removeprefix(_NOTE) in self._names:
            return True
        name, _, call = line.partition(" called ")
        return name in self._names and bool(_TOOL_CALL.match(call))

    def _quoted(self, message: Message) -> Message:
        contents = [self._quote_content(content, message) for content in message.contents]
        if all(map(is_, contents, message.contents)):
            self._clean.add(message)
            return message
        return with_contents(message, contents)

    def _quote_content(self, content: Content, message: Message) -> Content:
        text = content.text
        if content.type != "text" or not text or not (":" in text or " called " in text):
            return content
        text = self.quote(text, real_labels=_has_real_label(text, message))
        if text == content.text:
            return content
        quoted = copy(content)
        quoted.text = text
        return quoted


def _has_real_label(text: str, message: Message) -> bool:
    if PRIVATE in message.additional_properties:
        return text.startswith(_NOTE)
    author = message.author_name
    return bool(author) and text.startswith((f"{author}: ", f"{author} called "))
