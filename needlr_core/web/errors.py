"""What a caller is told when a request fails. The text is fixed, so it holds nothing private."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException

MAX_BODY = 10_000_000
FAILED_TEXT = "Something went wrong on the server. Please try again."
REFUSED_TEXT = "This was refused."

logger = logging.getLogger("needlr_core.web")


class WebError(Exception):
    """Its text is safe to send to the caller."""

    status: int
    code: str


class Unauthenticated(WebError):  # noqa: N818 - named as HTTP names it
    status, code = 401, "unauthenticated"


class NotFound(WebError):  # noqa: N818
    status, code = 404, "not_found"


class Conflict(WebError):  # noqa: N818
    status, code = 409, "conflict"


class Invalid(WebError):  # noqa: N818
    status, code = 422, "invalid"


class Refused(WebError):  # noqa: N818
    status, code = 422, "refused"

    def __init__(self) -> None:
        super().__init__(REFUSED_TEXT)


class Failed(WebError):  # noqa: N818
    status, code = 500, "failed"

    def __init__(self) -> None:
        super().__init__(FAILED_TEXT)


@contextmanager
def hiding_failures() -> Iterator[None]:
    """Log any error that is not meant for the caller, and raise `Failed` in its place."""
    try:
        yield
    except (WebError, HTTPException):
        raise
    except Exception:
        logger.exception("A request failed.")
        raise Failed from None
