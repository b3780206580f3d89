"""Most providers take only an object as a typed output, so any other type travels inside one."""

import json
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any

from agent_framework import ChatResponse, ChatResponseUpdate, Message, ResponseStream

Stream = ResponseStream[ChatResponseUpdate, ChatResponse[Any]]

_WRAPPED = re.compile(r'\s*(?:```\w*\s*)?\{\s*"value"\s*:(.*)\}\s*(?:```\s*)?', re.DOTALL)


def wrapped(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema of an object whose only field has the given schema."""
    value = {key: part for key, part in schema.items() if key != "$defs"}
    definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    return {"type": "object", "properties": {"value": value}, "required": ["value"], **definitions}


def unwrap(pieces: Sequence[Message | ChatResponseUpdate]) -> None:
    """Replace the text of one reply with the value in it. Any other text stays as it is."""
    texts = [content for piece in pieces for content in piece.contents if content.type == "text"]
    if not (match := _WRAPPED.fullmatch("".join(content.text or "" for content in texts))):
        return
    try:
        json.loads(match[1])  # Only a check: the text itself keeps every digit of a number.
    except (ValueError, RecursionError):
        return
    for content in texts:
        content.text = ""
    texts[-1].text = match[1].strip()


def unwrapped_stream(stream: Stream) -> Stream:
    """It gives its updates when the reply is whole, as only then is the value known."""

    async def updates() -> AsyncIterator[ChatResponseUpdate]:
        async with stream:
            held = [update async for update in stream]
            await stream.get_final_response()
        unwrap(held)
        for update in held:
            yield update

    return ResponseStream(updates(), finalizer=ChatResponse.from_updates)
