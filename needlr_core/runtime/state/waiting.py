"""Finds what an unfinished run waits for, at any depth, and brings it the answers."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import TypeVar, cast

from agent_framework import Content, Message

from ...records import ApprovalRequest, Question
from .cursor import Cursor, Ledger, OpenTurn, Work
from .messages import INTERRUPTED, arguments_of, calls_and_results, split_off_unanswered_reply

_NOT_APPROVED = "Error: the call was not approved, so it was not made."
_NOT_MADE = "Error: the run was interrupted before this call, so it was not made."

CursorT = TypeVar("CursorT", bound=Cursor | Ledger)
WorkT = TypeVar("WorkT", bound=Work)
Change = Callable[[str, OpenTurn], OpenTurn]


def all_open_turns(cursor: Cursor | Ledger | None) -> Iterator[tuple[str, OpenTurn]]:
    """Each unfinished turn, with its participant's id."""
    for agent_id, turn in cursor.open_turns() if cursor else ():
        yield from _with_nested(agent_id, turn)


def _with_nested(agent_id: str, turn: OpenTurn) -> Iterator[tuple[str, OpenTurn]]:
    for delegation in turn.delegations:
        yield from _with_nested(delegation.target, delegation.open_turn)
    yield from all_open_turns(turn.inner.cursor if turn.inner else None)
    yield agent_id, turn


def asks_to_repeat(turn: OpenTurn) -> bool:
    """Whether a function waits for approval to run again, in this turn or nested in it."""
    return any(inner.is_in_doubt and inner.undecided for _, inner in _with_nested("", turn))


def pending_of(cursor: Cursor | Ledger | None) -> tuple[ApprovalRequest, ...]:
    return tuple(
        ApprovalRequest(
            id=request.id or "",
            agent_id=agent_id,
            tool_name=call.name or "",
            arguments=arguments_of(call),
            schema=None if call.hosted else deepcopy(turn.parameters.get(call.name or "")),
        )
        for agent_id, turn in all_open_turns(cursor)
        for request in turn.undecided
        if (call := request.function_call) is not None
    )


def questions_of(cursor: Cursor | Ledger | None) -> tuple[Question, ...]:
    turns = (turn for _, turn in all_open_turns(cursor))
    return tuple(turn.question for turn in turns if turn.question and turn.answer is None)


def changed(cursor: CursorT, change: Change) -> CursorT:
    """The cursor with `change` applied to each of its open turns."""
    given: Cursor | Ledger = cursor
    if isinstance(given, Cursor):
        given = replace(given, open_turn=_changed(given.agent_id, given.open_turn, change))
    else:
        visits = (_changed_work(visit.node_id, visit, change) for visit in given.visits)
        given = replace(given, visits=tuple(visits))
    return cast(CursorT, given)


def _changed_work(agent_id: str, work: WorkT, change: Change) -> WorkT:
    return (
        work if work.turns else replace(work, open_turn=_changed(agent_id, work.open_turn, change))
    )


def _changed(agent_id: str, turn: OpenTurn, change: Change) -> OpenTurn:
    inner = turn.inner and replace(turn.inner, cursor=changed(turn.inner.cursor, change))
    delegations = tuple(
        _changed_work(delegation.target, delegation, change) for delegation in turn.delegations
    )
    return change(agent_id, replace(turn, delegations=delegations, inner=inner))


def abandoned_messages(cursor: Cursor) -> list[Message]:
    """The open turn as a later run must see it: with the tools that ran, and none waiting."""
    turn = cursor.open_turn
    before, reply, results = split_off_unanswered_reply(turn.messages)
    if not reply:
        return before
    delegated = {delegation.call_id for delegation in turn.delegations}

    def result_of(call: Content) -> Content:
        text = _NOT_APPROVED if turn.requests else _NOT_MADE
        text = INTERRUPTED if call.id in delegated else turn.refusals.get(call.id or "", text)
        return Content.from_function_result(call.call_id or "", result=text)

    contents = [
        result or result_of(call)
        for call, result in calls_and_results([*reply, Message("tool", results)])
        if not call.informational_only
    ]
    return [*before, *reply, Message("tool", contents, author_name=cursor.agent_id)]
