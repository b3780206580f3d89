"""Turns an exception into one message, with no traceback."""

import logging
import re
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

import needlr_core
from needlr_core import NeedlrError, WorkflowRunError
from needlr_core.runtime.provider.error_text import causes_of

from ..escaping import safe_text

_LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    str(Path(needlr_core.__file__).parent),
    str(Path(__file__).parents[1]),
    "<",  # As in "<frozen importlib._bootstrap>".
)
# What Agent Framework puts before a provider's own message.
_WRAPPING = re.compile(r" with \w+: <class '[\w.]+'> service failed to complete the prompt")


class CannotStartError(click.ClickException):
    """Click prints the message, and exits."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(safe_text(message))


@contextmanager
def starting(problem: str) -> Iterator[None]:
    """Report whatever the user's code raises as `problem`, with its cause and its place."""
    try:
        yield
    except CannotStartError:
        raise
    except NeedlrError as error:
        raise CannotStartError(f"{problem}: {error}") from None
    except (Exception, SystemExit) as error:
        cause = " ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
        raise CannotStartError(f"{problem}: {cause}{_place(error)}") from None


def failure_text(error: WorkflowRunError) -> str:
    causes = list(causes_of(error))
    for cause in causes:
        # The providers' libraries share no base class, but their HTTP errors have this name.
        if type(cause).__name__ in ("ConnectError", "ConnectTimeout"):
            source = str(error).partition(" failed with ")[0]
            return safe_text(
                f"{source} could not connect to {_address(cause)}. "
                "Check the address, and that the server is running."
            )
    message = _WRAPPING.sub("", str(error), count=1)
    return safe_text(f"{message}{_place(causes[1]) if causes[1:] else ''}")


def exit_text(error: SystemExit) -> str:
    return safe_text(f"The workflow's code called sys.exit({error.code!r}){_place(error)}")


def _address(error: BaseException) -> str:
    """The host and the port that were called. The rest of a URL may hold a key."""
    try:
        return str(error.request.url.netloc.decode())  # type: ignore[attr-defined]
    except (AttributeError, RuntimeError):
        return "its server"


def _place(error: BaseException) -> str:
    """The last line of the user's own code that the error passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not _is_library(frame.filename)]
    return f" (at {own[-1].filename}:{own[-1].lineno})" if own else ""


def _is_library(path: str) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return is_installed or path.startswith(_LIBRARY_FOLDERS)


class _OneMessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(safe_text(record.getMessage()), file=sys.stderr)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(safe_text(f"Warning: {message}"), file=sys.stderr)


@contextmanager
def safe_logging() -> Iterator[None]:
    """Libraries log tracebacks and a model's text. The user's own log handlers still get both."""
    before, logging.lastResort = logging.lastResort, _OneMessageHandler(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    finally:
        logging.lastResort = before
