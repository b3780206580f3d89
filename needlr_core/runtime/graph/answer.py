"""Which outputs of a graph are its answer."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from agent_framework import Content, Message

from ...records import StopReason
from ..result import joined_text
from ..state.cursor import Visit
from ..state.messages import media_in
from ..state.run_state import GraphState
from ..stop import Stop
from ..turns.behaviours import Behaviours
from .plan import GraphPlan
from .progress import Round, Status


def answer_positions(
    plan: GraphPlan, visits: Sequence[Visit], behaviours: Behaviours
) -> tuple[int, ...]:
    """Where the answer is among the turns of these visits, which are in the order of turns."""
    find = _answering_visits if behaviours.holds_back_unfinished_work else _last_with_text
    keys = {visit.key for visit in find(plan, visits)}
    ends = accumulate(len(visit.finished_turns) for visit in visits)
    return tuple(end - 1 for visit, end in zip(visits, ends, strict=True) if visit.key in keys)


def answer_messages(state: GraphState) -> list[Message]:
    """The answer as `history` keeps it: one message for each node, with its text and images."""
    turns = state.all_turns
    answering = {id(turns[position]) for position in state.answer_at}
    by_node: dict[str, list[Visit]] = {}
    for visit in state.cursor.visits:
        if id(visit.turn) in answering:
            by_node.setdefault(visit.node_id, []).append(visit)
    messages: list[Message] = []
    for node_id, visits in by_node.items():
        text = joined_text(visit.turn for visit in visits if visit.turn)
        messages += as_output(node_id, text, (said for visit in visits for said in visit.messages))
    return messages


def as_output(author: str, text: str, said: Iterable[Message]) -> tuple[Message, ...]:
    """One message with the text, and the images and files in `said`. No message if it is empty."""
    spoken = [Content.from_text(text)] if text.strip() else []
    contents = [*spoken, *media_in(said)]
    return (Message("assistant", contents, author_name=author),) if contents else ()


def missing_answer(plan: GraphPlan, whole: Round) -> Stop | None:
    """For a run that ended with no answer: `INCOMPLETE`, if an answer node is to blame."""
    for node_id in sorted(plan.answer_from):
        part = whole.find(node_id)
        if part is None or part.status is not Status.FINISHED:
            cause = "it was skipped"
        elif any(visit.turn and visit.turn.error for visit in part.visits):
            cause = "it failed"
        else:
            continue
        return Stop.because(StopReason.INCOMPLETE, node_id, f"{cause}, so the graph has no answer")
    return None


def _answering_visits(plan: GraphPlan, visits: Sequence[Visit]) -> list[Visit]:
    outputs = [
        (visit, turn)
        for visit in _in_last_rounds(plan, visits)
        if visit.node_id in plan.answer_from and (turn := visit.turn) and turn.error is None
    ]
    # A None does not take the place of an upstream node's output.
    outputs = [(visit, turn) for visit, turn in outputs if turn._output != "null"] or outputs
    last = set(plan.shape.last_of({visit.node_id for visit, _ in outputs}))
    return [visit for visit, _ in outputs if visit.node_id in last]


def _in_last_rounds(plan: GraphPlan, visits: Sequence[Visit]) -> list[Visit]:
    """The visits that are in the last round of every loop around them."""
    if not plan.shape.loops:
        return list(visits)

    def rounds_by_loop(visit: Visit) -> dict[str, tuple[int, ...]]:
        heads = plan.shape.loops_around[visit.node_id]
        return {head: visit.rounds[: depth + 1] for depth, head in enumerate(heads)}

    last: dict[str, tuple[int, ...]] = {}
    for visit in visits:
        last |= rounds_by_loop(visit)
    return [visit for visit in visits if rounds_by_loop(visit).items() <= last.items()]


def _last_with_text(plan: GraphPlan, visits: Sequence[Visit]) -> list[Visit]:
    """The answer of a Temporal run of format 2."""
    may_answer = [visit for visit in visits if visit.node_id in (plan.marked or plan.nodes)]
    return [visit for visit in may_answer if visit.turn and visit.turn.text.strip()][-1:]
