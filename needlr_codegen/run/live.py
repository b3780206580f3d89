"""Shows a run on a terminal. The turns under way are at the bottom, each in its own block."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.text import Text

from ..escaping import safe_text
from .display import Display, ShownTurn

_COLOURS = ("cyan", "magenta", "green", "blue", "yellow")
_INDENT = 2


class LiveDisplay(Display):
    """All text goes to rich as `Text`, which it never reads as markup."""

    def __init__(self) -> None:
        super().__init__()
        self._console = Console()
        self._colours: dict[str, str] = {}
        self._spinner = Spinner("dots" if self._console.encoding.startswith("utf") else "line")

    @contextmanager
    def running(self, *, is_resumed: bool) -> Iterator[None]:
        live = Live(
            console=self._console,
            get_renderable=self._under_way,
            transient=True,
            refresh_per_second=10,
        )
        with super().running(is_resumed=is_resumed), live:
            yield

    def summary(self, line: str, *, is_good: bool) -> None:
        self._console.print(Text(line, "dim" if is_good else "yellow"), soft_wrap=True)

    def _turn_ended(self, turn: ShownTurn) -> None:
        if turn.lines:
            body = Text("\n").join(_line(*line) for line in turn.lines)
            self._console.print(Group(self._heading(turn), _indented(body), Text()))

    def _under_way(self) -> RenderableType:
        # Rich calls this from its own thread, so it works on copies.
        turns = list(self._turns.values())
        frame = self._spinner.render(self._console.get_time())
        assert isinstance(frame, Text)
        if not turns:
            return frame
        height = max(self._console.height - 2, 2)
        shown = turns[: height // 2]
        parts: list[RenderableType] = []
        for turn in shown:
            parts.append(Text.assemble(frame, " ", self._heading(turn), no_wrap=True))
            parts += map(_indented, self._last_lines(turn, height // len(shown) - 1))
        if hidden := len(turns) - len(shown):
            parts.append(Text(f"and {hidden} more", "dim"))
        return Group(*parts)

    def _last_lines(self, turn: ShownTurn, count: int) -> list[Text]:
        lines = [_line(*line) for line in turn.lines[-count:]]
        if turn.unfinished:
            lines.append(Text(safe_text(turn.unfinished)))
        width = max(self._console.width - _INDENT, 1)
        return [part for line in lines for part in line.wrap(self._console, width)][-count:]

    def _heading(self, turn: ShownTurn) -> Text:
        next_colour = _COLOURS[len(self._colours) % len(_COLOURS)]
        return Text(turn.label, f"bold {self._colours.setdefault(turn.agent_id, next_colour)}")


def _line(text: str, is_note: bool) -> Text:
    return Text.assemble((f"* {text}", "dim")) if is_note else Text(text)


def _indented(text: Text) -> Padding:
    return Padding(text, (0, 0, 0, _INDENT), expand=False)
