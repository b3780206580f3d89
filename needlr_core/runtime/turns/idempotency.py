"""The key with which a tool or a function node tells a repeated call from a new one."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import NAMESPACE_URL, uuid5

_current_key: ContextVar[str | None] = ContextVar("needlr_idempotency_key", default=None)


def idempotency_key() -> str | None:
    """A key for this call of a tool or a function node, so that a retry has no second effect.

    Returns:
        A UUID that is the same each time that this call is tried, in any process, and when the
        model asks again for a call that was interrupted. It differs for every other call.
        None outside a tool or a function node of a workflow.

    Example:
        ```python
        def refund(invoice: int) -> str:
            return payments.refund(invoice, idempotency_key=idempotency_key())
        ```
    """
    return _current_key.get()


def key_from(*parts: object) -> str:
    """The same UUID for the same parts."""
    return str(uuid5(NAMESPACE_URL, "needlr:" + "/".join(map(str, parts))))


@contextmanager
def using_key(key: str) -> Iterator[None]:
    """Make `idempotency_key` return this key inside the block."""
    token = _current_key.set(key)
    try:
        yield
    finally:
        _current_key.reset(token)
