"""The command line."""

import errno
import io
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from needlr_core.errors import NeedlrError
from needlr_core.topology import rules

from .. import escaping
from ..diagnostics import ConfigError, FileDiagnostic, Place
from ..generate import generation
from ..generate.generation import Outcome
from ..project.store import Address, store_to_read
from . import report

FRESH, STALE, FAILED = 0, 1, 2


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Run `generate` when the arguments name no command."""
        own = (*self.commands, "--version", *ctx.help_option_names)
        # A first word that is no option and no path is left to click, as a mistyped command.
        if not args or (args[0] not in own and (args[0][:1] == "-" or os.path.exists(args[0]))):
            args = ["generate", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """Give one message for trouble with the machine, such as a full disk behind stdout."""
        try:
            return super().invoke(ctx)
        except ConfigError as error:
            _print_diagnostics(error.diagnostics, "text")
            sys.exit(FAILED)
        except NeedlrError as error:  # As from a store that cannot be reached.
            click.echo(f"Error: {escaping.terminal(' '.join(str(error).split()))}", err=True)
            sys.exit(FAILED)
        except RecursionError:
            click.echo("Error: a folder or a file is nested too deeply for Python.", err=True)
            sys.exit(FAILED)
        except OSError as error:
            if error.errno == errno.EPIPE:  # Click ends quietly after a reader such as `head`.
                raise
            report.require_working_folder()
            click.echo(f"Error: {escaping.terminal(str(error))}", err=True)
            sys.exit(FAILED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="needlr-agents", prog_name="needlr-gen")
def main() -> None:
    """Check agent topologies, and generate typed workflow helpers. With no command: generate.

    Exit status: 0 done or fresh, 1 stale or missing, 2 cannot generate.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # The encoding may not cover every name.
            stream.reconfigure(errors="backslashreplace")


def _scanning_command(function: Callable[..., None]) -> click.Command:
    """Add a command with the options that `generate`, `check` and `show` share."""
    decorators: list[Callable[[Any], Any]] = [
        click.option("--no-cache", is_flag=True, help="Neither read nor write .needlr_cache."),
        click.option(
            "--output-format",
            type=click.Choice(list(report.FORMATS)),
            default="text",
            help="How errors and warnings are written to stderr.",
        ),
        click.option("--strict", is_flag=True, help="Fail on warnings too."),
        click.argument(
            "paths", nargs=-1, metavar="[PATH]...", type=click.Path(exists=True, readable=False)
        ),
    ]
    for decorate in decorators:
        function = decorate(function)
    return main.command()(function)


@_scanning_command
@click.option("--watch", is_flag=True, help="Generate again on every change, until interrupted.")
def generate(
    paths: Sequence[str], strict: bool, output_format: str, no_cache: bool, watch: bool
) -> None:
    """Write the generated module of each package that is in a PATH, or that contains one."""

    def run() -> int:
        outcome = generation.generate(paths, use_cache=not no_cache, strict=strict)
        _print_diagnostics(outcome.diagnostics, output_format)
        if outcome.is_blocked(strict=strict):
            return FAILED
        for change in outcome.changes:
            click.echo(f"Wrote {escaping.terminal(report.shown_path(change.path))}")
        if not outcome.changes:
            click.echo(_all_fresh(outcome))
        return FRESH

    if not watch:
        sys.exit(run())
    from .watch import watch_and_run

    watch_and_run(paths, run, use_cache=not no_cache)


@_scanning_command
def check(paths: Sequence[str], strict: bool, output_format: str, no_cache: bool) -> None:
    """Fail if a generated module is stale or missing. Changes no source."""
    outcome = generation.plan(paths, use_cache=not no_cache)
    if outcome.is_blocked(strict=strict):
        _print_diagnostics(outcome.diagnostics, output_format)
        sys.exit(FAILED)
    hint = escaping.terminal(f"run `{shlex.join(['needlr-gen', 'generate', *paths])}`")
    stale = []
    for change in outcome.changes:
        name = report.shown_path(change.path)
        state = "missing" if change.old is None else "stale"
        for line in change.diff(name):
            colour = {"+": "green", "-": "red"}.get(line[:1])
            click.secho(escaping.terminal(line), fg=colour)
        click.echo(f"{escaping.terminal(name)} is {state}: {hint}")
        diagnostic = FileDiagnostic.of(rules.STALE_OUTPUT, Place(str(change.path)), state=state)
        stale.append(diagnostic._replace(hint=hint))
    # The text format has already reported each stale module, after its diff.
    _print_diagnostics(
        [*outcome.diagnostics, *(stale if output_format != "text" else [])], output_format
    )
    if not stale:
        click.echo(_all_fresh(outcome))
    sys.exit(STALE if stale else FRESH)


