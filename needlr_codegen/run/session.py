"""Runs a workflow, asks for what it waits for, and goes on."""

import asyncio
import time
from contextlib import aclosing
from typing import Any

import click
from agent_framework import Workflow

from needlr_core import (
    ConflictError,
    StopReason,
    WorkflowResult,
    WorkflowRunError,
)
from needlr_core.runtime.graph.graph import Graph
from needlr_core.runtime.resume.start import resumed_state
from needlr_core.runtime.run.declared_workflow import DeclaredWorkflow
from needlr_core.runtime.run.owner import from_factory
from needlr_core.runtime.stop import WAITING
from needlr_core.runtime.turns.tally import COST_NOT_KNOWN

from ..escaping import safe_text, terminal
from ..trace import words
from . import prompts
from .display import Display
from .failures import CannotStartError, exit_text, failure_text
from .keeping import Keeper
from .options import Options
from .signals import Signals

ENDED, UNFINISHED, WAITS = 0, 1, 3


def status_of(result: WorkflowResult | None, workflow: Workflow) -> int:
    if result is None:
        return ENDED
    if result.stop_reason is StopReason.MAX_ITERATIONS:  # In a graph, a loop's work was refused.
        return UNFINISHED if isinstance(from_factory(workflow).built.engine, Graph) else ENDED
    if result.stop_reason in (
        StopReason.FAILED,
        StopReason.INCOMPLETE,
        StopReason.LIMIT,
        StopReason.REFUSED,
    ):
        return UNFINISHED
    return WAITS if result.stop_reason in WAITING else ENDED


def can_go_on(result: WorkflowResult) -> bool:
    return result._cursor is not None


class Session:
    """One `needlr-gen run`. It asks while no event loop runs, so that Ctrl+C ends a prompt."""

    def __init__(
        self,
        runner: asyncio.Runner,
        signals: Signals,
        workflow: DeclaredWorkflow,
        keeper: Keeper,
        options: Options,
        display: Display,
        *,
        can_ask: bool,
    ) -> None:
        self._keeper = keeper
        self._runner = runner
        self._signals = signals
        self._workflow = workflow
        self._options = options
        self._display = display
        self._can_ask = can_ask
        self._seconds = 0.0  # Since the last closing line, without the person's time.

    @property
    def result(self) -> WorkflowResult | None:
        return self._keeper.result

    def run(self) -> int:
        """Returns the exit status."""
        try:
            if self._options.message is not None or self._is_resumable:
                self._exchange(self._options.message)
            else:
                self._chat()
            status = status_of(self.result, self._workflow)
        except KeyboardInterrupt:
            self._close_interrupted()
            status = self._signals.exit_status
        except SystemExit as error:
            click.secho(f"Error: {exit_text(error)}", fg="red", err=True)
            status = UNFINISHED
        if (resume := self._keeper.resume_options) and self.result and can_go_on(self.result):
            if self.result.stop_reason is StopReason.LIMIT:
                # No amount is large enough for a cost that is not known.
                is_unknown = words.cause(self.result).endswith(COST_NOT_KNOWN)
                resume += ", and no cost limit" if is_unknown else ", and a larger limit"
            self._hint(f"To go on, run it again with {resume}")
        elif status == WAITS:
            self._hint("To answer later, run it with --conversation ID or --save FILE.")
        return status

    @property
    def _is_resumable(self) -> bool:
        return self.result is not None and can_go_on(self.result)

    @property
    def _waits(self) -> bool:
        return status_of(self.result, self._workflow) == WAITS

    def _chat(self) -> None:
        self._display.summary("Type a message. Ctrl+D ends the chat.", is_good=True)
        while not self._waits:
            try:
                message = prompts.ask_message(can_retry=self._is_resumable)
            except EOFError:
                click.echo()
                return
            try:
                self._exchange(message)
            except CannotStartError as error:  # As when a guard refuses it. The chat goes on.
                error.show()

    def _exchange(self, message: str | None) -> None:
        """One message, or the rest of a stored run, with all its approvals and answers."""
        try:
            if message is None and self._waits:
                self._check_can_go_on()
            else:
                self._call(message=message)
        except ConflictError as error:
            hint = "\nTo answer, run it on a terminal with no MESSAGE." if self._waits else ""
            raise CannotStartError(f"{error}{hint}") from None
        except ValueError as error:
            raise CannotStartError(str(error)) from None
        while self._waits and self._can_ask and self._ask():
            pass
        assert self.result is not None
        waiting = [
            *map(prompts.request_line, self.result.pending),
            *map(prompts.question_lines, self.result.questions),
        ]
        for text in () if self._can_ask else waiting:
            self._display.summary(text, is_good=False)
        line = f"{words.ending(self.result)}: {words.figures(self.result, self._seconds)}"
        self._display.summary(
            terminal(line), is_good=status_of(self.result, self._workflow) == ENDED
        )
        self._seconds = 0

    def _check_can_go_on(self) -> None:
        """Raise `ValueError` now for what no answer could mend, such as the wrong workflow."""
        assert self.result is not None
        built = from_factory(self._workflow).built
        resumed_state(built.engine, self.result, {}, {})
        if self._can_ask:
            built.check_request_data(self._options.request_data)

    def _ask(self) -> bool:
        """Ask for all that waits, and go on with it. False if the person leaves."""
        result = self.result
        assert result is not None
        try:
            decisions = {call.id: prompts.ask_decision(call) for call in result.pending}
            answers = {asked.id: prompts.ask_answer(asked) for asked in result.questions}
        except EOFError:
            return False
        finally:
            click.echo()
        try:
            self._call(decisions=decisions, answers=answers)
        except ConflictError as error:  # Someone else was first.
            raise CannotStartError(str(error)) from None
        except ValueError as error:  # Nothing has run, so the person can try again.
            click.secho(safe_text(str(error)), fg="red", err=True)
        return True

    def _call(self, **arguments: Any) -> None:
        started = time.monotonic()
        try:
            with self._display.running(is_resumed=arguments.get("message") is None):
                self._signals.run(self._runner, self._stream(arguments))
        except WorkflowRunError as error:
            click.secho(f"Error: {failure_text(error)}", fg="red", err=True)
        finally:
            self._seconds += time.monotonic() - started

    async def _stream(self, arguments: dict[str, Any]) -> None:
        stream = self._keeper.events(self._workflow, self._options.request_data, **arguments)
        async with aclosing(stream) as events:
            async for event in events:
                self._display.show(event)

    def _close_interrupted(self) -> None:
        line = "Interrupted"
        if self.result and self._seconds:
            line += f": {words.figures(self.result, self._seconds)}"
        self._display.summary(f"\n{line}" if self._can_ask else line, is_good=False)

    def _hint(self, text: str) -> None:
        click.echo(safe_text(text), err=True)
