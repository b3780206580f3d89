"""A conversation as the routes of its owner need it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..records import ApprovalRequest, Question, StopReason
from ..runtime.result import WorkflowResult
from ..store.listing import Status
from ..store.served_store import served_id
from ..store.stored import Key
from ..store.transcript import PublicMessage
from .callers import Rights


@dataclass(frozen=True, kw_only=True)
class View:
    """The owner may be sent all of it but `result`."""

    id: str
    workflow: str
    """The app's name for it."""
    status: Status
    is_cancelled: bool
    messages: tuple[PublicMessage, ...]
    waiting: Mapping[str, ApprovalRequest | Question]
    """Only what waits for the owner, by the ids that the inbox has."""
    result: WorkflowResult

    @property
    def stop_reason(self) -> StopReason | None:
        """None until the run has stopped."""
        return None if is_under_way(self.status) else self.result.stop_reason

    @property
    def has_ended(self) -> bool:
        """Whether the run has really ended, and was not paused or cut short."""
        return self.status == "ended" and self.result._has_ended

    @property
    def can_retry(self) -> bool:
        """Whether a retry would get further. Of the limits, only the time begins anew."""
        if self.status != "stopped" or self.is_cancelled:
            return False
        limit = self.result.stopped_by if self.stop_reason is StopReason.LIMIT else None
        return limit is None or limit.condition.startswith("Limits(seconds=")


def is_under_way(status: Status) -> bool:
    """An interrupted conversation is too, because a server will soon go on with it."""
    return status in ("running", "interrupted")


def view_of(
    key: Key,
    workflow: str,
    status: Status,
    result: WorkflowResult,
    messages: Iterable[PublicMessage],
    rights: Rights,
    *,
    is_cancelled: bool = False,
) -> View:
    requests: tuple[ApprovalRequest | Question, ...] = (*result.pending, *result.questions)
    for_owner = filter(rights.is_for_owner, requests if status == "waiting" else ())
    return View(
        id=key.id,
        workflow=workflow,
        status=status,
        is_cancelled=is_cancelled,
        messages=tuple(messages),
        waiting={served_id(key, request): request for request in for_owner},
        result=result,
    )
