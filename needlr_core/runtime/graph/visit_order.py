"""Keeps a graph's visits in the order of turns, so that a snapshot need not sort them all."""

from bisect import bisect_left
from collections.abc import Mapping
from itertools import chain

from ...records import NO_USAGE, Turn
from ..state.cursor import Visit, VisitKey
from .plan import GraphPlan


class VisitOrder:
    """The visits, their finished turns and their usage, as of the last `update`."""

    def __init__(self, plan: GraphPlan) -> None:
        self._plan = plan
        self.visits: list[Visit] = []
        self.turns: list[Turn] = []
        self.usage = NO_USAGE
        self._positions: list[tuple[int, ...]] = []
        self._turns_by_visit: list[tuple[Turn, ...]] = []

    def update(self, changes: Mapping[VisitKey, Visit | None]) -> None:
        """Add or replace these visits. None removes one."""
        if not changes:
            return
        by_position = {self._plan.position_of(key): visit for key, visit in changes.items()}
        first = bisect_left(self._positions, min(by_position))
        del self.turns[len(self.turns) - sum(map(len, self._turns_by_visit[first:])) :]
        for position in sorted(by_position):
            self._put(position, by_position[position])
        self.turns += chain.from_iterable(self._turns_by_visit[first:])

    def _put(self, position: tuple[int, ...], visit: Visit | None) -> None:
        at = bisect_left(self._positions, position)
        if self._positions[at : at + 1] == [position]:
            self.usage -= self.visits[at].total_usage
            del self._positions[at], self.visits[at], self._turns_by_visit[at]
        if visit:
            self.usage += visit.total_usage
            self._positions.insert(at, position)
            self.visits.insert(at, visit)
            self._turns_by_visit.insert(at, visit.finished_turns)
