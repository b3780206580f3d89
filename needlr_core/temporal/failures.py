"""Turns exceptions into failures that a history can store: short, and with no secrets."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta

from agent_framework import Message
from temporalio.exceptions import ApplicationError

from ..runtime.provider.error_text import error_text
from ..runtime.result import WorkflowRunError
from . import wire

_SECRET_NAME = re.compile("key|token|secret|password|authorization", re.IGNORECASE)
_SECRET_TEXT = re.compile(r"(?<=Bearer )[\w.~+/=*-]{16,}|\bsk-[\w*-]{16,}|(?<=://)[^/\s@]+(?=@)")
_MAX_LENGTH = 2000
_NO_IO_HINT = (
    "(Middleware, context providers and conditions run inside the Temporal workflow, "
    "where there is no I/O and no thread. Move that work to a tool.)"
)


def to_activity_failure(
    error: Exception,
    secret_holders: Iterable[object],
    prompt: Iterable[Message | str],
    *,
    non_retryable: bool,
    kind: str | None = None,
    delay: timedelta | None = None,
) -> ApplicationError:
    """The failure that an activity reports for this error.

    A provider may quote the prompt, or the API key that it refuses. So the prompt and the secrets
    in `secret_holders`, such as a client or options, are removed. The error's causes are dropped.
    """
    text = " ".join([error_text(error, prompt), *getattr(error, "__notes__", ())])
    secrets = (secret for holder in secret_holders for secret in _secrets(holder, depth=3))
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    text = _storable(_SECRET_TEXT.sub("***", text))
    kind = kind or type(error).__name__
    return ApplicationError(
        text, wire.RAISED, type=kind, non_retryable=non_retryable, next_retry_delay=delay
    )


def describe_failure(error: Exception) -> str:
    """The message that says why a run failed."""
    is_described = isinstance(error, WorkflowRunError)
    text = str(error) if is_described else f"{type(error).__name__}: {error_text(error)}"
    # Temporal's event loop raises NotImplementedError when code asks it for I/O or a thread.
    if any(isinstance(cause, NotImplementedError) for cause in causes_of(error)):
        return f"{_storable(text)} {_NO_IO_HINT}"
    return _storable(text)


def describe_refusal(error: Exception) -> str:
    """The message that tells a sender why the run did not take their answer."""
    return _storable(str(error)) if isinstance(error, ValueError) else describe_failure(error)


def _storable(text: str) -> str:
    return text[:_MAX_LENGTH].encode(errors="replace").decode()


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then what caused it, and so on."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _secrets(holder: object, depth: int) -> Iterator[str]:
    """Strings with a name like "key" or "token" in a client, its SDK object or their headers."""
    held = holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {})
    for name, value in list(held.items()):
        if _SECRET_NAME.search(str(name)):
            secret = value.get_secret_value() if hasattr(value, "get_secret_value") else value
            if isinstance(secret, str) and len(secret) >= 6:
                yield secret
        if depth > 1 and not isinstance(value, type):
            yield from _secrets(value, depth - 1)
