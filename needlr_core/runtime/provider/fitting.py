"""Fits a conversation to the rules that providers have for the order and content of messages.

`fit` is pure, and no later message changes how an earlier one is fitted. So an agent's next
request begins with its last one, which signed reasoning and prompt caches depend on.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from itertools import groupby
from operator import attrgetter

from agent_framework import GROUP_ANNOTATION_KEY, Content, Message

from ..state.messages import detached, with_contents
from ..state.transcript import CONTINUE, continue_message
from .contents import acceptable, encodable, is_blank
from .reasoning_source import is_from_another_api
from .speech import THINK_BLOCK, as_speech, has_prefix
from .tool_history import with_unique_call_ids

_AFTER_TOOL_RESULT = "Noted."


class TakesSeparateMessages:
    """A chat client that is no provider, and gets the conversation as middleware sees it."""


def fit(
    messages: Sequence[Message],
    agent_id: str,
    offered: Collection[str] = (),
    api: str | None = None,
) -> list[Message]:
    """Return the messages in a form that every provider accepts. The given ones do not change."""
    plain_from = _start_of_plain_end(messages, agent_id)
    if plain_from == 0:
        return list(messages)
    fitted: list[Message] = []
    last_role = None
    for message in _whole_replies(messages[:plain_from]):
        needs_prompt = CONTINUE in message.additional_properties
        if message.role == "user" and needs_prompt and last_role == "user":
            continue
        if not (message := _cleaned(message, agent_id, offered, api)).contents:
            continue
        if message.role == "assistant" and (
            last_role in (None, "system") or (needs_prompt and last_role != "user")
        ):
            _append(fitted, continue_message())
        _append(fitted, message)
        last_role = message.role
    if any(message.role == "tool" for message in fitted):
        fitted = with_unique_call_ids(fitted)
    return [*_alternating(fitted), *messages[plain_from:]]


def _start_of_plain_end(messages: Sequence[Message], agent_id: str) -> int:
    """Find the last messages, where the agent and the user take turns with clean text.

    They need no fitting. Every turn fits the whole conversation, so this keeps a long chat fast.
    """
    start = position = len(messages)
    expects_user = True
    for message in reversed(messages):
        contents = message.contents
        if len(contents) != 1 or contents[0].type != "text" or message.additional_properties:
            break
        text = contents[0].text
        if not text or text.isspace() or not (text.isascii() or encodable(text) == text):
            break
        if expects_user:
            if message.role != "user":
                break
            start = position  # This message may have to join the one before it.
        elif message.role != "assistant" or not message.author_name or has_prefix(text, agent_id):
            break
        expects_user = not expects_user
        position -= 1
    return 0 if position == 0 and not expects_user else start  # The first has none to join.


def _alternating(messages: list[Message]) -> Iterator[Message]:
    for role, same in groupby(messages, attrgetter("role")):
        if role in ("user", "assistant"):
            yield _joined(list(same))
        else:
            yield from same


def _append(fitted: list[Message], message: Message) -> None:
    if message.role == "user" and fitted and fitted[-1].role == "tool":
        fitted.append(Message("assistant", [_AFTER_TOOL_RESULT]))
    fitted.append(message)


def _whole_replies(messages: Iterable[Message]) -> list[Message]:
    """Join the messages of one reply, so that its reasoning stays with what follows it."""
    whole: list[Message] = []
    for message in messages:
        continues_reply = (
            message.role == "assistant"
            and whole
            and whole[-1].role == "assistant"
            and CONTINUE not in message.additional_properties
        )
        if continues_reply:
            whole[-1] = with_contents(whole[-1], [*whole[-1].contents, *message.contents])
        else:
            whole.append(message)
    return whole


def _joined(messages: list[Message]) -> Message:
    """One message in place of several. Some clients would send each text as its own message."""
    if len(messages) == 1:
        return messages[0]
    contents: list[Content] = []
    everything = (content for message in messages for content in message.contents)
    for is_text, same in groupby(everything, lambda content: content.type == "text"):
        if is_text:
            contents.append(Content.from_text("\n\n".join(each.text or "" for each in same)))
        else:
            contents += same
    return with_contents(messages[0], contents)


def _cleaned(message: Message, agent_id: str, offered: Collection[str], api: str | None) -> Message:
    message = as_speech(message, agent_id)
    if GROUP_ANNOTATION_KEY in message.additional_properties:
        # Compaction's groups are wrong once messages are joined, and OpenAI's client checks them.
        message = detached(message)
        del message.additional_properties[GROUP_ANNOTATION_KEY]
    if message.role == "assistant" and message.author_name is None:
        # It has a name once it is stored, and some clients send that name.
        message = copy(message)
        message.author_name = agent_id
    if len(message.contents) == 1:  # Most messages are one plain text, and this is much faster.
        text = message.contents[0].text
        if (
            message.contents[0].type == "text"
            and text
            and not text.isspace()
            and encodable(text) == text
        ):
            return message
    contents = [
        acceptable(content, offered)
        for content in message.contents
        if not is_blank(content)
        and THINK_BLOCK not in content.additional_properties
        and not is_from_another_api(content, api)
    ]
    if all(content.type == "text_reasoning" for content in contents):
        contents = []
    return with_contents(message, contents)
