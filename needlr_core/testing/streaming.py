"""Gives a ready-made reply in the form that the caller asked for: whole, or word by word."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

from agent_framework import ChatResponse, ChatResponseUpdate, Content, ResponseStream

Response = Awaitable[ChatResponse] | ResponseStream[ChatResponseUpdate, ChatResponse]


def as_response(make_reply: Callable[[], ChatResponse], *, stream: bool) -> Response:
    """`make_reply` is called only when the response is read, as a real model would be."""

    async def respond() -> ChatResponse:
        return make_reply()

    async def updates() -> AsyncIterator[ChatResponseUpdate]:
        reply = make_reply()
        for piece in _pieces(reply):
            yield ChatResponseUpdate(role="assistant", contents=[piece])
        # In a stream, a finish reason with no content means an empty message, not a missing one.
        reason = reply.finish_reason if reply.messages else None
        yield ChatResponseUpdate(finish_reason=reason, model=reply.model)

    return ResponseStream(updates(), finalizer=ChatResponse.from_updates) if stream else respond()


def _pieces(reply: ChatResponse) -> Iterator[Content]:
    for message in reply.messages:
        for content in message.contents:
            if content.type == "text":
                yield from map(Content.from_text, re.findall(r"\S+\s*|\s+", content.text or ""))
            else:
                yield content
    if reply.usage_details:
        yield Content.from_usage(reply.usage_details)
