"""Keeps the record of tool calls whose turn will never finish.

Such a turn becomes a `Turn` with an `error`, so its calls stay in the result.
"""

from collections.abc import Iterator
from dataclasses import replace

from ...records import Turn
from .cursor import Cursor, Ledger, OpenTurn, Visit
from .messages import tool_calls_of

LOST_RACE = "It lost a race."
LEFT_UNFINISHED = "It was left unfinished."


def closed(blank: Turn, progress: OpenTurn) -> tuple[Turn, ...]:
    """An open turn as finished ones: the nested turns, and last `blank` with the turn's calls."""
    nested = (*progress.nested_turns, *unfinished_within(blank, progress))
    own = replace(_with_calls(blank, progress), usage=progress.usage_beside_nested_turns)
    return *nested, own


def unfinished_within(caller: Turn, progress: OpenTurn) -> Iterator[Turn]:
    """The unfinished turns that made tool calls, at any depth inside the caller's open turn.

    They have no usage, because their tokens count as the caller's.
    """
    for delegation in progress.delegations:
        if not delegation.turns:
            yield from _unfinished(_nested(caller, delegation.target), delegation.open_turn)
    if progress.inner:
        yield from unfinished_in(progress.inner.cursor, caller)


def unfinished_in(cursor: Cursor | Ledger, subworkflow: Turn | None = None) -> Iterator[Turn]:
    """The unfinished turns that made tool calls, in a whole run or in that of a subworkflow.

    A whole conversation's own open turn is left out, because its history keeps those calls.
    """
    if isinstance(cursor, Ledger):
        for visit in cursor.visits:
            if not visit.turns:
                yield from _unfinished(_of_visit(subworkflow, visit), visit.open_turn)
    elif subworkflow:
        yield from _unfinished(_nested(subworkflow, cursor.agent_id), cursor.open_turn)
    else:
        yield from unfinished_within(_nested(None, cursor.agent_id), cursor.open_turn)


def _unfinished(blank: Turn, progress: OpenTurn) -> Iterator[Turn]:
    yield from unfinished_within(blank, progress)
    if (turn := _with_calls(blank, progress)).tool_calls:
        yield turn


def _with_calls(blank: Turn, progress: OpenTurn) -> Turn:
    calls = tool_calls_of(progress.messages, (), progress.denied, progress.edits)
    return replace(
        blank,
        tool_calls=tuple(calls.values()),
        started_at=progress.started_at,
        duration=progress.duration,
    )


def _nested(caller: Turn | None, agent_id: str) -> Turn:
    blank = Turn(agent_id=agent_id, text="", error=LEFT_UNFINISHED)
    if caller is None:
        return blank
    return replace(
        blank,
        parent=caller.agent_id,
        round=caller.round,
        item=caller.item,
        _item_digest=caller._item_digest,
    )


def _of_visit(subworkflow: Turn | None, visit: Visit) -> Turn:
    blank = _nested(subworkflow, visit.node_id)
    if visit.rounds:
        blank = replace(blank, round=visit.rounds[-1])
    if visit.item is not None:
        blank = replace(blank, item=visit.item, _item_digest=visit.item_digest)
    return blank
