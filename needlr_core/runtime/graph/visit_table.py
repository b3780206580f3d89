"""The visits of a graph's run, with running totals for its stop conditions."""

from collections.abc import Iterable, Sequence

from ...records import NO_USAGE, Turn, Usage
from ..state.cursor import Visit, VisitKey


class VisitTable(dict[VisitKey, Visit]):
    """The visits by their keys. Change it only with `table[key] = visit` and `del table[key]`."""

    def __init__(self, visits: Iterable[Visit]) -> None:
        super().__init__()
        self._turns: list[Turn] = []
        self._usage = NO_USAGE
        for visit in visits:
            self[visit.key] = visit

    def so_far(self) -> tuple[Sequence[Turn], Usage]:
        """The finished turns and the usage of all visits. The sequence only ever grows."""
        return self._turns, self._usage

    def __setitem__(self, key: VisitKey, visit: Visit) -> None:
        self._replace(self.get(key), visit.finished_turns)
        self._usage += visit.total_usage
        super().__setitem__(key, visit)

    def __delitem__(self, key: VisitKey) -> None:
        self._replace(self.pop(key), ())

    def _replace(self, old: Visit | None, turns: tuple[Turn, ...]) -> None:
        earlier = old.finished_turns if old else ()
        if earlier == turns[: len(earlier)]:
            self._turns += turns[len(earlier) :]
        else:
            dropped = set(map(id, earlier))
            self._turns = [*(turn for turn in self._turns if id(turn) not in dropped), *turns]
        if old:
            self._usage -= old.total_usage
