"""The conversation, and how each agent sees it."""

from collections.abc import Iterable
from typing import NamedTuple

from agent_framework import Message

from ..messages import detached, text_of

CONTINUE = "needlr_continue"
"""The property of our "Continue." message, which no history keeps, and of the reply to it."""
PRIVATE = "needlr_private"
"""The property of a message that only the agent named as its author is shown."""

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
