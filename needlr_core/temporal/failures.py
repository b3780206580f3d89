"""Turns exceptions into failures that a history can store: short, and with no secrets."""

from collections.abc import Collection, Iterable
from datetime import timedelta

from agent_framework import Message
from temporalio.exceptions import ApplicationError

from ..runtime.provider.error_text import causes_of, error_text, without_secrets
from ..runtime.result import WorkflowRunError
from . import wire

_MAX_LENGTH = 2000
_NO_IO_HINT = (
    "(Middleware, context providers and conditions run inside the Temporal workflow, "
    "where there is no I/O and no thread. Move that work to a tool.)"
)


def to_activity_failure(
    error: Exception,
    secret_holders: Collection[object],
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
    notes = without_secrets(" ".join(["", *getattr(error, "__notes__", ())]), secret_holders)
    text = _storable(error_text(error, prompt, secret_holders) + notes)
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
