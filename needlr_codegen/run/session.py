"""Runs a workflow, asks for what it waits for, goes on, and saves the result."""

import asyncio
import os
import shlex
import time
from contextlib import aclosing
from pathlib import Path
from typing import Any

import click
from agent_framework import Workflow

from needlr_core import (
    ConflictError,
    FormatError,
    RunFinished,
    StopReason,
    WorkflowResult,
    WorkflowRunError,
)
from needlr_core.atomic import replace_files
from needlr_core.runtime.graph.graph import Graph
from needlr_core.runtime.resume.start import resumed_state
from needlr_core.runtime.run.owner import Run, from_factory
from needlr_core.runtime.stop import RESUMABLE, WAITING

from ..escaping import safe_text, terminal
from ..trace import words
from . import prompts
from .display import Display
from .failures import CannotStartError, exit_text, failure_text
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


class Session:
    """One `needlr-gen run`. It asks while no event loop runs, so that Ctrl+C ends a prompt."""

    def __init__(
        self,
        runner: asyncio.Runner,
        signals: Signals,
        workflow: Workflow,
        previous: WorkflowResult | None,
        options: Options,
        display: Display,
        *,
        can_ask: bool,
    ) -> None:
        self.result = previous
        self._runner = runner
        self._signals = signals
        self._workflow = workflow
        self._options = options
        self._display = display
        self._can_ask = can_ask
        self._seconds = 0.0  # Since the last closing line, without the person's time.
        self._is_saved = False

    def run(self) -> int:
        """Returns the exit status."""
        try:
            if self._options.message is not None or self._is_resumable:
                self._exchange(self._options.message)
            else:
                self._chat()
            status = status_of(self.result, self._workflow)
        except KeyboardInterrupt:
            self._save()  # The interruption may have come while it was being saved.
            self._close_interrupted()
            status = self._signals.exit_status
        if (files := self._options.result_files) and self.result:
            if not self._is_saved:
                return status or UNFINISHED
            if self._is_resumable:
                resume = f"--resume {shlex.quote(str(files[0]))}"
                if self.result.stop_reason is StopReason.LIMIT:
                    resume += ", and a larger limit"
                self._hint(f"To go on, run it again with {resume}")
        elif status == WAITS:
            self._hint("To answer later, use --save FILE, and then --resume FILE on a terminal.")
        return status

    @property
    def _is_resumable(self) -> bool:
        return self.result is not None and self.result.stop_reason in RESUMABLE

    @property
    def _waits(self) -> bool:
        return status_of(self.result, self._workflow) == WAITS

    def _chat(self) -> None:
        self._display.summary("Type a message. Ctrl+D ends the chat.", is_good=True)
        self._save()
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
                self._save()
            else:
                self._call(message=message)
        except ConflictError as error:
            hint = "To answer on a terminal, use --resume FILE with no message."
            raise CannotStartError(f"{error}\n{hint}") from None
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
        except ValueError as error:  # Nothing has run, so the person can try again.
            click.secho(safe_text(str(error)), fg="red", err=True)
        return True

    def _call(self, **arguments: Any) -> None:
        started = time.monotonic()
        try:
            with self._display.running(is_resumed=arguments.get("message") is None):
                self._signals.run(self._runner, self._stream(arguments))
        except WorkflowRunError as error:
            self.result = error.result
            click.secho(f"Error: {failure_text(error)}", fg="red", err=True)
        except SystemExit as error:
            if not self._is_resumable:
                raise CannotStartError(exit_text(error)) from None
            click.secho(f"Error: {exit_text(error)}", fg="red", err=True)
        finally:
            self._seconds += time.monotonic() - started
            self._save()

    async def _stream(self, arguments: dict[str, Any]) -> None:
        run = Run(self._workflow, self._options.request_data, streams=True)
        await run.begin(previous=self.result, **arguments)
        try:
            async with aclosing(run.events()) as events:
                async for event in events:
                    self._display.show(event)
                    if isinstance(event, RunFinished):
                        self.result = event.result
        except BaseException as error:  # Such as a signal, `sys.exit`, or output that has closed.
            self.result = run.interrupted_result(error) or self.result
            raise

    def _save(self) -> None:
        if self.result is None:
            return
        self._is_saved = True
        for path in self._options.result_files:
            try:
                write_result(path, self.result)
            except OSError as error:
                self._is_saved = False
                click.echo(safe_text(f"Error: Cannot write {path}: {error.strerror}."), err=True)

    def _close_interrupted(self) -> None:
        line = "Interrupted"
        if self.result and self._seconds:
            line += f": {words.figures(self.result, self._seconds)}"
        self._display.summary(f"\n{line}" if self._can_ask else line, is_good=False)

    def _hint(self, text: str) -> None:
        click.echo(safe_text(text), err=True)


def read_result(path: Path) -> WorkflowResult:
    try:
        return WorkflowResult.from_json(path.read_bytes())
    except OSError as error:
        raise CannotStartError(f"Cannot read {path}: {error.strerror}.") from None
    except FormatError as error:
        raise CannotStartError(f"Cannot resume from {path}. {error}") from None


def check_writable(path: Path) -> None:
    """Fail now, and not after the model has been paid."""
    try:
        is_special = path.exists() and not path.is_file()
    except OSError as error:
        raise CannotStartError(f"Cannot write {path}: {error.strerror}.") from None
    if is_special:
        raise CannotStartError(f"Cannot write {path}: it is not a regular file.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise CannotStartError(f"Cannot write {path}: {folder} is not a writable folder.")


def write_result(path: Path, result: WorkflowResult) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_files({path: f"{result.to_json()}\n".encode()}, private=True)
