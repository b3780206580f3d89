"""`generate --watch`. Needs the `watch` extra."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import click

from needlr_core.discovery.modules import GENERATED

from .config import FILE_NAME, nearest_project
from .layout import select
from .problems import ConfigError


def watch_and_run(paths: Sequence[str], run: Callable[[], object]) -> None:
    """Call `run` now, and after each change that may matter, until interrupted."""
    try:
        import watchfiles
    except ImportError:
        raise click.UsageError("--watch needs watchfiles: install the `watch` extra.") from None

    usual = watchfiles.DefaultFilter()

    def matters(change: watchfiles.Change, path: str) -> bool:
        name = os.path.basename(path)
        if name.endswith(f"{GENERATED}.py"):  # Our own writing is no news.
            return change is watchfiles.Change.deleted
        is_source = name.endswith(".py") or name == FILE_NAME or "." not in name  # Or a folder.
        return is_source and ".needlr_cache" not in path and usual(change, path)

    # The first pass is a time-out, so the first run starts when no edit can be missed any more.
    batches = watchfiles.watch(
        *_folders(paths),
        watch_filter=matters,
        rust_timeout=200,
        yield_on_timeout=True,
        raise_interrupt=False,
        ignore_permission_denied=True,
    )
    for number, changes in enumerate(batches):
        if changes or number == 0:
            run()
        if number == 0:
            click.echo("Watching for changes. Press Ctrl+C to stop.")


def _folders(paths: Sequence[str]) -> list[Path]:
    given = [Path(path).resolve() for path in paths or ["."]]
    folders = {nearest_project(path) or (path if path.is_dir() else path.parent) for path in given}
    with suppress(ConfigError):  # Each run reports it, until it is mended.
        folders |= {unit.root for each in select(paths) for unit in each.project.units}
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))
