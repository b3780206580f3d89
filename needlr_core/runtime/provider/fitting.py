"""Fits a conversation to the rules that providers have for the order and content of messages.

`fit` is pure, and no later message changes how an earlier one is fitted. So an agent's next
request begins with its last one, which signed reasoning and prompt caches depend on.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from itertools import groupby
from operator import attrgetter

from agent_framework import GROUP_ANNOTATION_KEY, Content, Message

from ..state.messages import calls_and_results, detached, with_contents, with_json_arguments
from ..state.transcript import CONTINUE, continue_message
from .reasoning import is_from_another_api
from .speech import THINK_BLOCK, as_speech, prefixes_of

_AFTER_TOOL_RESULT = "Noted."

_NO_OUTPUT = "(no output)"
_NOT_IN_A_NAME = re.compile("[^a-zA-Z0-9_-]")
_LONGEST_NAME = 64
_MAYBE_NOT_STRICT_JSON = re.compile(r"\\u[dD][89a-fA-F]|NaN|Infinity")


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
        fitted = _with_unique_call_ids(fitted)
    return [*_alternating(fitted), *messages[plain_from:]]


def _start_of_plain_end(messages: Sequence[Message], agent_id: str) -> int:
    """Find the last messages, where the agent and the user take turns with clean text.

    They need no fitting. Every turn fits the whole conversation, so this keeps a long chat fast.
    """
    start = position = len(messages)
    expects_user, prefixes = True, prefixes_of(agent_id)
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
        elif (
            message.role != "assistant"
            or not message.author_name
            or text.lstrip().startswith(prefixes)
        ):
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
            contents.append(Content.from_text("\n\n".join(part.text or "" for part in same)))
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
        _acceptable(content, offered)
        for content in message.contents
        if not _is_blank(content)
        and THINK_BLOCK not in content.additional_properties
        and not is_from_another_api(content, api)
    ]
    if all(content.type == "text_reasoning" for content in contents):
        contents = []
    return with_contents(message, contents)


def _with_unique_call_ids(messages: list[Message]) -> list[Message]:
    """Give a new id to each call that repeats an earlier id, which Anthropic would refuse."""
    seen = set()
    new_ids: dict[int, str] = {}
    for position, (call, result) in enumerate(calls_and_results(messages)):
        if call.call_id in seen and result is not None:
            # Nine letters and digits, which is the only form that Mistral takes.
            new_ids[id(call)] = new_ids[id(result)] = f"dup{position:06}"
        seen.add(call.call_id)
    if not new_ids:
        return messages

    def renamed(content: Content) -> Content:
        changed = copy(content)
        changed.call_id = new_ids.get(id(content), content.call_id)
        return changed

    return [with_contents(message, map(renamed, message.contents)) for message in messages]


def _acceptable(content: Content, offered: Collection[str]) -> Content:
    """A copy that every provider takes. `offered` has the names of the agent's tools."""
    changed = copy(with_json_arguments(content))
    if content.text:
        changed.text = encodable(content.text)
    if content.type == "function_call":
        _repair_call(changed, offered)
    elif content.type == "function_result":
        _repair_result(changed)
    return changed


def encodable(text: str) -> str:
    """Replace lone surrogates, which no request can be encoded with."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def valid_name(name: str) -> str:
    """A name that providers take for a tool or a schema."""
    return _NOT_IN_A_NAME.sub("_", name)[:_LONGEST_NAME]


def _repair_call(call: Content, offered: Collection[str]) -> None:
    if call.name not in offered and not call.informational_only:  # The model made the name up.
        call.name = valid_name(call.name or "_")
    given = call.arguments
    text = given if isinstance(given, str) else json.dumps(dict(given or {}), default=str)
    if (strict := _strict_json(text)) != text:
        call.arguments = strict


def _repair_result(result: Content) -> None:
    if result.exception:
        result.exception = encodable(result.exception)
    if isinstance(result.result, str):
        result.result = _strict_json(result.result) if result.result.strip() else _NO_OUTPUT
    if result.items:
        items = [copy(item) for item in result.items if not _is_blank(item)]
        for item in items:
            item.text = item.text and _strict_json(item.text)
        result.items = items or [Content.from_text(_NO_OUTPUT)]
    elif result.result is None:
        result.result = _NO_OUTPUT


def _is_blank(content: Content) -> bool:
    return content.type == "text" and not (content.text or "").strip()


def _strict_json(text: str) -> str:
    """Return the text without lone surrogates, and without NaN or Infinity if it is JSON.

    Some clients parse JSON text and send its values, so those must be valid too.
    """
    if _MAYBE_NOT_STRICT_JSON.search(text):
        try:
            # NaN and Infinity become strings, because JSON does not have them.
            strict = encodable(json.dumps(json.loads(text, parse_constant=str), ensure_ascii=False))
            if json.loads(strict) != json.loads(text):
                return strict
        except (ValueError, RecursionError):
            pass  # It is plain text.
    return encodable(text)
