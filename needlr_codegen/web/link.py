"""Lets in only requests that have the printed link.

The token is the first part of the path. A cookie would not do, because a browser sends it to
every port of a host.
"""

import secrets

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

HOST = "127.0.0.1"


class PrivateLink:
    """Serves an app below a new random token."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        self._prefix = f"/{secrets.token_urlsafe(24)}"
        self.url = f"http://{HOST}:{port}{self._prefix}/"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif self._admits(scope):
            await self._app({**scope, "root_path": self._prefix}, receive, send)
        else:
            refusal = PlainTextResponse("Open the link that `needlr-gen web` printed.", 401)
            await refusal(scope, receive, send)

    def _admits(self, scope: Scope) -> bool:
        # Another site can point its own name at this machine. A forwarded port may be any.
        host = dict(scope["headers"]).get(b"host", b"").partition(b":")[0]
        prefix = "/".join(scope["path"].split("/")[:2])
        has_token = secrets.compare_digest(prefix.encode(), self._prefix.encode())
        return has_token and host in (HOST.encode(), b"localhost")
