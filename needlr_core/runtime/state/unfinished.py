"""Keeps the tool calls of work that will never finish, so that they are not lost or repeated.

Such a turn becomes a `Turn` with an `error`, so its calls stay in the result. Its agent is later
reminded of them, in messages of the history that only that agent is shown.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple, Self

from agent_framework import Content, Message

from ...records import Turn
from .cursor import Cursor, Ledger, OpenTurn, Visit
from .messages import tool_calls_of
from .transcript import as_private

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
    turn = _with_calls(blank, progress)
    # If a subworkflow starts again, its turns tell which functions must ask first.
    if turn.tool_calls or (turn.parent and progress.is_in_doubt):
        yield turn


def _with_calls(blank: Turn, progress: OpenTurn) -> Turn:
    calls = tool_calls_of(
        progress.messages, (), progress.denied, progress.edits, progress.call_times
    )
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


_REMINDER = "needlr_reminder"
"""The property of a reminder's messages. In a map it holds the digest of the item, or else ""."""
_INTRODUCTION = "Some earlier work did not finish. You made these tool calls in it."


class Reminders(NamedTuple):
    """The reminders of a run, by the agent's id and the digest of its item."""

    messages: dict[tuple[str, str], list[Message]]

    @classmethod
    def among(cls, messages: Iterable[Message]) -> Self:
        found: dict[tuple[str, str], list[Message]] = {}
        for message in messages:
            if (digest := message.additional_properties.get(_REMINDER)) is not None:
                found.setdefault((message.author_name or "", digest), []).append(message)
        return cls(found)

    def with_calls_of(self, turns: Iterable[Turn]) -> "Reminders":
        """With reminders of these turns too, which last only for this run."""
        count = sum(map(len, self.messages.values()))
        added = Reminders.among(_reminders_of(turns, f"run {count}"))
        joined = {key: self.messages.get(key, []) + new for key, new in added.messages.items()}
        return Reminders(self.messages | joined) if joined else self

    def added_to(self, view: list[Message], agent_id: str, item_digest: str) -> list[Message]:
        """Put before the view those of the agent's reminders that it does not show yet."""
        if not (reminders := self.messages.get((agent_id, item_digest))):
            return view
        shown = set(map(id, view))
        return [*(message for message in reminders if id(message) not in shown), *view]


def reminders_after(
    turns: Sequence[Turn], cursor: Cursor | Ledger | None, position: int
) -> list[Message]:
    """The reminders that a run leaves for the next one, at this position of the history.

    An unfinished graph has left no answer, so there even the calls of finished nodes count.
    """
    left = list(turns) if isinstance(cursor, Ledger) else _in_unfinished_work(turns)
    return _reminders_of([*left, *(unfinished_in(cursor) if cursor else ())], f"history {position}")


def _in_unfinished_work(turns: Sequence[Turn]) -> list[Turn]:
    """The turns that did not finish, and those whose caller did not."""
    found = []
    has_finished: dict[str | None, bool] = {None: True}
    for turn in reversed(turns):  # A caller comes after its nested turns.
        has_finished[turn.agent_id] = turn.error is None and has_finished.get(turn.parent, False)
        if not has_finished[turn.agent_id]:
            found.append(turn)
    return found[::-1]


def calls_of(turn: Turn, seed: str) -> tuple[Message, Message]:
    """A turn's tool calls and their results, as messages. Their ids are made from `seed`."""
    calls, results = [], []
    for number, call in enumerate(turn.tool_calls):
        # Some providers take only nine letters and digits. A recording needs the same ids again.
        call_id = sha256(f"{turn.agent_id} {seed} {number}".encode()).hexdigest()[:9]
        calls.append(Content.from_function_call(call_id, call.name, arguments=dict(call.arguments)))
        results.append(Content.from_function_result(call_id, result=call.result))
    return (
        Message("assistant", calls, author_name=turn.agent_id),
        Message("tool", results, author_name=turn.agent_id),
    )


def _reminders_of(turns: Iterable[Turn], seed: str) -> list[Message]:
    messages: list[Message] = []
    for turn in turns:
        if turn.tool_calls:
            introduction = as_private(Message("user", [_INTRODUCTION], author_name=turn.agent_id))
            for message in (introduction, *calls_of(turn, f"{seed} {len(messages)}")):
                message.additional_properties[_REMINDER] = turn._item_digest
                messages.append(message)
    return messages
