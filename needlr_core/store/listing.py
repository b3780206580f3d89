"""Lists conversations without reading their results."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any, Literal, get_args

from ..errors import FormatError
from ..records import ApprovalRequest, Question
from ..runtime.state import codec
from .database import Database
from .schema import IS_CLAIMED, IS_INTERRUPTED, STATUS, digest, unescaped

Status = Literal["running", "waiting", "interrupted", "stopped", "ended"]
"""Where a conversation stands. `ConversationInfo.status` explains each."""

MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HAS_STATUS = {
    "running": IS_CLAIMED,
    "interrupted": IS_INTERRUPTED,
    "waiting": "status = 'waiting'",
    "stopped": "status = 'stopped'",
    "ended": "status = 'ended'",
}


@dataclass(frozen=True, kw_only=True)
class ConversationInfo:
    """One conversation in a list. Its `id`, `owner` and `tenant` together are its key."""

    id: str
    """The id that the program gave it."""
    owner: str
    """Whose conversation it is."""
    tenant: str
    """The organisation that it belongs to."""
    workflow: str
    """The `name` of the workflow that last ran on it."""
    status: Status
    """Where it stands.

    - "running": a process has claimed it.
    - "waiting": a person must decide or answer.
    - "interrupted": its process died, or its task or stream was closed.
    - "stopped": it failed or reached a limit, or `cancel()` ended it.
    - "ended": its run is over.
    """
    updated_at: datetime
    """When it was last saved, on the database's clock."""
    pending: tuple[ApprovalRequest, ...] = ()
    """The tool calls that wait for a decision."""
    questions: tuple[Question, ...] = ()
    """The turns of people that wait for an answer."""


async def list_page(
    database: Database,
    status: Status | None,
    owner: str | None,
    tenant: str | None,
    limit: int,
    after: ConversationInfo | None,
) -> list[ConversationInfo]:
    tests: list[str] = []
    values: list[object] = []
    if status is not None:
        if status not in get_args(Status):
            raise ValueError(f"status must be one of {list(get_args(Status))}, not {status!r}")
        tests.append(_HAS_STATUS[status])
    for column, text in (("owner_digest", owner), ("tenant_digest", tenant)):
        if text is not None:
            tests.append(f"{column} = ?")
            values.append(digest(text))
    if after is not None:
        tests.append("(updated_at, key) > (?, ?)")
        values.append((after.updated_at - _EPOCH) // MICROSECOND)
        values.append(digest(after.id, after.owner, after.tenant))
    rows = await database.read(
        f"SELECT key, page.id, owner, tenant, workflow, {STATUS}, updated_at, kind, request FROM ("
        f"  SELECT * FROM needlr_conversations WHERE {' AND '.join(tests) or 'TRUE'}"
        "   ORDER BY updated_at, key LIMIT ?"
        ") AS page LEFT JOIN needlr_requests ON conversation = key "
        "ORDER BY updated_at, key, position",
        *values,
        min(limit, 2**62),
    )
    try:
        return [_info(list(group)) for _, group in groupby(rows, lambda row: row[0])]
    except (TypeError, ValueError) as error:
        raise FormatError(f"The store {database.driver.name} is damaged: {error}") from error


def time_of(microseconds: int) -> datetime:
    return _EPOCH + microseconds * MICROSECOND


def _info(rows: list[Any]) -> ConversationInfo:
    """From the rows of one conversation, of which there is one for each request."""
    _, conversation_id, owner, tenant, workflow, status, updated_at, *_ = rows[0]
    requests = [(kind, json.loads(request)) for *_, kind, request in rows if kind]
    return ConversationInfo(
        id=unescaped(conversation_id),
        owner=unescaped(owner),
        tenant=unescaped(tenant),
        workflow=unescaped(workflow),
        status=status,
        updated_at=time_of(updated_at),
        pending=tuple(
            codec.load(ApprovalRequest, data) for kind, data in requests if kind == "approval"
        ),
        questions=tuple(
            codec.load(Question, data) for kind, data in requests if kind == "question"
        ),
    )
