"""`generate --watch`. Needs the `watch` extra."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import click

from needlr_core.discovery.modules import GENERATED

from ..diagnostics import ConfigError
from ..generate.generation import plan
from ..project.cache import FOLDER
from ..project.config import nearest_project
from ..project.layout import select
from ..project.packaging import SETTINGS_FILES
from .report import require_working_folder


def watch_and_run(paths: Sequence[str], run: Callable[[], object], *, use_cache: bool) -> None:
    """Call `run` now, and after each change that may matter, until interrupted."""
    with suppress(KeyboardInterrupt):
        while True:
            folders = _folders(paths)
            for number, changed in enumerate(_changes(folders)):
                require_working_folder()
                if _folders(paths) != folders:  # The configuration has changed.
                    break
                # Our own writing needs no new run, but an old module that git puts back does.
                is_output = number and all(path.endswith(f"{GENERATED}.py") for path in changed)
                if not is_output or plan(paths, use_cache=use_cache).changes:
                    # An editor's task clears its list of problems between these two lines.
                    click.echo("Checking...")
                    run()
                    click.echo("Done.")
                if number == 0:
                    click.echo("Watching for changes. Press Ctrl+C to stop.")


def _changes(folders: Sequence[Path]) -> Iterator[list[str]]:
    """Yields once as soon as the watcher is running, and then the paths of each change."""
    try:
        import watchfiles
    except ImportError:
        raise click.UsageError("--watch needs watchfiles: install the `watch` extra.") from None

    usual = watchfiles.DefaultFilter(ignore_dirs=[*watchfiles.DefaultFilter.ignore_dirs, FOLDER])

    def matters(change: watchfiles.Change, path: str) -> bool:
        name = os.path.basename(path)
        # A name with no dot is probably a folder.
        is_source = name.endswith(".py") or name in SETTINGS_FILES or "." not in name
        inner = min((path.removeprefix(str(folder)) for folder in folders), key=len)
        return is_source and usual(change, inner)

    batches = watchfiles.watch(
        *folders,
        watch_filter=matters,
        rust_timeout=200,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    return (
        [path for _, path in changes]
        for number, changes in enumerate(batches)
        if changes or number == 0
    )


def _folders(paths: Sequence[str]) -> list[Path]:
    given = [Path(path).resolve() for path in paths or ["."]]
    folders = {nearest_project(path) or (path if path.is_dir() else path.parent) for path in given}
    with suppress(ConfigError):  # Each run reports it, until it is fixed.
        for project, _ in select(paths):
            folders.update(project.library_roots, (package.root for package in project.packages))
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))