@_scanning_command
@click.option("--format", "style", type=click.Choice(["text", "mermaid", "json"]), default="text")
@click.option(
    "--workflow", metavar="NAME", help="Only this one: its declared name or its helper's."
)
def show(
    paths: Sequence[str],
    strict: bool,
    output_format: str,
    no_cache: bool,
    style: str,
    workflow: str | None,
) -> None:
    """Print the topology, with one diagram for each workflow."""
    from ..diagrams.describe import FORMATS, Description, describe

    try:
        found = describe(paths, use_cache=not no_cache)
    except ConfigError as error:
        found = Description(list(error.diagnostics), [], [])
    _print_diagnostics(found.diagnostics, output_format)
    if any(strict or diagnostic.is_error for diagnostic in found.diagnostics):
        sys.exit(FAILED)
    click.echo(FORMATS[style](found.diagrams_of(workflow)) or "No workflows found.")


@_scanning_command
@click.option("--diff", is_flag=True, help="Print the changes, and write nothing.")
def fix(paths: Sequence[str], strict: bool, output_format: str, no_cache: bool, diff: bool) -> None:
    """Apply the fixes that are certain, and change no other byte."""
    from .fix import plan_fixes, print_diff, summary, write_fixes

    planned = plan_fixes(paths, use_cache=not (no_cache or diff))
    if diff:
        print_diff(planned)
    elif failure := write_fixes(planned):
        _print_diagnostics([failure], output_format)
        sys.exit(FAILED)
    _print_diagnostics(planned.left, output_format)
    if not diff or output_format == "text":  # With a diff, stdout has nothing else.
        click.echo(summary(planned, is_written=not diff), err=diff)
    if any(strict or diagnostic.is_error for diagnostic in planned.left):
        sys.exit(FAILED)
    sys.exit(STALE if diff and planned.files else FRESH)


def _file_option(name: str, text: str) -> Callable[[Any], Any]:
    return click.option(name, type=click.Path(dir_okay=False, path_type=Path), help=text)


_factory_option = click.option(
    "--factory", metavar="MODULE:NAME", help="A factory, or a function that returns one."
)
_kwarg_option = click.option(
    "--kwarg", "kwargs", metavar="NAME=TEXT", multiple=True, help="Request data for the tools."
)
_limit_option = click.option(
    "--limit",
    "limits",
    metavar="NAME=NUMBER",
    multiple=True,
    help="Such as tokens=5000 or seconds=60.",
)
_store_option = click.option(
    "--store", metavar="PATH|URL", help="An SQLite file, or a PostgreSQL URL."
)


def _store_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--tenant", metavar="TEXT", help="The tenant of the conversation."),
        click.option("--owner", metavar="TEXT", help="The owner of the conversation."),
        _store_option,
    ):
        function = option(function)
    return function


def _address(
    conversation: str | None, owner: str | None, tenant: str | None, store: str | None
) -> Address | None:
    if conversation is not None:
        return Address(conversation, owner or "", tenant or "", store)
    if (owner, tenant, store) != (None, None, None):
        raise click.UsageError("--store, --owner and --tenant need --conversation ID.")
    return None


@main.command()
@click.argument("workflow")
@click.argument("message", required=False)
@_factory_option
@_kwarg_option
@_limit_option
@click.option("--json", "as_json", is_flag=True, help="Print only the result's JSON. Ask nothing.")
@click.option("--conversation", metavar="ID", help="Keep the run in this conversation, or go on.")
@_store_options
@_file_option("--save", "Store the result in a file, as the run goes.")
@_file_option("--resume", "Go on from a stored result, and write the new one back.")
@_file_option("--record", "Record the model's replies.")
@_file_option("--replay", "Take the replies from a recording, and call no model.")
def run(
    workflow: str,
    message: str | None,
    factory: str | None,
    kwargs: Sequence[str],
    limits: Sequence[str],
    as_json: bool,
    conversation: str | None,
    store: str | None,
    owner: str | None,
    tenant: str | None,
    **files: Path | None,
) -> None:
    """Run a workflow, and show it live. This imports your code.

    WORKFLOW is its declared name or its helper's. With no MESSAGE, it chats. A MESSAGE of "-" is
    read from standard input.

    Exit status: 0 ended, 1 failed, incomplete or at a limit, 2 cannot start, 3 waits for a person.
    """
    from .run_target import find_target, options_of

    try:
        address = _address(conversation, owner, tenant, store)
        options = options_of(message, kwargs, limits, as_json, address, files)
        code, topology = find_target(workflow, factory)
        from ..run.command import run as run_target  # Last, because Agent Framework loads slowly.

        sys.exit(run_target(code, topology, options))
    except KeyboardInterrupt:
        sys.exit(130)


