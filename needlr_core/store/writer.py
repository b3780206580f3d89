"""The one writer of a conversation. The database refuses any other, by the token in its row."""

import json
from collections.abc import Callable
from secrets import token_hex
from time import monotonic

from ..errors import ConflictError
from ..runtime.result import WorkflowResult
from ..runtime.state import codec
from .database import Connection, Database
from .journal import Entry, Journal
from .listing import Status
from .schema import IS_CLAIMED, digest, escaped
from .stored import Key, Stored, tree_of

_QUIET_SECONDS = 1.0
"""A run moves its `updated_at` at most this often, because each move changes four indexes."""

Rider = Callable[[Status], tuple[Callable[[Connection], None], Callable[[], None]]]
"""Adds to a save. It gives more work for the transaction, and what to do after the commit."""


class Writer:
    """Each save is one transaction. Saves must not overlap.

    The first succeeds only if the conversation is still as it was `seen`, and has no writer. Each
    later one succeeds only while this writer's claim lasts. Any status but "running" ends it.
    """

    def __init__(
        self,
        database: Database,
        key: Key,
        seen: Stored | None,
        workflow: str,
        lease: int,
        rider: Rider | None = None,
    ) -> None:
        self.token = token_hex(16)
        self._database, self._key, self._digest = database, key, key.digest
        self._seen, self._workflow, self._lease = seen, escaped(workflow), lease
        self._journal = seen.journal if seen else Journal()
        self._saves = seen.saves if seen else 0
        self._rider = rider
        self._has_begun = False
        self._quiet_until = 0.0

    async def save(
        self, result: WorkflowResult, status: Status, on_commit: Callable[[], None] | None = None
    ) -> None:
        """Raises `ConflictError`, and saves nothing, if this is not the writer."""
        journal, entry = self._journal.after(tree_of(result))
        requests = _requests_of(result) if status == "waiting" else []
        is_first, self._has_begun = not self._has_begun, True
        self._saves += entry is not None
        self._journal = Journal()  # After an error, nobody knows if the entry was written.
        write_more, after_commit = self._rider(status) if self._rider else (None, None)

        def write(connection: Connection) -> None:
            if is_first:
                self._take_over(connection)
            self._count_save(connection)
            if entry:
                self._append(connection, entry)
            if status != "running" or monotonic() > self._quiet_until:
                self._set_status(connection, status)
            for position, request in enumerate(requests):
                connection.change(
                    "INSERT INTO needlr_requests VALUES (?, ?, ?, ?, ?)",
                    *(self._digest, position, *request),
                )
            if write_more:
                write_more(connection)

        await self._database.write(write, on_commit)
        self._journal = journal
        if after_commit:
            after_commit()

    async def give_up(self) -> None:
        """End the claim without a save, so that the next writer need not wait for the lease."""
        statement = "UPDATE needlr_conversations SET lease_ends_at = 0 WHERE key = ? AND token = ?"
        await self._database.write(
            lambda connection: connection.change(statement, self._digest, self.token)
        )

    def lost_claim(self) -> ConflictError:
        return ConflictError(
            f"This run has lost its claim on the {self._key}, and saves nothing more. "
            "The conversation was cancelled, or the lease ran out."
        )

    def _take_over(self, connection: Connection) -> None:
        seen, key = self._seen, self._key
        claim = self.token, self._lease, self._workflow, self._digest
        if seen is None:
            is_taken = connection.change(
                "INSERT INTO needlr_conversations (token, lease_ends_at, workflow, key, status, "
                "owner_digest, tenant_digest, id, owner, tenant) "
                "VALUES (?, {now} + ?, ?, ?, 'running', ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                *(*claim, digest(key.owner), digest(key.tenant), *map(escaped, key)),
            )
        else:
            is_taken = connection.change(
                "UPDATE needlr_conversations SET token = ?, lease_ends_at = {now} + ?, "
                "workflow = ?, status = 'running', is_cancelled = 0 "
                f"WHERE key = ? AND token = ? AND saves = ? AND NOT {IS_CLAIMED}",
                *(*claim, seen.token, seen.saves),
            )
            connection.change("DELETE FROM needlr_requests WHERE conversation = ?", self._digest)
        if not is_taken:
            raise ConflictError(f"Another call has just changed the {key}. Nothing has run.")

    def _count_save(self, connection: Connection) -> None:
        if not connection.change(
            "UPDATE needlr_conversations SET saves = ?, lease_ends_at = {now} + ? "
            f"WHERE key = ? AND token = ? AND {IS_CLAIMED}",
            *(self._saves, self._lease, self._digest, self.token),
        ):
            raise self.lost_claim()

    def _set_status(self, connection: Connection, status: Status) -> None:
        """An interrupted conversation is stored as a running one whose lease has ended."""
        self._quiet_until = monotonic() + _QUIET_SECONDS
        lease_end = "{now} + ?" if status == "running" else "?"
        connection.change(
            "UPDATE needlr_conversations SET status = ?, updated_at = {now}, "
            f"lease_ends_at = {lease_end} WHERE key = ?",
            "running" if status == "interrupted" else status,
            *(self._lease if status == "running" else 0, self._digest),
        )

    def _append(self, connection: Connection, entry: Entry) -> None:
        if entry.is_first:
            connection.change("DELETE FROM needlr_journal WHERE conversation = ?", self._digest)
        connection.change(
            "INSERT INTO needlr_journal VALUES (?, ?, ?)", self._digest, self._saves, entry.text
        )


def _requests_of(result: WorkflowResult) -> list[tuple[str, str, str]]:
    return [
        (digest(request.id), kind, json.dumps(codec.dump(request), default=str))
        for kind, requests in (("approval", result.pending), ("question", result.questions))
        for request in requests
    ]
