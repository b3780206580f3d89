"""How far a graph's run is: its visits, and which parts may start, are skipped or are not needed.

This is the logic of joins, races and loops. It runs no node and never waits.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto

from ...records import NO_USAGE, Turn, Usage
from ...topology.graph.shape import Scope
from ...topology.graph_terms import Join
from ...topology.links import LinkKind
from ...topology.topology import Edge
from ..state.cursor import NEW_TURN, Visit, VisitKey
from .plan import GraphPlan


class Status(Enum):
    WAITING = auto()
    STARTED = auto()
    FINISHED = auto()
    SKIPPED = auto()
    CANCELLED = auto()


class Part:
    """A node or a loop, in one round of the scope around it."""

    def __init__(self, part_id: str, round: "Round", edges: list[Edge]) -> None:
        self.id = part_id
        self.round = round
        self.edges = edges
        self.unsettled = len(edges)
        self.status = Status.WAITING
        self.taken: set[str] = set()
        """The sources of its taken edges."""
        self.visits: list[Visit] = []
        """For a finished node: its visit, or those of its items in order."""
        self.last_round: Round | None = None
        """For a loop that has started."""
        self.refused_by: set[str] = set()
        """For a loop that ran out of rounds: the tails whose tests were still true."""

    def started_by(self) -> list[tuple[LinkKind, str]]:
        """The edges or loops that made this node start, each with its source."""
        round = self.round
        if round.loop is None or round.scope != self.id:
            return [(LinkKind.EDGE, source) for source in self.taken]
        if round.numbers[-1] == 1:
            return [(LinkKind.EDGE, source) for source in round.loop.taken]
        return [(LinkKind.LOOP, visit.node_id) for visit in round.just_sent_back]


class Round:
    """One pass over the parts of a loop, or the only pass over the whole graph."""

    def __init__(
        self, plan: GraphPlan, loop: Part | None, earlier: "Round | None", sent_back: list[Visit]
    ) -> None:
        self._shape = plan.shape
        self.loop = loop
        self.scope: Scope = loop.id if loop else None
        number = earlier.numbers[-1] + 1 if earlier else 1
        self.numbers: tuple[int, ...] = (*loop.round.numbers, number) if loop else ()
        # All the rounds of a loop share this list. A copy for each would take quadratic memory.
        self._all_sent_back: list[Visit] = earlier._all_sent_back if earlier else []
        self._all_sent_back += sent_back
        self.just_sent_back = sent_back
        self._sent_back_count = len(self._all_sent_back)
        self.parts = {
            # The edges to a head were settled once, for its loop.
            part_id: Part(
                part_id, self, [] if part_id == self.scope else plan.shape.incoming[part_id]
            )
            for part_id in plan.parts[self.scope]
        }
        self.open_parts = len(self.parts)

    @property
    def sent_back(self) -> list[Visit]:
        """The visits that sent this loop back before this round, oldest first."""
        return self._all_sent_back[: self._sent_back_count]

    def visits_of(self, node_id: str) -> list[Visit]:
        """The finished visits of a node as this round sees them: of a loop, its last round's."""
        part = self.find(node_id)
        return part.visits if part and part.status is Status.FINISHED else []

    def find(self, node_id: str) -> Part | None:
        heads = self._shape.loops_around[node_id]
        round: Round | None = self
        while round and round.loop and round.scope not in heads:
            round = round.loop.round
        for head in heads[len(round.numbers) :] if round else ():
            round = round and round.parts[head].last_round
        return round.parts[node_id] if round else None


