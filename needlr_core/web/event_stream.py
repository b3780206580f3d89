"""Sends AG-UI events as server-sent events, and keeps a quiet connection open."""

import asyncio
from collections.abc import AsyncIterator

from ag_ui.core import BaseEvent
from ag_ui.encoder import EventEncoder
from fastapi.responses import StreamingResponse

KEEP_ALIVE_SECONDS = 15.0


def event_stream(events: AsyncIterator[BaseEvent]) -> StreamingResponse:
    return StreamingResponse(
        _chunks(events),
        media_type="text/event-stream",
        # Without the second header, nginx holds the events back.
        headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},
    )


async def _chunks(events: AsyncIterator[BaseEvent]) -> AsyncIterator[str]:
    """Each chunk has all the events that are ready, as a write costs more than an event."""
    encoder, ready, has_news = EventEncoder(), list[str](), asyncio.Event()

    async def read() -> None:
        try:
            async for event in events:
                ready.append(encoder.encode(event))
                has_news.set()
        finally:
            has_news.set()

    reader = asyncio.create_task(read())
    try:
        while ready or not reader.done():
            try:
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    await has_news.wait()
            except TimeoutError:
                ready.append(": keep-alive\n\n")
            chunk = "".join(ready)
            ready.clear()
            has_news.clear()
            yield chunk
        reader.result()
    finally:
        reader.cancel()
