"""Checks what it can before the run, chooses the display, and ends the process cleanly."""

import asyncio
import os
import sys
from contextlib import nullcontext, redirect_stdout

import click

from needlr_core.runtime.stop import RESUMABLE

from . import prompts
from .display import Display, PlainDisplay
from .failures import CannotStartError, safe_logging
from .loading import load_workflow
from .options import Options, Target
from .session import Session, check_writable, read_result
from .signals import Signals


def run(target: Target, options: Options) -> int:
    """Returns the exit status."""
    can_ask = _is_on_terminal() and not options.as_json
    previous = read_result(options.resume) if options.resume else None
    if options.message is None and not can_ask:
        if previous is None:
            raise CannotStartError("Give a MESSAGE. A chat needs a terminal, and no --json.")
        if previous.stop_reason not in RESUMABLE:
            raise CannotStartError(f"The run in {options.resume} is over. Give a MESSAGE.")
    for path in filter(None, (*options.result_files, options.record)):
        check_writable(path)
    if can_ask:
        prompts.prepare_input()
    runner, signals, stdout = asyncio.Runner(), Signals(), sys.stdout
    # What the user's code prints must not get into the JSON.
    printing = redirect_stdout(sys.stderr) if options.as_json else nullcontext()
    with safe_logging(), printing:
        try:
            workflow = runner.run(load_workflow(target, options))
            display = _display(options)
            session = Session(
                runner, signals, workflow, previous, options, display, can_ask=can_ask
            )
            with signals.handled():
                status = session.run()
            if options.as_json and session.result:
                click.echo(session.result.to_json(), file=stdout)
            return status
        finally:
            _close(runner, signals)


def _is_on_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def _display(options: Options) -> Display:
    if options.as_json:
        return Display()
    if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        return PlainDisplay()
    from .live import LiveDisplay

    return LiveDisplay()


def _close(runner: asyncio.Runner, signals: Signals) -> None:
    """Close the loop once sync tools end, as nothing can cancel them. Ctrl+C ends the wait."""
    try:
        runner.close()
    except KeyboardInterrupt:
        os._exit(signals.exit_status)
