"""Conversations and payments in SQLite. Every query but `owner` is limited to one user's rows."""

import sqlite3
import time
import uuid
from contextlib import closing
from pathlib import Path

from needlr_core import WorkflowResult

_SCHEMA = """
CREATE TABLE IF NOT EXISTS conversations (
    id TEXT PRIMARY KEY, user TEXT NOT NULL, result TEXT, busy_until REAL NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS invoices (number INTEGER PRIMARY KEY, user TEXT NOT NULL, cents INTEGER);
CREATE TABLE IF NOT EXISTS refunds (invoice INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS payouts (invoice INTEGER PRIMARY KEY, cents INTEGER NOT NULL);
INSERT OR IGNORE INTO invoices VALUES (7, 'customer-1', 4900), (8, 'customer-2', 1500);
"""


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(_SCHEMA)

    def create_conversation(self, user: str) -> str:
        conversation = uuid.uuid4().hex
        self._run("INSERT INTO conversations (id, user) VALUES (?, ?)", conversation, user)
        return conversation

    def owner(self, conversation: str) -> str | None:
        rows = self._run("SELECT user FROM conversations WHERE id = ?", conversation)
        return str(rows[0][0]) if rows else None

    def load(self, conversation: str, user: str) -> WorkflowResult | None:
        """Return the latest result, if there is one."""
        query = "SELECT result FROM conversations WHERE id = ? AND user = ?"
        rows = self._run(query, conversation, user)
        return WorkflowResult.from_json(str(rows[0][0])) if rows and rows[0][0] else None

    def lock(self, conversation: str, user: str, seconds: float) -> bool:
        """Lock the conversation for one run. Returns False if it is already locked.

        The lock ends after `seconds`, so a server that crashes does not keep it forever.
        """
        now = time.time()
        query = (
            "UPDATE conversations SET busy_until = ? "
            "WHERE id = ? AND user = ? AND busy_until < ? RETURNING id"
        )
        return bool(self._run(query, now + seconds, conversation, user, now))

    def release(self, conversation: str, user: str, result: WorkflowResult | None) -> None:
        query = (
            "UPDATE conversations SET busy_until = 0, result = coalesce(?, result) "
            "WHERE id = ? AND user = ?"
        )
        self._run(query, result and result.to_json(), conversation, user)

    def invoice_cents(self, number: int, user: str) -> object | None:
        rows = self._run("SELECT cents FROM invoices WHERE number = ? AND user = ?", number, user)
        return rows[0][0] if rows else None

    def refund(self, number: int, user: str) -> bool:
        """Record a refund. Returns False if the invoice is unknown, or was paid back before.

        The database decides this, so an invoice is refunded once even if a crash repeats the call.
        """
        query = (
            "INSERT OR IGNORE INTO refunds "
            "SELECT number FROM invoices WHERE number = ? AND user = ? "
            "AND number NOT IN (SELECT invoice FROM payouts) RETURNING invoice"
        )
        return bool(self._run(query, number, user))

    def pay_claim(self, invoice: int, cents: int, user: str) -> bool:
        """Record a payout of at most the invoice, unless that was paid back before."""
        query = (
            "INSERT OR IGNORE INTO payouts SELECT number, ? FROM invoices "
            "WHERE number = ? AND user = ? AND cents >= ? "
            "AND number NOT IN (SELECT invoice FROM refunds) RETURNING invoice"
        )
        return bool(self._run(query, cents, invoice, user, cents))

    def _run(self, query: str, *parameters: object) -> list[tuple[object, ...]]:
        with closing(sqlite3.connect(self._path)) as connection, connection:
            return connection.execute(query, parameters).fetchall()
