"""Quotes the lines of a text that would pass for the start of another speaker's turn.

A provider gets what the others said as one user message, with a label such as `Name:` before
each part. Without quoting, any text could add a part in anybody's name.
"""

import re
from collections.abc import Iterable
from copy import copy
from operator import is_
from weakref import WeakKeyDictionary

from agent_framework import Content, Message

from .messages import with_contents
from .transcript import PRIVATE

_QUOTE = "> "
_BLANKS = " \t\xa0\u202f\u205f\u2060\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x2010)))
"""Spaces, and characters that have no width."""
_TOOL_CALL = re.compile(r"[^\s(]+\(")
_NOTE = "Note from "


class Labels:
    """The labels of a workflow's participants: of their turns, notes and shared tool results."""

    def __init__(self, speakers: Iterable[str]) -> None:
        self._names = {speaker.partition(":")[0] for speaker in speakers}
        # Each turn is shown all the earlier messages again. None stands for one that is unchanged.
        self._quoted: WeakKeyDictionary[Message, Message | None] = WeakKeyDictionary()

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
            self._quote_once(message) if message.role == "user" else message for message in view
        ]

    def _begins_with_label(self, line: str) -> bool:
        line = line.lstrip(_BLANKS)
        name, colon, _ = line.partition(":")
        if colon and name.rstrip(_BLANKS).removeprefix(_NOTE) in self._names:
            return True
        name, _, call = line.partition(" called ")
        return name in self._names and bool(_TOOL_CALL.match(call))

    def _quote_once(self, message: Message) -> Message:
        if message.role != "user":
            return message
        if message not in self._quoted:
            contents = [self._quote_content(content, message) for content in message.contents]
            is_same = all(map(is_, contents, message.contents))
            self._quoted[message] = None if is_same else with_contents(message, contents)
        return self._quoted[message] or message

    def _quote_content(self, content: Content, message: Message) -> Content:
        if content.type != "text" or not content.text:
            return content
        text = self.quote(content.text, real_labels=_has_real_label(content.text, message))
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
