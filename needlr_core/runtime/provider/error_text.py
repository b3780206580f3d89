"""The text of an error, without the prompt or any key. Errors go to logs and stored results."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType

from agent_framework import Message
from agent_framework.exceptions import AgentFrameworkException

# A shorter text, such as "down", may be in an error by chance.
_SHORTEST_QUOTE = 10
_LONGEST_ERROR = 2000
_SECRET_NAME = re.compile("key|token|secret|password|authorization", re.IGNORECASE)
_SECRET_TEXT = re.compile(r"(?<=Bearer )[\w.~+/=*-]{16,}|\bsk-[\w*-]{16,}|(?<=://)[^/\s@]+(?=@)")


class ShowsPrompt:
    """Marks an error whose purpose is to show a prompt, such as that of a replay in a test."""


def error_text(
    error: BaseException,
    prompt: Iterable[Message | str] = (),
    secret_holders: Iterable[object] = (),
) -> str:
    """What went wrong. A provider may quote the prompt or a key, and such quotes are removed."""
    # Agent Framework adds the repr of the inner exception, which can hold the whole request.
    is_wrapper = isinstance(error, AgentFrameworkException) and error.args
    text = str(error.args[0] if is_wrapper else error)
    prompt = () if isinstance(error, ShowsPrompt) else prompt
    quotes = {quote for part in prompt for quote in _quotes(part) if len(quote) >= _SHORTEST_QUOTE}
    for quote in sorted(quotes, key=len, reverse=True):
        text = text.replace(quote, "[prompt]")
    return without_secrets(text, secret_holders)[:_LONGEST_ERROR]


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then what caused it, and so on."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def without_secrets(text: str, holders: Iterable[object]) -> str:
    """Hide the secrets in a client, options or request data, and whatever looks like a key."""
    secrets = {secret for holder in holders for secret in _secrets(holder, depth=4)}
    for secret in sorted(secrets, key=lambda found: (-len(found), found)):
        text = text.replace(secret, "***")
    return _SECRET_TEXT.sub("***", text)


def _secrets(holder: object, depth: int) -> Iterator[str]:
    """Strings with a name like "key" or "token" in a client, its SDK object or their headers."""
    held = holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {})
    for name, value in list(held.items()):
        if _SECRET_NAME.search(str(name)):
            secret = value.get_secret_value() if hasattr(value, "get_secret_value") else value
            if isinstance(secret, str) and len(secret) >= 6:
                yield secret
        if depth > 1 and not isinstance(value, type | ModuleType):
            yield from _secrets(value, depth - 1)


def _quotes(part: Message | str) -> Iterator[str]:
    """Each text, as it is and as JSON or Python would quote it."""
    if isinstance(part, str):
        yield from (part, json.dumps(part)[1:-1], repr(part)[1:-1])
        return
    for content in part.contents:
        for text in (content.text, content.result, content.arguments):
            if isinstance(text, str):
                yield from _quotes(text)
