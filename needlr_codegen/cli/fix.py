"""`needlr-gen fix`: writes the fixes that are certain, or shows them as a diff."""

import os
import sys
from collections.abc import Iterator, Sequence
from difflib import diff_bytes, unified_diff
from io import BytesIO
from pathlib import Path

import click

from needlr_core.atomic import replace_files
from needlr_core.topology import rules

from .. import escaping
from ..diagnostics import ConfigError, FileDiagnostic, Place
from ..fix.trial import FileChange, Repair, repair
from ..generate.generation import cache_for, selected_diagnostics
from ..project.layout import select
from ..project.sources import Sources
from .report import shown_path


def plan_fixes(paths: Sequence[str], *, use_cache: bool) -> Repair:
    """The fixes of every selected project. Only a file that lies in one of the paths changes."""
    allowed = [Path(path).resolve() for path in paths]

    def may_change(path: str) -> bool:
        return not allowed or any(map(Path(path).resolve().is_relative_to, allowed))

    total = Repair([], {}, [])
    try:
        for selection in select(paths):
            cache = cache_for(selection, use_cache=use_cache)
            found = repair(Sources(selection.project), cache, may_change)
            total.fixes.extend(found.fixes)
            total.files.update(found.files)
            total.left.extend(selected_diagnostics(found.left, selection))
    except ConfigError as error:
        return Repair([], {}, list(error.diagnostics))
    return total


def write_fixes(planned: Repair) -> FileDiagnostic | None:
    """Write the files and list the fixes, or return why that cannot be done."""
    try:
        for path, change in planned.files.items():
            if Path(path).read_bytes() != change.old:
                problem = "it changed while the command ran"
                found = FileDiagnostic.of(
                    rules.FILE_ACCESS, Place(path), action="fix", problem=problem
                )
                return found._replace(hint="run the command again")
        replace_files({Path(path): change.new for path, change in planned.files.items()})
    except OSError as error:
        return FileDiagnostic.of_access("write", error.filename, error)
    for fix in sorted(planned.fixes, key=lambda fix: fix.edits[-1].place):
        place = fix.edits[-1].place
        line = f"{shown_path(place.path)}:{place.line}: fixed {fix.diagnostic.code}: {fix.title}"
        click.echo(escaping.terminal(line))
    return None


def print_diff(planned: Repair) -> None:
    """A pipe gets the exact bytes, so that `patch` can apply them."""
    for path, change in sorted(planned.files.items()):
        for line in _diff(os.fsencode(shown_path(path)), change):
            if sys.stdout.isatty():
                text = line.decode(errors="replace").rstrip("\r\n").expandtabs(4)
                click.secho(escaping.terminal(text), fg={"+": "green", "-": "red"}.get(text[:1]))
            else:
                click.echo(line, nl=False)


def summary(planned: Repair, *, is_written: bool) -> str:
    left = f"{_count(len(planned.left), 'problem')} left."
    if not planned.fixes:
        return f"Nothing to fix for certain. {left}" if planned.left else "Nothing to fix."
    done = f"{_count(len(planned.fixes), 'problem')} in {_count(len(planned.files), 'file')}"
    return f"{'Fixed' if is_written else 'Would fix'} {done}. {left}"


def _diff(name: bytes, change: FileChange) -> Iterator[bytes]:
    old, new = (BytesIO(data).readlines() for data in change)
    for line in diff_bytes(unified_diff, old, new, name, name):
        if line.endswith(b"\n"):
            yield line
        else:
            yield from (line + b"\n", b"\\ No newline at end of file\n")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
