"""The turns of a result as a tree, with those that did not finish."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from needlr_core.records import Turn
from needlr_core.runtime.result import WorkflowResult
from needlr_core.runtime.state.cursor import Cursor, Ledger, OpenTurn, Work
from needlr_core.runtime.state.messages import tool_calls_of
from needlr_core.runtime.stop import ABRUPT

Status = Literal["done", "failed", "incomplete", "waiting", "unfinished"]


@dataclass(frozen=True)
class Step:
    """A turn, finished or not, with its nested turns."""

    turn: Turn
    status: Status
    children: "tuple[Step, ...]" = ()
    waits_for: tuple[str, ...] = ()
    """The ids of its approval requests and of its question."""

    @property
    def is_stop(self) -> bool:
        """The run stopped in this turn itself, and not only in a nested one."""
        if self.status == "unfinished":
            return all(child.status not in ("waiting", "unfinished") for child in self.children)
        return self.status == "waiting"

    def walk(self, depth: int = 0) -> "Iterator[tuple[int, Step]]":
        """This step and then those inside it, each with its depth."""
        yield depth, self
        for child in self.children:
            yield from child.walk(depth + 1)


def steps_of(result: WorkflowResult) -> list[Step]:
    steps = _run(result.turns, result._cursor, None)
    return steps if result.stop_reason in ABRUPT else _inside_subworkflows(steps)


def _inside_subworkflows(steps: list[Step]) -> list[Step]:
    """Move each caller that has no turn into the step after it, which is its subworkflow.

    The run went on after such a caller, so a condition ended only that subworkflow.
    """
    kept: list[Step] = []
    for step in steps:
        children = step.children
        while step.status == "done" and kept and _has_no_turn(kept[-1]):
            caller = kept.pop()
            is_itself = caller.turn.agent_id == step.turn.agent_id
            children = (*(caller.children if is_itself else [caller]), *children)
        kept.append(replace(step, children=children))
    return kept


def _has_no_turn(step: Step) -> bool:
    return step.status == "unfinished" and step.turn.started_at is None and bool(step.children)


def _run(turns: Sequence[Turn], cursor: Cursor | Ledger | None, parent: str | None) -> list[Step]:
    """The steps of the whole run, or of the subworkflow `parent`."""
    if isinstance(cursor, Ledger):
        return [
            step
            for visit in cursor.visits
            for step in _work(visit.node_id, visit, parent, (1, *visit.rounds)[-1], visit.item)
        ]
    if cursor is None or cursor.awaits_conditions:
        return _finished(turns, parent)
    before = turns[: len(turns) - len(cursor.open_turn.nested_turns)]
    unfinished = Turn(agent_id=cursor.agent_id, text="")
    return [*_finished(before, parent), _unfinished(unfinished, cursor.open_turn)]


def _work(
    agent_id: str, work: Work, parent: str | None, round_number: int = 1, item: int | None = None
) -> list[Step]:
    if work.turns:
        return _finished(work.turns, parent)
    turn = Turn(agent_id=agent_id, text="", round=round_number, item=item)
    return [_unfinished(turn, work.open_turn)]


def _finished(turns: Sequence[Turn], parent: str | None) -> list[Step]:
    """Put nested turns, which come before their caller's, inside it."""
    steps: list[Step] = []
    for turn in turns:
        status: Status = "incomplete" if turn._incomplete else "failed" if turn.error else "done"
        steps.append(Step(turn, status, _take_children(steps, turn.agent_id)))
    # If nested work stopped the run, its caller has no turn.
    grouped: list[Step] = []
    while steps:
        if (caller := steps[-1].turn.parent) is None or caller == parent:
            grouped.append(steps.pop())
        else:
            children = _take_children(steps, caller)
            grouped.append(Step(Turn(agent_id=caller, text=""), "unfinished", children))
    return grouped[::-1]


def _take_children(steps: list[Step], caller: str) -> tuple[Step, ...]:
    children = []
    while steps and steps[-1].turn.parent == caller:
        children.append(steps.pop())
    return tuple(reversed(children))


def _unfinished(turn: Turn, progress: OpenTurn) -> Step:
    children = _finished(progress.earlier_tries, turn.agent_id)
    for delegation in progress.delegations:
        children += _work(delegation.target, delegation, turn.agent_id)
    if progress.inner:
        children += _run(progress.inner.turns, progress.inner.cursor, turn.agent_id)
    waits_for = [request.id or "" for request in progress.undecided]
    if progress.question and progress.answer is None:
        waits_for.append(progress.question.id)
    calls = tool_calls_of(
        progress.messages, (), progress.denied, progress.edits, progress.call_times
    )
    so_far = replace(
        turn,
        text="\n".join(
            message.text
            for message in progress.messages
            if message.role == "assistant" and message.text
        ),
        tool_calls=tuple(calls.values()),
        usage=progress.usage,
        started_at=progress.started_at,
        duration=progress.duration if progress.started_at else None,
    )
    return Step(so_far, "waiting" if waits_for else "unfinished", tuple(children), tuple(waits_for))
