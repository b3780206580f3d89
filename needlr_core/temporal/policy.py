"""Timeouts and retries for model calls and tool calls."""

from dataclasses import dataclass, replace
from datetime import timedelta

from temporalio.common import RetryPolicy

MODEL_RETRIES = RetryPolicy(maximum_attempts=6, maximum_interval=timedelta(seconds=30))
TOOL_RETRIES = RetryPolicy(maximum_attempts=1)


@dataclass(frozen=True, kw_only=True)
class CallPolicy:
    """The timeouts and retries of calls to models, tools or function nodes, for `create_worker`.

    Raises:
        ValueError: A timeout is not a `timedelta` above zero.
        TypeError: `retry_policy` is not a `temporalio.common.RetryPolicy`.

    Example:
        ```python
        CallPolicy(timeout=timedelta(seconds=30), retry_policy=RetryPolicy(maximum_attempts=5))
        ```
    """

    timeout: timedelta = timedelta(minutes=10)
    """How long one attempt may take."""
    heartbeat_timeout: timedelta = timedelta(seconds=15)
    """If the worker sends no heartbeat for this long, Temporal treats the attempt as failed."""
    retry_policy: RetryPolicy | None = None
    """Temporal's retry policy. None gives a model six attempts with back-off, and a tool one."""

    def __post_init__(self) -> None:
        for name in ("timeout", "heartbeat_timeout"):
            if not isinstance(span := getattr(self, name), timedelta) or span <= timedelta(0):
                raise ValueError(f"{name} must be a timedelta above zero, not {span!r}")
        if not isinstance(self.retry_policy, RetryPolicy | None):
            raise TypeError(
                f"retry_policy must be a temporalio.common.RetryPolicy, not {self.retry_policy!r}"
            )


def with_default_retries(policy: CallPolicy | None, retries: RetryPolicy) -> CallPolicy:
    if not isinstance(policy, CallPolicy | None):
        raise TypeError(f"Expected a CallPolicy, not {policy!r}")
    policy = policy or CallPolicy()
    return replace(policy, retry_policy=policy.retry_policy or retries)
