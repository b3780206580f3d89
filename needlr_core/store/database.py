"""Runs SQL on either database, off the event loop.

A statement has `?` for each value, and `{now}` for the database's clock.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple, Protocol, TypeVar

from ..errors import FormatError, NeedlrError
from .schema import MIGRATIONS, VERSION

T = TypeVar("T")

_THREADS = 4


class StoreError(NeedlrError):
    """The database could not be reached, read or written. The message says why.

    A run that raises it has stopped. It can go on from its last save once the database works.
    """


class Driver(Protocol):
    """What differs between the databases."""

    name: str
    """Says which database it is, with no password."""
    errors: tuple[type[Exception], ...]
    find_schema: str
    """A query that gives a row if the tables exist."""
    lock_schema: str | None
    """A statement that keeps other processes from making the tables, if a transaction does not."""

    def connect(self) -> Any:
        """A connection that commits each statement outside a `transaction`."""

    def is_alive(self, connection: Any) -> bool:
        """False if the server has dropped an idle connection."""

    def transaction(self, connection: Any) -> AbstractContextManager[object]: ...

    def translate(self, statement: str) -> str: ...

    def is_damage(self, error: Exception) -> bool: ...


class Connection(NamedTuple):
    driver: Driver
    raw: Any

    def rows(self, statement: str, *values: object) -> Sequence[Any]:
        found: Sequence[Any] = self.raw.execute(self.driver.translate(statement), values).fetchall()
        return found

    def change(self, statement: str, *values: object) -> int:
        """Run a statement, and return how many rows it changed."""
        count: int = self.raw.execute(self.driver.translate(statement), values).rowcount
        return count


class Database:
    """A few connections, which are made when they are needed. Any thread or loop may use it."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._idle: list[Connection] = []
        self._threads = ThreadPoolExecutor(_THREADS, "needlr-store")

    async def read(self, query: str, *values: object) -> Sequence[Any]:
        def fetch() -> Sequence[Any]:
            with self._connection() as connection:
                return connection.rows(query, *values)

        return await asyncio.get_running_loop().run_in_executor(self._threads, fetch)

    async def write(
        self, work: Callable[[Connection], T], on_commit: Callable[[], None] | None = None
    ) -> T:
        """Do the work in one transaction. A cancellation waits for it, to keep writes in order.

        `on_commit` runs in the database's thread, so a blocked event loop does not delay it.
        """

        def commit() -> T:
            outcome = self.transact(work)
            if on_commit:
                on_commit()
            return outcome

        done = asyncio.get_running_loop().run_in_executor(self._threads, commit)
        try:
            return await asyncio.shield(done)
        except asyncio.CancelledError:
            while not done.done():
                with suppress(asyncio.CancelledError, Exception):
                    await asyncio.shield(done)
            raise

    def transact(self, work: Callable[[Connection], T]) -> T:
        """Do the work in one transaction, in this thread."""
        with self._connection() as connection, self.driver.transaction(connection.raw):
            return work(connection)

    def close(self) -> None:
        """Wait for the work under way, and disconnect. Later work connects again."""
        threads, self._threads = self._threads, ThreadPoolExecutor(_THREADS, "needlr-store")
        threads.shutdown()
        with suppress(IndexError):
            while True:
                self._idle.pop().raw.close()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            connection = self._take_idle() or self._connect()
            try:
                yield connection
            except self.driver.errors:
                connection.raw.close()
                raise
            except BaseException:
                self._idle.append(connection)
                raise
            self._idle.append(connection)
        except self.driver.errors as error:
            if self.driver.is_damage(error):
                raise FormatError(f"The store {self.driver.name} is damaged: {error}") from None
            raise StoreError(f"The store {self.driver.name} failed: {error}") from None

    def _take_idle(self) -> Connection | None:
        with suppress(IndexError):
            while not self.driver.is_alive((connection := self._idle.pop()).raw):
                connection.raw.close()
            return connection
        return None

    def _connect(self) -> Connection:
        connection = Connection(self.driver, self.driver.connect())
        try:
            if self._version(connection) < VERSION:
                self._migrate(connection)
        except BaseException:
            connection.raw.close()
            raise
        return connection

    def _version(self, connection: Connection) -> int:
        if not connection.rows(self.driver.find_schema):
            return 0
        match connection.rows("SELECT version FROM needlr_schema"):
            case [(int(version),)] if version > VERSION:
                raise FormatError(
                    f"The store {self.driver.name} has schema version {version}, and this release "
                    f"reads up to {VERSION}. Upgrade needlr-agents."
                )
            case [(int(version),)] if version > 0:
                return version
        raise FormatError(f"The store {self.driver.name} is damaged: it has no schema version.")

    def _migrate(self, connection: Connection) -> None:
        with self.driver.transaction(connection.raw):
            if self.driver.lock_schema:
                connection.rows(self.driver.lock_schema)
            for statements in MIGRATIONS[self._version(connection) :]:
                for statement in statements:
                    connection.change(statement)
            connection.change("UPDATE needlr_schema SET version = ?", VERSION)
