"""Separates what an agent says from a leading think block or a copy of its own name."""

from agent_framework import Content, Message

from ..state.messages import with_contents

THINK_BLOCK = "needlr_think_block"
"""The property of reasoning content that came as text. No provider takes it back as reasoning."""

_OPEN, _CLOSE = "<think>", "</think>"


class SpeechFilter:
    """Takes the text of one reply piece by piece, and returns the part that is speech.

    Agents see each other as `Name: text`, so models often begin with their own name too.
    """

    def __init__(self, agent_id: str) -> None:
        self._prefixes = prefixes_of(agent_id)
        self._held = ""
        self._is_thinking = self._is_speaking = self._dropped_prefix = False

    def feed(self, text: str) -> str:
        if self._is_speaking:
            return text
        self._held += text
        while True:
            if self._is_thinking:
                _, closed, after = self._held.partition(_CLOSE)
                if not closed:
                    self._held = self._held[-len(_CLOSE) :]  # The tag may be split in two.
                    return ""
                self._held, self._is_thinking = after, False
            start = self._held.lstrip()
            prefix = next((known for known in self._prefixes if start.startswith(known)), None)
            if prefix is None:
                is_unclear = any(known.startswith(start) for known in self._prefixes)
                return "" if is_unclear else self.flush()
            self._held, self._dropped_prefix = start.removeprefix(prefix), True
            self._is_thinking = prefix == _OPEN

    def flush(self) -> str:
        """Return the text that was held back because it might have begun a prefix."""
        held, self._held, self._is_speaking = self._held, "", True
        if self._is_thinking:
            return ""
        return held.lstrip() if self._dropped_prefix else held


def prefixes_of(agent_id: str) -> tuple[str, str]:
    """What the agent's text may begin with that is not speech."""
    return _OPEN, f"{agent_id}:"


def as_speech(message: Message, agent_id: str) -> Message:
    """The agent's message without its own label, and with a think block turned into reasoning."""
    if message.role != "assistant":
        return message
    text = "".join([part.text or "" for part in message.contents if part.type == "text"])
    if not text.lstrip().startswith(prefixes_of(agent_id)):
        return message
    first_text = next(part for part in message.contents if part.type == "text")
    speech_filter = SpeechFilter(agent_id)
    speech = speech_filter.feed(text) + speech_filter.flush()
    _, opened, thought = text[: len(text) - len(speech)].partition(_OPEN)
    replacements = [Content.from_text(speech)] if speech else []
    if opened:
        thought = thought.partition(_CLOSE)[0].strip()
        properties = {THINK_BLOCK: True}
        replacements.insert(
            0, Content.from_text_reasoning(text=thought, additional_properties=properties)
        )
    contents: list[Content] = []
    for content in message.contents:
        contents += replacements if content is first_text else [content] * (content.type != "text")
    return with_contents(message, contents)
