"""Invoices and payments in SQLite. Every query is limited to one user's rows."""

import sqlite3
from contextlib import closing
from pathlib import Path

_SCHEMA = """
CREATE TABLE IF NOT EXISTS invoices (number INTEGER PRIMARY KEY, user TEXT NOT NULL, cents INTEGER);
CREATE TABLE IF NOT EXISTS refunds (invoice INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS payouts (invoice INTEGER PRIMARY KEY, cents INTEGER NOT NULL);
INSERT OR IGNORE INTO invoices VALUES (7, 'customer-1', 4900), (8, 'customer-2', 1500);
"""


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(_SCHEMA)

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
