"""The middleware that every request passes, before any route."""

from collections.abc import Callable

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .errors import FAILED_TEXT, MAX_BODY, logger
from .routes import json_response

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_DEFAULT_HEADERS = {
    "x-frame-options": "DENY",
    "content-security-policy": "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Gate:
    """Refuses forged and oversized requests, sets protective headers, and hides failures."""

    def __init__(self, app: ASGIApp, on_request: Callable[[], None]) -> None:
        self._app, self._on_request = app, on_request

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        has_started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_started
            if message["type"] == "http.response.start":
                has_started = True
                headers = MutableHeaders(scope=message)
                for name, value in _DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        async def refuse(status: int, text: str) -> None:
            await json_response({"detail": text}, status)(scope, receive, send_with_headers)

        self._on_request()
        headers = Headers(scope=scope)
        if scope["method"] not in _SAFE_METHODS and _may_be_forged(headers):
            await refuse(403, "A request from another site must be sent as application/json.")
        elif (first := await _whole_body(headers, receive)) is None:
            await refuse(413, f"The body is larger than {MAX_BODY // 1_000_000} MB.")
        elif first["type"] == "http.request":
            try:
                await self._app(scope, _replaying(first, receive), send_with_headers)
            except Exception:
                if has_started:
                    raise
                logger.exception("A request failed.")
                await refuse(500, FAILED_TEXT)


def _may_be_forged(headers: Headers) -> bool:
    """Whether a page of another site may have made a browser send this.

    A browser sends JSON to another origin only after that origin's CORS rules have allowed it.
    Anything else it sends unasked, but it then says where the request is from.
    """
    if headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json":
        return False
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


async def _whole_body(headers: Headers, receive: Receive) -> Message | None:
    """The body as one message, or the disconnect that cut it short. None if it is too large."""
    length = headers.get("content-length", "")
    if length.isdecimal() and (len(length) > 20 or int(length) > MAX_BODY):
        return None
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_BODY:
            return None
        if not message.get("more_body"):
            return {"type": "http.request", "body": bytes(body)}
    return message


def _replaying(first: Message, receive: Receive) -> Receive:
    unread = [first]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
