"""The driver for PostgreSQL. The errors of `psycopg` may quote a URL, so none is passed on."""

import re
from contextlib import AbstractContextManager, suppress
from typing import Any

from pydantic import SecretStr

from .database import StoreError

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
except ImportError as error:
    raise ImportError(
        "A PostgreSQL store needs psycopg: pip install 'needlr-agents[postgres]'"
    ) from error

_NOW = "(extract(epoch FROM statement_timestamp()) * 1000000)::bigint"
_TIMEOUTS = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
"""Unless the URL has its own. Without them, a server that is gone would hang a run."""


class Postgres:
    errors: tuple[type[Exception], ...] = (psycopg.Error,)
    # Not `to_regclass`, whose cache may miss a table that was made while we waited for the lock.
    find_schema = (
        "SELECT 1 FROM pg_tables WHERE tablename = 'needlr_schema' "
        "AND schemaname = ANY (current_schemas(false))"
    )
    lock_schema: str | None = "SELECT pg_advisory_xact_lock(hashtext('needlr_schema'))"

    def __init__(self, url: SecretStr, lease: float) -> None:
        self._url, self._lease = url, lease
        if (name := _name_of(url)) is None:
            raise ValueError(
                "The store's URL is not valid. Use postgresql://user:password@host:port/db, "
                "and percent-encode characters such as @, / and % in its parts."
            )
        self.name = name

    def connect(self) -> psycopg.Connection[Any]:
        try:
            connection = psycopg.connect(_with_timeouts(self._url), autocommit=True)
        except (psycopg.Error, UnicodeError) as error:
            problem = str(error)
        else:
            connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            # A writer that freezes in a transaction must not keep its row locked.
            milliseconds = round(min(max(self._lease, 1), 3600) * 1000)
            connection.execute(f"SET idle_in_transaction_session_timeout = {milliseconds}")
            return connection
        raise StoreError(f"Cannot connect to the store {self.name}: {problem}")

    def is_alive(self, connection: psycopg.Connection[Any]) -> bool:
        with suppress(psycopg.Error):
            connection.execute("")
        return not connection.closed

    def transaction(self, connection: psycopg.Connection[Any]) -> AbstractContextManager[object]:
        return connection.transaction()

    def translate(self, statement: str) -> str:
        return statement.replace("?", "%s").replace("{now}", _NOW)

    def is_damage(self, error: Exception) -> bool:
        return isinstance(error, psycopg.errors.DataCorrupted | psycopg.errors.IndexCorrupted)


def _with_timeouts(url: SecretStr) -> str:
    settings: dict[str, Any] = {**_TIMEOUTS, **conninfo_to_dict(url.get_secret_value())}
    return make_conninfo(**settings)


def _name_of(url: SecretStr) -> str | None:
    """The URL's server and database. None if part of a password might be taken for those."""
    text = url.get_secret_value()
    login = text.partition("://")[2].rpartition("@")[0]
    with suppress(psycopg.Error, UnicodeError):
        parts = conninfo_to_dict(text)
        host, port, database = (str(parts.get(key, "")) for key in ("host", "port", "dbname"))
        is_misread = re.search(r"[@/]|[?&]password=", login) or "password=" in host + database
        if not is_misread and re.fullmatch(r"[\d,]*", port):
            return f"postgresql://{host}{port and ':'}{port}/{database}"
    return None
