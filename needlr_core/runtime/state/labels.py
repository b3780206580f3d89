"""Quotes the lines of a text that would pass for the start of another speaker's turn.

A provider gets what the others said as one user message, with a label such as `Name:` before
each part. Without quoting, any text could add a part in anybody's name.
"""

import re
from collections.abc import Iterable
from copy import copy
from operator import is_
from weakref import WeakSet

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