@main.command()
@_factory_option
@_kwarg_option
@_limit_option
@_store_option
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one.")
def web(
    factory: str | None, kwargs: Sequence[str], limits: Sequence[str], store: str | None, port: int
) -> None:
    """Chat with the workflows in a browser on this machine. This imports your code."""
    import asyncio
    from importlib.util import find_spec

    from .run_target import find_code, limits_of, request_data_of

    if missing := [name for name in ("ag_ui", "fastapi", "mcp", "uvicorn") if not find_spec(name)]:
        raise click.UsageError(f"The page needs {', '.join(missing)}: install the `web` extra.")
    try:
        arguments = find_code(factory), store, port, request_data_of(kwargs), limits_of(limits)
        from ..web.command import serve  # Last, because Agent Framework loads slowly.

        asyncio.run(serve(*arguments))
    except KeyboardInterrupt:
        sys.exit(130)


@main.command()
@click.argument("file", type=click.Path(readable=False), required=False)
@click.option("--conversation", metavar="ID", help="Show its latest run, in place of a FILE.")
@_store_options
@click.option("--format", "style", type=click.Choice(["text", "html"]), default="text")
def trace(file: str | None, style: str, **names: str | None) -> None:
    """Show a stored result as a timeline: turns, tool calls, tokens, and why it stopped."""
    address = _address(**names)
    source = address or file
    if source is None or (address and file):
        raise click.UsageError("Give either a FILE or --conversation ID.")
    from ..trace.command import print_trace

    sys.exit(FRESH if print_trace(source, style) else FAILED)


@main.command()
@click.option(
    "--status", type=click.Choice(["running", "waiting", "interrupted", "stopped", "ended"])
)
@_store_options
@click.option("--check", is_flag=True, help="Name those that your code could not go on with.")
@_factory_option
def conversations(
    store: str | None, check: bool, factory: str | None, **filters: str | None
) -> None:
    """List the stored conversations, oldest change first. --check imports your code.

    Exit status: 0 done, 1 the check named a conversation, 2 cannot read the store or the code.
    """
    import asyncio

    url = store_to_read(store)
    if check:
        from ..conversations.check import check_conversations
        from .run_target import find_code

        fits = asyncio.run(check_conversations(url, find_code(factory), **filters))
        sys.exit(FRESH if fits else STALE)
    from ..conversations.listing import print_conversations

    asyncio.run(print_conversations(url, **filters))


@main.command()
@click.argument("name")
def init(name: str) -> None:
    """Make a small project in the new folder NAME. It runs with no key."""
    from ..init.create import InitError, create_project

    try:
        files = create_project(name)
    except InitError as error:
        click.echo(f"Error: {escaping.terminal(str(error))}", err=True)
        sys.exit(FAILED)
    for file in files:
        click.echo(f"Wrote {file.as_posix()}")
    click.echo(f"\nTo try it:\n  cd {name}")
    click.echo('  needlr-gen run TriageAgent "Was invoice 7 charged twice?"')
    click.echo("  needlr-gen web")


@main.command()
@click.argument("code")
def explain(code: str) -> None:
    """Print a rule, with a wrong and a right example."""
    from .explain import explain as explain_rule

    if (rule := rules.RULES.get(code.upper())) is None:
        raise click.UsageError(f"No rule is {code!r}. The codes are {', '.join(rules.RULES)}.")
    click.echo(explain_rule(rule), nl=False)


@main.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # Some editors add it.
def server() -> None:
    """Run a language server for an editor, on standard input and output."""
    try:
        from ..server.features import serve
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("pygls", "lsprotocol"):
            raise
        raise click.UsageError("The server needs pygls: install the `lsp` extra.") from None
    serve()


def _print_diagnostics(diagnostics: Sequence[FileDiagnostic], output_format: str) -> None:
    if text := report.format_diagnostics(diagnostics, output_format):
        click.echo(text, err=True, color=False if os.environ.get("NO_COLOR") else None)


def _all_fresh(outcome: Outcome) -> str:
    count = len(outcome.modules)
    if not count:
        return "No agents found. If there are some, list their packages in [tool.needlr] paths."
    return "1 generated module is fresh." if count == 1 else f"{count} generated modules are fresh."
