"""Shows the events of a run as plain lines."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import click

from needlr_core import (
    HandedOff,
    RunEvent,
    RunFinished,
    TextDelta,
    ToolCall,
    ToolCalled,
    TurnCancelled,
    TurnCompleted,
    TurnStarted,
)

from .. import escaping
from ..escaping import safe_text, terminal
from ..trace import words


@dataclass
class ShownTurn:
    """A turn that is under way."""

    agent_id: str
    label: str
    # The text after the last line break. More may follow.
    unfinished: str = ""
    # Each line, and whether it is a note on what happened and not what the agent said.
    lines: list[tuple[str, bool]] = field(default_factory=list)


class Display:
    """Follows the turns, and shows nothing. A subclass shows them."""

    def __init__(self) -> None:
        self._turns: dict[int, ShownTurn] = {}
        self._streamed: set[int] = set()

    @contextmanager
    def running(self, *, is_resumed: bool) -> Iterator[None]:
        """Wraps one call of the workflow. Turns that paused or failed end with it."""
        if not is_resumed:
            self._streamed.clear()
        try:
            yield
        finally:
            for turn_id in list(self._turns):
                self._end(turn_id)

    def show(self, event: RunEvent) -> None:
        if isinstance(event, RunFinished):
            return
        if isinstance(event, TurnStarted):
            self._turns.setdefault(event.turn_id, ShownTurn(event.agent_id, turn_label(event)))
            return
        turn = self._turns.setdefault(
            event.turn_id, ShownTurn(event.agent_id, escaping.terminal(event.agent_id))
        )
        match event:
            case TextDelta():
                self._streamed.add(event.turn_id)
                self._say(turn, event.text)
            case ToolCalled():
                self._note(turn, tool_line(event.tool_call))
            case HandedOff():
                self._note(turn, f"hands off to {event.target}")
            case TurnCancelled():  # Also a node of a graph that failed.
                self._note(turn, "did not finish")
                self._end(event.turn_id)
            case TurnCompleted():
                if event.turn_id not in self._streamed:  # As with a function or a person.
                    self._say(turn, event.turn.text)
                if event.turn.handoff_note:
                    self._note(turn, f"with the note: {event.turn.handoff_note}")
                if event.turn.error:
                    self._note(turn, f"failed: {event.turn.error}")
                self._end(event.turn_id, is_complete=True)

    def summary(self, line: str, *, is_good: bool) -> None:
        """Show a line about the whole run."""

    def _add_line(self, turn: ShownTurn, line: str, *, is_note: bool) -> None:
        turn.lines.append((line, is_note))

    def _turn_ended(self, turn: ShownTurn) -> None:
        pass

    def _say(self, turn: ShownTurn, text: str) -> None:
        finished, newline, turn.unfinished = (turn.unfinished + text).rpartition("\n")
        for line in escaping.safe_lines(finished.removesuffix("\r")) if newline else ():
            self._add_line(turn, line, is_note=False)

    def _note(self, turn: ShownTurn, note: str) -> None:
        self._finish_line(turn)
        self._add_line(turn, escaping.terminal(note), is_note=True)

    def _finish_line(self, turn: ShownTurn) -> None:
        if turn.unfinished:
            self._say(turn, "\n")

    def _end(self, turn_id: int, *, is_complete: bool = False) -> None:
        turn = self._turns.pop(turn_id)
        self._finish_line(turn)
        if is_complete and not turn.lines:
            self._note(turn, "no text")
        self._turn_ended(turn)


class PlainDisplay(Display):
    """Each line starts with its turn's label, so the lines of parallel turns stay apart."""

    def summary(self, line: str, *, is_good: bool) -> None:
        click.echo(line)

    def _add_line(self, turn: ShownTurn, line: str, *, is_note: bool) -> None:
        super()._add_line(turn, line, is_note=is_note)
        click.echo(f"{turn.label} * {line}" if is_note else f"{turn.label}: {line}".rstrip())


_LONGEST_TOOL_TEXT = 200


def turn_label(event: TurnStarted) -> str:
    details = [
        *([] if event.round == 1 else [f"round {event.round}"]),
        *([] if event.item is None else [f"item {event.item}"]),
        *([] if event.parent is None else [f"for {event.parent}"]),
    ]
    return terminal(", ".join([event.agent_id, *details]))


def call_text(name: str, arguments: Mapping[str, object]) -> str:
    """A tool call as text. Invisible characters are written out, since a person may approve it."""
    return terminal(words.call(name, arguments))


def tool_line(call: ToolCall) -> str:
    result = safe_text(" ".join(call.result.split()))
    outcome = "failed:" if call.failed else "->"
    return f"tool {_shortened(call_text(call.name, call.arguments))} {outcome} {_shortened(result)}"


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TOOL_TEXT else f"{text[:_LONGEST_TOOL_TEXT]}..."
