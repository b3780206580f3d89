"""The time axis. A long pause is cut short on it, so that the bars stay wide enough to read."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

# A gap between turns is a pause if it is longer than both of these.
_PAUSE_SECONDS = 0.25
_PAUSE_SHARE_OF_WORK = 0.2
# All the pauses together take at most this much room, as a share of the work.
_ROOM_FOR_PAUSES = 0.2
_ROOM_FOR_ONE_PAUSE = 0.04


class Span(NamedTuple):
    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start


def merged(spans: Iterable[Span]) -> list[Span]:
    """The same times in order, with no overlap."""
    result: list[Span] = []
    for span in sorted(spans):
        if result and span.start <= result[-1].end:
            result[-1] = Span(result[-1].start, max(result[-1].end, span.end))
        else:
            result.append(span)
    return result


def covered(spans: Iterable[Span]) -> float:
    """The seconds that are in at least one of the spans."""
    return sum(span.length for span in merged(spans))


class Axis:
    """Gives each moment of a run a position from 0 to 1."""

    def __init__(self, spans: Iterable[Span]) -> None:
        busy = merged(spans) or [Span(0, 0)]
        work = covered(busy)
        gaps = (Span(before.end, after.start) for before, after in pairwise(busy))
        shortest = max(_PAUSE_SECONDS, work * _PAUSE_SHARE_OF_WORK)
        self.pauses = [gap for gap in gaps if gap.length > shortest]
        self._start = busy[0].start
        # The seconds from the first turn to the last, without the pauses.
        self.seconds = busy[-1].end - self._start - sum(pause.length for pause in self.pauses)
        share = min(_ROOM_FOR_ONE_PAUSE, _ROOM_FOR_PAUSES / max(len(self.pauses), 1))
        self._pause_width = self.seconds * share
        self._width = self.seconds + self._pause_width * len(self.pauses) or 1

    def elapsed(self, moment: float) -> float:
        """The seconds since the run began, without the pauses."""
        passed = self.pauses[: self._pauses_before(moment)]
        return moment - self._start - sum(pause.length for pause in passed)

    def place(self, span: Span) -> Span:
        """The positions of a span that begins and ends outside the pauses."""
        return Span(*map(self._position, span))

    def _position(self, moment: float) -> float:
        return (
            self.elapsed(moment) + self._pause_width * self._pauses_before(moment)
        ) / self._width

    def _pauses_before(self, moment: float) -> int:
        return bisect_right(self.pauses, moment, key=lambda pause: pause.end)

    def position_after(self, seconds: float) -> float:
        """The position at which the run had worked for so many seconds."""
        passed = sum(self.elapsed(pause.start) < seconds for pause in self.pauses)
        return (seconds + self._pause_width * passed) / self._width
