"""A conversation as the database holds it, and its result as the tree that the journal keeps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..errors import FormatError
from ..runtime.result import WorkflowResult, load_result, optional_parts
from ..runtime.state import codec
from ..runtime.state.cursor import Cursor, Ledger
from .database import Database
from .journal import Journal, Tree, replay
from .listing import Status
from .schema import STATUS, digest


class Key(NamedTuple):
    id: str
    owner: str
    tenant: str

    @property
    def digest(self) -> str:
        return digest(*self)

    def __str__(self) -> str:
        return f"conversation {self.id[:100]!r}"


class Stored(NamedTuple):
    """One reading of a conversation. It has not changed while `token` and `saves` are the same."""

    status: Status
    is_cancelled: bool
    token: str
    saves: int
    result: WorkflowResult
    journal: Journal


async def load(database: Database, key: Key) -> Stored | None:
    # One statement, so that the row and its entries are from the same moment.
    rows = await database.read(
        f"SELECT {STATUS}, is_cancelled, token, saves, position, entry FROM needlr_conversations "
        "LEFT JOIN needlr_journal ON conversation = key WHERE key = ? ORDER BY position",
        key.digest,
    )
    if not rows:
        return None
    status, is_cancelled, token, saves, *_ = rows[0]
    try:
        if [row[4] for row in rows] != list(range(saves - len(rows) + 1, saves + 1)):
            raise ValueError("a save is missing")
        result, journal = _read([row[5] for row in rows])
    except FormatError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise FormatError(
            f"The {key} in the store {database.driver.name} is damaged: {error}"
        ) from error
    return Stored(status, bool(is_cancelled), token, saves, result, journal)


def tree_of(result: WorkflowResult) -> Tree:
    """What `to_json` holds, with each value left as the object that it is."""
    cursor = result._cursor
    return {
        "format": codec.FORMAT,
        "stop_reason": result.stop_reason,
        "stopped_by": result.stopped_by,
        "failure": result._failure,
        "usage": result.usage,
        "pending": result.pending,
        "questions": result.questions,
        "history": result.history,
        "turns": () if isinstance(cursor, Ledger) else result.turns,  # A ledger has its turns.
        "cursor": cursor.stored_parts() if isinstance(cursor, Cursor) else cursor,
        **optional_parts(result, codec.is_stored),
    }


def _read(entries: Sequence[str]) -> tuple[WorkflowResult, Journal]:
    data, size, stored_size = replay(entries)
    if data["cursor"] and "graph" in data["cursor"]:
        data["turns"] = _turns_in(codec.load(Ledger, data["cursor"]))
    result = load_result(data)
    if data["format"] != codec.FORMAT:  # Edits fit only a tree of their own format.
        return result, Journal()
    return result, Journal(tree_of(result), size, stored_size)


def _turns_in(ledger: Ledger) -> list[Any]:
    return [turn for visit in ledger.visits for turn in visit.finished_turns]