class Progress:
    """The scheduler takes nodes from `ready`, and calls `finish` when their visits are done."""

    def __init__(self, plan: GraphPlan, winners: dict[str, str]) -> None:
        self._plan = plan
        self.winners = dict(winners)
        self.ready: deque[Part] = deque()
        self._closed: deque[Part] = deque()
        self._won: list[Part] = []
        self.whole = Round(plan, None, None, [])
        self._begin(self.whole)

    def finish(self, part: Part, visits: list[Visit]) -> None:
        if part.status is Status.STARTED:
            part.visits = visits
            self._close(part, Status.FINISHED)
            self._pass_on()

    def cancel_unneeded(self) -> list[Part]:
        """Cancel what fed only the races that are now won. Returns the cancelled parts."""
        cancelled: list[Part] = []
        while self._won:
            target = self._won.pop()
            round = target.round
            for edge in target.edges:
                source = round.parts[self._plan.shape.part_of(edge.source, round.scope)]
                if source.status in (Status.WAITING, Status.STARTED) and not self._is_needed(
                    source
                ):
                    cancelled += _cancel_inside(source)
                    self._close(source, Status.CANCELLED)
                    self._won.append(source)  # Its own sources may now be unneeded.
        self._pass_on()
        return cancelled

    def _is_needed(self, part: Part) -> bool:
        key, parts = (part.round.scope, part.id), part.round.parts
        return key in self._plan.always_needed or any(
            parts[edge.target].status is Status.WAITING for edge in self._plan.exits[key]
        )

    def _begin(self, round: Round) -> None:
        for part in round.parts.values():
            if not part.edges:
                self._start(part)

    def _start(self, part: Part) -> None:
        part.status = Status.STARTED
        if part.id in self._plan.shape.loops and part.id != part.round.scope:
            part.last_round = Round(self._plan, part, None, [])
            self._begin(part.last_round)
        elif self._has_needed_outputs(part):
            self.ready.append(part)
        else:
            self._close(part, Status.SKIPPED)

    def _has_needed_outputs(self, part: Part) -> bool:
        """False if `output_of` names an unfinished subworkflow, or a node that was held back."""
        return all(
            any(visit.turn and not visit.turn.error for visit in part.round.visits_of(source))
            for source in self._plan.needed_outputs.get(part.id, ())
        )

    def _close(self, part: Part, status: Status) -> None:
        part.status = status
        self._closed.append(part)

    def _pass_on(self) -> None:
        while self._closed:
            part = self._closed.popleft()
            round = part.round
            for edge in self._plan.exits.get((round.scope, part.id), ()):
                self._settle(round.parts[edge.target], edge)
            round.open_parts -= 1
            if not round.open_parts and round.loop:
                self._end_round(round, round.loop)

    def _settle(self, target: Part, edge: Edge) -> None:
        if target.status is not Status.WAITING:
            return None
        target.unsettled -= 1
        join = self._plan.nodes[target.id].node.join
        if self._is_taken(target.round, edge):
            if join is not Join.RACE:
                target.taken.add(edge.source)
            elif self._wins(target, edge.source):
                target.taken.add(edge.source)
                self._won.append(target)
                return self._start(target)
        if not target.unsettled:
            if len(target.taken) >= (len(target.edges) if join is Join.ALL else 1):
                self._start(target)
            else:
                self._close(target, Status.SKIPPED)
        return None

    def _wins(self, race: Part, source: str) -> bool:
        return self.winners.setdefault(f"{race.id} {list(race.round.numbers)}", source) == source

    def _is_taken(self, round: Round, edge: Edge) -> bool:
        source = round.find(edge.source)
        if source is None or source.status is not Status.FINISHED:
            return False
        for head in self._plan.shape.loops_left_by(edge):
            loop = _loop_around(source, head)
            if loop.refused_by and edge.source not in loop.refused_by:
                return False
        if self._plan.nodes[edge.source].each:
            return not any(visit.is_unfinished_subworkflow for visit in source.visits)
        choice = source.visits[0].choice
        return choice is not None and edge.target in choice.targets

    def _end_round(self, round: Round, loop: Part) -> None:
        tails = sorted(self._plan.shape.tails[loop.id])
        choices = [
            (visit, visit.choice)
            for tail in tails
            for visit in round.visits_of(tail)
            if visit.choice
        ]
        sent_back = [visit for visit, choice in choices if choice.back_to == loop.id]
        if sent_back:
            loop.last_round = Round(self._plan, loop, round, sent_back)
            self._begin(loop.last_round)
        else:
            loop.refused_by = {
                visit.node_id for visit, choice in choices if loop.id in choice.refused_loops
            }
            self._close(loop, Status.FINISHED)


def _loop_around(part: Part, head: str) -> Part:
    loop = part.round.loop
    assert loop, "the part is in that loop"
    return loop if loop.id == head else _loop_around(loop, head)


def _cancel_inside(part: Part) -> Iterator[Part]:
    """The part itself and, if it is a loop, the unfinished parts of its round."""
    yield part
    for inner in part.last_round.parts.values() if part.last_round else ():
        if inner.status in (Status.WAITING, Status.STARTED):
            inner.status = Status.CANCELLED
            yield from _cancel_inside(inner)


class VisitTable(dict[VisitKey, Visit]):
    """The visits by their keys. Change it only with `table[key] = visit` and `del table[key]`."""

    def __init__(self, visits: Iterable[Visit]) -> None:
        super().__init__()
        self._turns: list[Turn] = []
        self._usage = NO_USAGE
        self._changes: dict[VisitKey, Visit | None] = {}
        for visit in visits:
            self[visit.key] = visit

    def so_far(self) -> tuple[Sequence[Turn], Usage]:
        """The finished turns and the usage of all visits. The sequence only ever grows."""
        return self._turns, self._usage

    def take_changes(self) -> dict[VisitKey, Visit | None]:
        """The visits that were set since the last call, and None for those that were deleted."""
        changes, self._changes = self._changes, {}
        return changes

    def __setitem__(self, key: VisitKey, visit: Visit) -> None:
        old = self.get(key)
        turns, open_turn = (old.turns, old.open_turn) if old else ((), NEW_TURN)
        if visit.turns is not turns or visit.open_turn is not open_turn:
            self._replace(old, visit.finished_turns)
            self._usage += visit.total_usage
        super().__setitem__(key, visit)
        self._changes[key] = visit

    def __delitem__(self, key: VisitKey) -> None:
        self._replace(self.pop(key), ())
        self._changes[key] = None

    def _replace(self, old: Visit | None, turns: tuple[Turn, ...]) -> None:
        earlier = old.finished_turns if old else ()
        if earlier == turns[: len(earlier)]:
            self._turns += turns[len(earlier) :]
        else:
            dropped = set(map(id, earlier))
            self._turns = [*(turn for turn in self._turns if id(turn) not in dropped), *turns]
        if old:
            self._usage -= old.total_usage
