"""Checks what it can before the run, chooses the display, and ends the process cleanly."""

import asyncio
import os
import sys
from contextlib import AsyncExitStack, nullcontext, redirect_stdout

import click

from needlr_core.topology.topology import Topology

from ..project.store import open_store, store_to_write
from . import prompts
from .display import Display, PlainDisplay
from .failures import CannotStartError, safe_logging
from .keeping import ConversationKeeper, FileKeeper, Keeper, check_writable, read_result
from .loading import load_workflow
from .options import Code, Options
from .session import Session, can_go_on
from .signals import Signals


def run(code: Code, topology: Topology, options: Options) -> int:
    """Returns the exit status."""
    can_ask = _is_on_terminal() and not options.as_json
    for path in filter(None, (*options.result_files, options.record)):
        check_writable(path)
    if can_ask:
        prompts.prepare_input()
    runner, signals, stdout = asyncio.Runner(), Signals(), sys.stdout
    # What the user's code prints must not get into the JSON.
    printing = redirect_stdout(sys.stderr) if options.as_json else nullcontext()
    opened = AsyncExitStack()
    with safe_logging(), printing:
        try:
            keeper = runner.run(_open_keeper(options, opened))
            if options.message is None and not can_ask:
                _check_has_work(keeper)
            loading = load_workflow(code, topology, options, resumes=keeper.result is not None)
            workflow, display = runner.run(loading), _display(options)
            session = Session(runner, signals, workflow, keeper, options, display, can_ask=can_ask)
            with signals.handled():
                status = session.run()
            if options.as_json and session.result:
                click.echo(session.result.to_json(), file=stdout)
            return status
        finally:
            _close(runner, signals, opened)


async def _open_keeper(options: Options, opened: AsyncExitStack) -> Keeper:
    if address := options.conversation:
        store = await opened.enter_async_context(open_store(store_to_write(address.store)))
        conversation = store.conversation(address.id, owner=address.owner, tenant=address.tenant)
        return ConversationKeeper(conversation, address, await conversation.result())
    previous = read_result(options.resume) if options.resume else None
    keeper = FileKeeper(options.result_files, previous)
    if previous and options.save:  # It must exist even if nothing runs.
        await keeper.keep(previous)
    return keeper


def _check_has_work(keeper: Keeper) -> None:
    if keeper.result is None:
        raise CannotStartError("Give a MESSAGE. A chat needs a terminal, and no --json.")
    if not can_go_on(keeper.result):
        raise CannotStartError("That run is over. Give a MESSAGE.")


def _is_on_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def _display(options: Options) -> Display:
    if options.as_json:
        return Display()
    if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        return PlainDisplay()
    from .live import LiveDisplay

    return LiveDisplay()


def _close(runner: asyncio.Runner, signals: Signals, opened: AsyncExitStack) -> None:
    """Close the loop once sync tools end, as nothing can cancel them. Ctrl+C ends the wait."""
    try:
        runner.run(opened.aclose())
        runner.close()
    except KeyboardInterrupt:
        os._exit(signals.exit_status)
