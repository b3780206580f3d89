"""Turns exceptions into failures that a history can store, and decides which ones to retry.

Each provider's SDK keeps the HTTP status and headers in its own place. None of them is imported.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from agent_framework import Message, exceptions
from temporalio.exceptions import ApplicationError

from ..errors import NeedlrError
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
    may_be_billed: bool = False,
) -> ApplicationError:
    """The failure that an activity reports for this error.

    A provider may quote the prompt, or the API key that it refuses. So the prompt and the secrets
    in `secret_holders`, such as a client or options, are removed. The error's causes are dropped.
    """
    notes = without_secrets(" ".join(["", *getattr(error, "__notes__", ())]), secret_holders)
    text = _storable(error_text(error, prompt, secret_holders) + notes)
    kind = kind or type(error).__name__
    details = [wire.RAISED, wire.MAYBE_BILLED] if may_be_billed else [wire.RAISED]
    return ApplicationError(
        text, *details, type=kind, non_retryable=non_retryable, next_retry_delay=delay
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


_PERMANENT = (
    exceptions.ChatClientInvalidAuthException,
    exceptions.ChatClientInvalidRequestException,
    exceptions.ChatClientContentFilterException,
    NeedlrError,
    TypeError,
)
_TEMPORARY_STATUSES = {408, 409, 425, 429}
_LONGEST_DELAY_SECONDS = 3600


def is_permanent(error: Exception) -> bool:
    """Whether a model call would only fail in the same way again."""
    # The status comes first, as several clients report a 429 as an invalid request.
    for cause in causes_of(error):
        if status := _status_of(cause):
            is_out_of_credit = getattr(cause, "code", None) == "insufficient_quota"
            return is_out_of_credit or (400 <= status < 500 and status not in _TEMPORARY_STATUSES)
    return isinstance(error, _PERMANENT)


def retry_delay(error: Exception) -> timedelta | None:
    """How long the provider asks us to wait. None leaves it to the retry policy."""
    for cause in causes_of(error):
        for seconds in _delays_in(cause):
            if seconds > 0:
                return timedelta(seconds=min(seconds, _LONGEST_DELAY_SECONDS))
    return None


def _status_of(error: BaseException) -> int | None:
    statuses = (
        _find(error, "status_code"),  # OpenAI, Anthropic, Ollama, Mistral
        _find(error, "code"),  # Gemini
        _find(error, "response", "ResponseMetadata", "HTTPStatusCode"),  # Bedrock
        _find(error, "response", "status_code"),  # httpx
    )
    return next((code for code in statuses if isinstance(code, int) and 100 <= code < 600), None)


def _delays_in(error: BaseException) -> Iterator[float]:
    """Each delay that the error names and that can be read, in seconds."""
    for headers in (
        _find(error, "response", "headers"),
        _find(error, "headers"),  # Mistral
        _find(error, "response", "ResponseMetadata", "HTTPHeaders"),  # Bedrock
    ):
        with suppress(TypeError, ValueError):
            yield float(_find(headers, "retry-after-ms")) / 1000
        retry_after = _find(headers, "retry-after")
        with suppress(TypeError, ValueError):
            yield float(retry_after)
        with suppress(TypeError, ValueError, OverflowError):
            yield (parsedate_to_datetime(str(retry_after)) - datetime.now(UTC)).total_seconds()
    # Gemini puts it in the body, as in {"retryDelay": "37s"}.
    with suppress(TypeError, ValueError):
        for detail in _find(error, "details", "error", "details"):
            if delay := _find(detail, "retryDelay"):
                yield float(str(delay).removesuffix("s"))


def _find(holder: Any, *path: str) -> Any:
    """Follow a path of keys or attributes. None if it is not there."""
    for name in path:
        holder = holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
    return holder
