"""The page at `GET /`: a chat, the caller's conversations and their inbox.

It is sent as one document with its style and script inside, so it works at any address.
"""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from string import Template

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

# They become one script. Each uses only those before it.
_SCRIPTS = (
    "elements.js",
    "server.js",
    "forms.js",
    "inbox.js",
    "chat.js",
    "transcript.js",
    "app.js",
)

router = APIRouter()


@router.get("/", include_in_schema=False)
async def page(request: Request) -> HTMLResponse:
    # `needlr-gen web` sets this, and serves the traces.
    html, policy = _document(getattr(request.app.state, "has_traces", False))
    headers = {
        "Content-Security-Policy": policy,
        "Referrer-Policy": "strict-origin",  # The path may hold a token.
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-cache",
    }
    return HTMLResponse(html, headers=headers)


@cache
def _document(has_traces: bool) -> tuple[str, str]:
    """The HTML, and a Content-Security-Policy that allows only its own style and script."""
    style, script = _read("page.css"), "\n".join(map(_read, _SCRIPTS))
    html = Template(_read("page.html")).substitute(
        style=style, script=script, has_traces=str(has_traces).lower()
    )
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    )
    return html, policy


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
