"""`Store`, a database of conversations."""

import asyncio
import os
import re
from datetime import timedelta
from typing import Self

from pydantic import SecretStr

from .conversation import Conversation
from .database import Connection, Database, Driver
from .leases import Leases
from .listing import MICROSECOND, ConversationInfo, Status, list_page
from .sqlite import Sqlite
from .stored import Key

_MAX_LEASE = 86_400
_PRUNE_BATCH = 500
"""So many are deleted in one transaction. A longer one would hold up the runs."""


class Store:
    """Keeps conversations, so that a run survives its process and is continued only once.

    It connects at its first use, and creates or migrates its tables. `async with` connects at
    once, and closes it at the end. Any call raises `StoreError` if the database does not work, and
    `FormatError` if it is damaged or a newer release has written it.

    Args:
        url: The path of a SQLite file, or a `postgresql://` URL, which needs the extra `postgres`.
            A new file can be read only by its owner.
        lease: The seconds after which a process that died or froze loses its conversations.

    Example:
        ```python
        async with Store("desk.db") as store:
            ticket = store.conversation("ticket-17", owner="u-17")
            result = await run_workflow(workflow, "Refund me.", conversation=ticket)
        ```
    """

    def __init__(self, url: str | os.PathLike[str], *, lease: float = 30.0) -> None:
        secret = SecretStr(os.fsdecode(url))
        del url  # Some tracebacks show each frame's variables.
        if isinstance(lease, bool) or not isinstance(lease, int | float):
            raise TypeError(f"lease must be a number of seconds, not {lease!r}")
        if not 0 < lease <= _MAX_LEASE:
            raise ValueError(f"lease must be above 0 and at most {_MAX_LEASE} seconds, not {lease}")
        driver = _driver_for(secret, lease)
        self._database, self._leases = Database(driver), Leases(driver, lease)

    async def __aenter__(self) -> Self:
        await self._database.read("SELECT 1")
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connections. A later call connects again."""
        await asyncio.to_thread(self._leases.close)
        await asyncio.to_thread(self._database.close)

    def conversation(self, id: str, *, owner: str = "", tenant: str = "") -> Conversation:
        """Return the handle of a conversation, which is stored at its first message.

        Args:
            id: Any text. With `owner` and `tenant`, it is the key.
            owner: Whose conversation it is, such as the id of a user.
            tenant: The organisation that it belongs to.
        """
        _require_text(id=id, owner=owner, tenant=tenant)
        return Conversation(self._database, self._leases, Key(id, owner, tenant))

    async def conversations(
        self,
        *,
        status: Status | None = None,
        owner: str | None = None,
        tenant: str | None = None,
        limit: int = 100,
        after: ConversationInfo | None = None,
    ) -> list[ConversationInfo]:
        """Return one page of conversations, with the oldest change first.

        Args:
            status: Only those with this status.
            owner: Only those of this owner.
            tenant: Only those of this tenant.
            limit: The size of the page.
            after: The last conversation of the page before.
        """
        _require_text(owner="" if owner is None else owner, tenant="" if tenant is None else tenant)
        if type(limit) is not int or limit < 1:
            raise ValueError(f"limit must be a whole number of at least 1, not {limit!r}")
        if not isinstance(after, ConversationInfo | None):
            raise TypeError(f"after must be a ConversationInfo, not {type(after).__name__}")
        return await list_page(self._database, status, owner, tenant, limit, after)

    async def prune(self, older_than: timedelta) -> int:
        """Delete the conversations that have ended, and return their number.

        Args:
            older_than: Only those that have not changed for this long.
        """
        if not isinstance(older_than, timedelta):
            raise TypeError(f"older_than must be a timedelta, not {older_than!r}")
        if older_than < timedelta(0):
            raise ValueError(f"older_than must not be negative, but is {older_than}")
        age = min(older_than // MICROSECOND, 2**62)
        is_old = "status = 'ended' AND updated_at <= {now} - ?"

        def delete_some(connection: Connection) -> int:
            # The outer test spares one that gets a new message while this statement runs.
            return connection.change(
                f"DELETE FROM needlr_conversations WHERE {is_old} AND key IN "
                f"(SELECT key FROM needlr_conversations WHERE {is_old} LIMIT {_PRUNE_BATCH})",
                *(age, age),
            )

        total = 0
        while count := await self._database.write(delete_some):
            total += count
        return total

    def __repr__(self) -> str:
        return f"Store({self._database.driver.name!r})"


def _driver_for(url: SecretStr, lease: float) -> Driver:
    if url.get_secret_value().startswith(("postgresql://", "postgres://")):
        from .postgres import Postgres

        return Postgres(url, lease)
    # As a file's name, a mistyped URL would show its password, and lose the data.
    if re.search(r"://|^\w\w+:|password\s*=|^(:memory:|\s*)$|\0", url.get_secret_value()):
        raise ValueError(
            "A store's URL must be the path of a SQLite file, such as 'desk.db', "
            "or begin with 'postgresql://'."
        )
    return Sqlite(url.get_secret_value())


def _require_text(**given: object) -> None:
    for name, value in given.items():
        if not isinstance(value, str):
            raise TypeError(f"{name} must be a str, not {type(value).__name__}")
