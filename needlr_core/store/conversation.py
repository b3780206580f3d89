"""`Conversation`, the handle of one conversation in a store."""

from collections.abc import AsyncGenerator
from secrets import token_hex

from ..errors import ConflictError
from ..runtime.events import RunEvent
from ..runtime.result import WorkflowResult
from ..runtime.run.keeper import Arguments, Keeper
from .call import Call
from .database import Connection, Database
from .leases import Leases
from .schema import IS_CLAIMED
from .stored import Key, load


class Conversation(Keeper):
    """Pass it to a run function as `conversation=`. `Store.conversation` makes one.

    It holds only the key, so any number of them, in any process, can name the same conversation.
    """

    def __init__(self, database: Database, leases: Leases, key: Key) -> None:
        self._database, self._leases, self._key = database, leases, key

    @property
    def id(self) -> str:
        """The id that the program gave it."""
        return self._key.id

    @property
    def owner(self) -> str:
        """Whose conversation it is."""
        return self._key.owner

    @property
    def tenant(self) -> str:
        """The organisation that it belongs to."""
        return self._key.tenant

    async def result(self) -> WorkflowResult | None:
        """Return the latest result, or None if there is no such conversation.

        It is `FAILED` if the run was interrupted or cancelled, or is still running.
        """
        stored = await load(self._database, self._key)
        return stored.latest_result if stored else None

    async def cancel(self) -> None:
        """End the run for good, in whichever process, and drop what waits for a person.

        The call that runs it raises `ConflictError`. The result keeps what was done, and only a
        new message is accepted. A conversation that has ended stays as it is.
        """
        key = self._key.digest

        def end_run(connection: Connection) -> None:
            if connection.change(
                "UPDATE needlr_conversations SET status = 'stopped', is_cancelled = 1, token = ?, "
                "updated_at = {now} WHERE key = ? AND status <> 'ended' AND is_cancelled = 0",
                *(token_hex(16), key),
            ):
                connection.change("DELETE FROM needlr_requests WHERE conversation = ?", key)

        claims = self._leases.claims_on(key)
        await self._database.write(end_run)
        self._leases.report_loss(claims)

    async def delete(self) -> None:
        """Remove the conversation whole, if it exists.

        Raises:
            ConflictError: It is running.
        """
        key = self._key.digest

        def remove(connection: Connection) -> None:
            removal = f"DELETE FROM needlr_conversations WHERE key = ? AND NOT {IS_CLAIMED}"
            if not connection.change(removal, key) and connection.rows(
                "SELECT 1 FROM needlr_conversations WHERE key = ?", key
            ):
                raise ConflictError(f"The {self._key} is running. Cancel it first.")

        await self._database.write(remove)

    def __repr__(self) -> str:
        return f"Conversation({self.id!r}, owner={self.owner!r}, tenant={self.tenant!r})"

    def _events(self, given: Arguments) -> AsyncGenerator[RunEvent, None]:
        return Call(self._database, self._leases, self._key, given).events()
