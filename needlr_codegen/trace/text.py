"""A timeline as lines for the terminal."""

import math
from collections.abc import Iterator

import click
from rich.cells import cell_len, set_cell_size

from ..escaping import safe_text, terminal
from . import words
from .axis import Span
from .timeline import CallRow, Row, Timeline

_COLOURS = {
    "done": "cyan",
    "failed": "red",
    "incomplete": "yellow",
    "waiting": "yellow",
    "unfinished": "magenta",
}
_FIGURES_WIDTH = 32
_MAX_NAME_WIDTH = 40


def as_text(timeline: Timeline, width: int) -> str:
    return "\n".join(_Lines(timeline, width).all())


def _cut(text: str, width: int) -> str:
    """The start of a text, on one line."""
    line = safe_text(" ".join(text.split(maxsplit=width)[:width]))
    return line if cell_len(line) <= width else set_cell_size(line, width - 3) + "..."


def _pad(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def _call_name(row: CallRow) -> str:
    return f"  | {_cut(row.call.name, _MAX_NAME_WIDTH - 13)}{' (failed)' * row.call.failed}"


class _Lines:
    def __init__(self, timeline: Timeline, width: int) -> None:
        self.timeline, self.width = timeline, width
        widths = [2 * row.depth + cell_len(terminal(row.name)) for row in timeline.rows]
        widths += [
            2 * row.depth + cell_len(_call_name(call))
            for row in timeline.rows
            for call in row.calls
            if call.bar
        ]
        self.name_width = min(max([len("(other)"), *widths]), _MAX_NAME_WIDTH)
        self.bar_width = max(width - self.name_width - _FIGURES_WIDTH - 2, 10)
        self.pauses = [timeline.axis.place(pause).start for pause in timeline.axis.pauses]

    def all(self) -> Iterator[str]:
        # The ending comes last, so that it is on the screen after a long run.
        if self.timeline.rows:
            yield click.style(self._columns("Turn", "Start", "Time", "Tokens"), bold=True)
            for row in self.timeline.rows:
                yield from self._row(row)
            yield ""
            yield from self._totals()
            yield ""
        yield from self._ending()

    def _columns(self, name: str, first: str, time: str, tokens: str) -> str:
        return f"{_pad(name, self.name_width)} {first:>10} {time:>10} {tokens:>8}"

    def _row(self, row: Row) -> Iterator[str]:
        turn, indent = row.turn, "  " * row.depth
        figures = self._columns(
            indent + terminal(row.name),
            "-" if row.start is None else words.duration(row.start),
            "-" if turn.duration is None else words.duration(turn.duration),
            f"{turn.usage.total_tokens:,}",
        )
        yield figures + self._bar(row.bar, "█", _COLOURS[row.status])
        room = max(self.width - len(indent) - 11, 20)
        for call in row.calls:
            yield from self._call(call, indent, room)
        if turn.text.strip():
            yield click.style(f"{indent}  | said: {_cut(turn.text, room)}", dim=True)
        for label, text in row.notes:
            yield f"{indent}  | {click.style(label, fg=_COLOURS[row.status])}: {terminal(text)}"

    def _call(self, row: CallRow, indent: str, room: int) -> Iterator[str]:
        call = row.call
        if row.start is not None:
            time = "-" if call.duration is None else words.duration(call.duration)
            figures = self._columns(indent + _call_name(row), words.duration(row.start), time, "")
            if call.failed:
                yield click.style(figures, fg="red") + self._bar(row.bar, "x", "red")
            else:
                yield figures + self._bar(row.bar, "━", "green")
        asked = _cut(words.call(call.name, call.arguments), room * 2 // 3)
        line = _cut(f"{asked} {'failed:' if call.failed else '->'} {call.result}", room)
        yield click.style(f"{indent}  | tool: {line}", dim=True, fg="red" if call.failed else None)

    def _bar(self, bar: Span | None, mark: str, colour: str) -> str:
        if bar is None:
            return ""
        first = min(int(bar.start * self.bar_width), self.bar_width - 1)
        last = min(max(math.floor(bar.end * self.bar_width + 0.5), first + 1), self.bar_width)
        track = ["·"] * self.bar_width
        for pause in self.pauses:
            track[min(int(pause * self.bar_width + 0.5), self.bar_width - 1)] = "/"
        return (
            f"  {click.style(''.join(track[:first]), dim=True)}"
            f"{click.style(mark * (last - first), fg=colour)}"
            f"{click.style(''.join(track[last:]), dim=True)}"
        )

    def _totals(self) -> Iterator[str]:
        heading = self._columns("Agent", "Turns", "Own time", "Tokens")
        yield click.style(f"{heading} {'In':>8} {'Out':>8}", bold=True)
        for total in self.timeline.totals:
            time = words.duration(total.seconds) if self.timeline.has_times else "-"
            usage = total.usage
            figures = self._columns(
                terminal(total.agent_id), f"{total.turns:,}", time, f"{usage.total_tokens:,}"
            )
            yield f"{figures} {usage.input_tokens:>8,} {usage.output_tokens:>8,}"

    def _ending(self) -> Iterator[str]:
        timeline, result = self.timeline, self.timeline.result
        figures = words.figures(result, timeline.axis.seconds if timeline.has_times else None)
        if pauses := timeline.axis.pauses:
            paused = words.duration(sum(pause.length for pause in pauses))
            figures += f", and {paused} in {words.count(len(pauses), 'pause')} (/)"
        yield f"{click.style(terminal(words.ending(result)), bold=True)}: {figures}"
        if result._failure:
            yield terminal(result._failure)
        if where := timeline.where_it_stopped:
            yield terminal(where)
