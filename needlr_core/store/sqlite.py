"""The driver for a SQLite file."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic, sleep, time_ns

from .database import StoreError

_BUSY_SECONDS = 60
"""How long to wait for another process that is writing."""

_opening = threading.Lock()
"""Closing a file drops all of this process's locks on it, so none is opened while one is made."""


class Sqlite:
    errors: tuple[type[Exception], ...] = (sqlite3.Error,)
    find_schema = "SELECT 1 FROM sqlite_master WHERE name = 'needlr_schema'"
    lock_schema: str | None = None

    def __init__(self, path: str) -> None:
        self.name = os.path.realpath(path)
        # SQLite's own wait is a poll, in which a busy thread could starve the renewal of leases.
        self._writing = threading.Lock()

    def connect(self) -> sqlite3.Connection:
        with _opening:
            try:
                with suppress(FileExistsError):
                    Path(self.name).touch(0o600, exist_ok=False)
            except OSError as error:
                raise StoreError(f"Cannot make the store {self.name}: {error.strerror}") from None
            connection = sqlite3.connect(
                self.name, _BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            # SQLite's own clock has only milliseconds, which is too coarse to order changes.
            connection.create_function("now", 0, lambda: time_ns() // 1000)
            _use_write_ahead_log(connection)
            for setting in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
                connection.execute(f"PRAGMA {setting}")
        except BaseException:
            connection.close()
            raise
        return connection

    def is_alive(self, connection: sqlite3.Connection) -> bool:
        return True

    @contextmanager
    def transaction(self, connection: sqlite3.Connection) -> Iterator[None]:
        with self._writing, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    def translate(self, statement: str) -> str:
        return statement.replace("{now}", "(SELECT now())")

    def is_damage(self, error: Exception) -> bool:
        return _code_of(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """When several processes switch a new file at once, SQLite refuses some without waiting."""
    deadline = monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if _code_of(error) != sqlite3.SQLITE_BUSY or monotonic() > deadline:
                raise
            sleep(0.01)


def _code_of(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
