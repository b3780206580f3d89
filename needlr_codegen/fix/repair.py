"""Applies a project's fixes in memory, until none is left. One fix can uncover another."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

from ..diagnostics import FileDiagnostic
from ..project.cache import Cache
from ..project.sources import Sources
from ..scan.analysis import Analysis
from .edits import Edit, Fix, apply_edits
from .fixes import fixes_of

# Far more than any project needs. It keeps a fix that does not help from running forever.
_MAX_ROUNDS = 20


class FileChange(NamedTuple):
    old: bytes
    new: bytes


class Repair(NamedTuple):
    """The fixes that were made, the files that they change, and the diagnostics that remain."""

    fixes: list[Fix]
    files: dict[str, FileChange]
    left: list[FileDiagnostic]


def repair(sources: Sources, cache: Cache, may_change: Callable[[str], bool]) -> Repair:
    """It changes `sources`, and writes no source file."""
    before = {source.path: source.data for source in sources.modules.values()}
    made: list[Fix] = []
    rounds_left = _MAX_ROUNDS
    while True:
        analysis = Analysis.of(sources, cache)
        chosen = _compatible(
            [fix for fix in fixes_of(analysis, sources) if may_change(fix.edits[0].place.path)]
        )
        if not chosen or not rounds_left:
            break
        rounds_left -= 1
        made += chosen
        _apply(sources, [edit for fix in chosen for edit in fix.edits])
    files = {
        source.path: FileChange(before[source.path], source.data)
        for source in sources.modules.values()
        if source.data != before[source.path]
    }
    return Repair(made, files, analysis.diagnostics)


def _compatible(fixes: list[Fix]) -> list[Fix]:
    """Leave out a fix that another makes too. Of different imports in a file, one waits."""
    chosen: dict[tuple[Edit, ...], Fix] = {}
    imports: dict[str, Edit] = {}
    for fix in fixes:
        first = fix.edits[0]
        is_insertion = first.place.column == first.place.end_column
        is_import = is_insertion and not first.text.startswith("@")
        if not is_import or imports.setdefault(first.place.path, first) == first:
            chosen.setdefault(fix.edits, fix)
    return list(chosen.values())


def _apply(sources: Sources, edits: list[Edit]) -> None:
    for name, source in sources.modules.items():
        if own := [edit for edit in edits if edit.place.path == source.path]:
            data = apply_edits(source.data, own)
            digest = hashlib.sha256(data).hexdigest()
            sources.modules[name] = source._replace(data=data, digest=digest)
