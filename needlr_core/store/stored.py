"""A conversation as the database holds it, and its result as the tree that the journal keeps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..errors import FormatError
from ..records import StopReason
from ..runtime.result import WorkflowResult, load_result, optional_parts
from ..runtime.state import codec
from ..runtime.state.cursor import Cursor, Ledger
from ..runtime.state.unfinished import unfinished_in
from ..runtime.state.waiting import abandoned_messages
from .database import Database
from .journal import Journal, Tree, replay
from .listing import Status
from .schema import STATUS, digest, unescaped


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
    workflow: str

    @property
    def latest_result(self) -> WorkflowResult:
        """The result as people see it. A cancellation does not change the stored one."""
        return _cancelled(self.result) if self.is_cancelled else self.result


async def load(database: Database, key: Key) -> Stored | None:
    # One statement, so that the row and its entries are from the same moment.
    rows = await database.read(
        f"SELECT {STATUS}, is_cancelled, token, saves, position, entry, workflow "
        "FROM needlr_conversations "
        "LEFT JOIN needlr_journal ON conversation = key WHERE key = ? ORDER BY position",
        key.digest,
    )
    if not rows:
        return None
    status, is_cancelled, token, saves, *_, workflow = rows[0]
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
    return Stored(status, bool(is_cancelled), token, saves, result, journal, unescaped(workflow))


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


def _cancelled(result: WorkflowResult) -> WorkflowResult:
    """The result with no way to resume it. The calls of its open turns stay on record."""
    cursor = result._cursor
    abandoned = abandoned_messages(cursor) if isinstance(cursor, Cursor) else ()
    return replace(
        result,
        turns=(*result.turns, *(unfinished_in(cursor) if cursor else ())),
        history=(*result.history, *abandoned),
        stop_reason=StopReason.FAILED,
        stopped_by=None,
        pending=(),
        questions=(),
        _cursor=None,
        _failure="The run was cancelled.",
    )
