"""The text of an error, without the prompt. Errors go to logs, and prompts are private."""

import json
from collections.abc import Iterable, Iterator

from agent_framework import Message
from agent_framework.exceptions import AgentFrameworkException

# A shorter text, such as "down", may be in an error by chance.
_SHORTEST_QUOTE = 10
_LONGEST_ERROR = 2000


def error_text(error: BaseException, prompt: Iterable[Message | str] = ()) -> str:
    """What went wrong. Where a provider quotes a text of `prompt`, the quote is removed."""
    # Agent Framework adds the repr of the inner exception, which can hold the whole request.
    is_wrapper = isinstance(error, AgentFrameworkException) and error.args
    text = str(error.args[0] if is_wrapper else error)
    quotes = {quote for part in prompt for quote in _quotes(part) if len(quote) >= _SHORTEST_QUOTE}
    for quote in sorted(quotes, key=len, reverse=True):
        text = text.replace(quote, "[prompt]")
    return text[:_LONGEST_ERROR]


def _quotes(part: Message | str) -> Iterator[str]:
    """Each text, as it is and as JSON or Python would quote it."""
    if isinstance(part, str):
        yield from (part, json.dumps(part)[1:-1], repr(part)[1:-1])
        return
    for content in part.contents:
        for text in (content.text, content.result, content.arguments):
            if isinstance(text, str):
                yield from _quotes(text)
