"""What a server needs of a store, beyond what a program does."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from ..records import ApprovalRequest, Question
from ..runtime.run.keeper import Arguments
from ..runtime.state import codec
from ..runtime.turns.engine import Engine
from .listing import Status, time_of
from .schema import IS_INTERRUPTED, STATUS, digest, escaped, unescaped
from .served_call import MAX_CONTINUATIONS, ServedCall, Terms
from .store import Store
from .stored import Key, Stored, load
from .transcript import PublicMessage, Transcript

_RANDOM_ID = re.compile(r"(af-call-)?[0-9a-f]{32}")


class Summary(NamedTuple):
    id: str
    workflow: str
    status: Status
    updated_at: datetime
    first_message: str


class Standing(NamedTuple):
    workflow: str
    status: Status
    updated_at: datetime


class Waiting(NamedTuple):
    """A request that waits for a person, and its conversation."""

    key: Key
    workflow: str
    request: ApprovalRequest | Question

    @property
    def id(self) -> str:
        return served_id(self.key, self.request)


def served_id(key: Key, request: ApprovalRequest | Question) -> str:
    """The id that callers know. One that a provider chose may repeat, so it is made longer."""
    if _RANDOM_ID.fullmatch(request.id):
        return request.id
    return f"{request.id}~{digest(*key, json.dumps(codec.dump(request), default=str))}"


class ServedStore:
    """Its lists hold only the conversations of `workflows`, and all of those."""

    def __init__(self, store: Store, workflows: Collection[str]) -> None:
        self._database, self._leases = store._database, store._leases
        self._workflows = [escaped(name) for name in workflows]
        self._is_served = f"workflow IN ({', '.join('?' * len(workflows))})"
        self.lease = self._leases.microseconds / 1_000_000

    def call(
        self, key: Key, given: Arguments, terms: Terms, on_stored: Callable[[], None]
    ) -> ServedCall:
        return ServedCall(self._database, self._leases, key, given, terms, on_stored)

    async def load(self, key: Key) -> Stored | None:
        return await load(self._database, key)

    async def messages(self, key: Key, stored: Stored, engine: Engine) -> list[PublicMessage]:
        return (await Transcript.read(self._database, key, stored.result.history, engine)).messages

    async def standing(self, key: Key) -> Standing | None:
        """Where the conversation stands, without reading its result."""
        query = f"SELECT workflow, {STATUS}, updated_at FROM needlr_conversations WHERE key = ?"
        for workflow, status, updated_at in await self._database.read(query, key.digest):
            return Standing(unescaped(workflow), status, time_of(updated_at))
        return None

    async def summaries(self, owner: str, tenant: str) -> list[Summary]:
        """The owner's conversations, with the latest change first."""
        rows = await self._database.read(
            f"SELECT id, workflow, {STATUS}, updated_at, message FROM needlr_conversations "
            "LEFT JOIN needlr_messages ON conversation = key AND position = 0 "
            f"WHERE owner_digest = ? AND tenant_digest = ? AND {self._is_served} "
            "ORDER BY updated_at DESC, key",
            *(digest(owner), digest(tenant), *self._workflows),
        )
        return [
            Summary(
                *(unescaped(conversation_id), unescaped(workflow), status, time_of(updated_at)),
                first_message=json.loads(message)["text"] if message else "",
            )
            for conversation_id, workflow, status, updated_at, message in rows
        ]

    async def waiting(
        self, tenant: str, owner: str | None = None, item_id: str | None = None
    ) -> list[Waiting]:
        """The tenant's requests, with the oldest first."""
        request_id = item_id and item_id.rsplit("~", 1)[0]
        filters = {"tenant_digest": tenant, "owner_digest": owner, "id_digest": request_id}
        digests = {column: digest(text) for column, text in filters.items() if text is not None}
        rows = await self._database.read(
            "SELECT id, owner, tenant, workflow, kind, request FROM needlr_conversations "
            "JOIN needlr_requests ON conversation = key "
            f"WHERE status = 'waiting' AND {' AND '.join(f'{column} = ?' for column in digests)} "
            f"AND {self._is_served} ORDER BY updated_at, key, position",
            *(*digests.values(), *self._workflows),
        )
        found = [Waiting(_key_in(row), unescaped(row[3]), _request(*row[4:])) for row in rows]
        return [item for item in found if item_id is None or item.id == item_id]

    async def interrupted(self) -> list[tuple[Key, str, int]]:
        """Each one's key and workflow, and how often in a row it was continued."""
        rows = await self._database.read(
            "SELECT id, owner, tenant, workflow, continuations FROM needlr_conversations "
            f"WHERE {IS_INTERRUPTED} AND {self._is_served} ORDER BY updated_at",
            *self._workflows,
        )
        return [(_key_in(row), unescaped(row[3]), row[4]) for row in rows]

    async def count_continuation(self, key: Key) -> None:
        """Count one that failed before it could claim the conversation."""
        await self._change_interrupted(key, "continuations = continuations + 1")

    async def stop(self, key: Key) -> bool:
        """Stop the conversation if it has used up its continuations. It can still be retried."""
        change = "status = 'stopped', updated_at = {now}"
        return await self._change_interrupted(key, change, MAX_CONTINUATIONS)

    async def _change_interrupted(self, key: Key, change: str, least_count: int = 0) -> bool:
        statement = (
            f"UPDATE needlr_conversations SET {change} "
            f"WHERE key = ? AND {IS_INTERRUPTED} AND continuations >= ?"
        )
        return await self._database.write(
            lambda connection: connection.change(statement, key.digest, least_count) > 0
        )


def _key_in(row: Sequence[Any]) -> Key:
    return Key(*map(unescaped, row[:3]))


def _request(kind: str, text: str) -> ApprovalRequest | Question:
    data = json.loads(text)
    return codec.load(ApprovalRequest, data) if kind == "approval" else codec.load(Question, data)
