"""Applies a project's fixes in memory, until none is left. One fix can uncover another."""

from collections.abc import Callable
from typing import NamedTuple

from ..diagnostics import FileDiagnostic
from ..project.cache import Cache, FileCache
from ..project.sources import Sources
from ..scan.analysis import Analysis
from .edits import Fix
from .fixes import fixes_of
from .trial import compatible, try_fixes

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


def repair(original: Sources, cache: Cache, may_change: Callable[[str], bool]) -> Repair:
    """Apply each fix that damages no file, in memory. No source file is written."""
    files = FileCache(cache)
    sources, analysis = original, Analysis(original, files)
    made: list[Fix] = []
    refused: set[str] = set()
    for _ in range(_MAX_ROUNDS):
        found = fixes_of(analysis, sources)
        fixes = compatible(fix for fix in found if may_change(fix.path) and fix.path not in refused)
        if not fixes:
            break
        trial = try_fixes(fixes, sources, analysis, files)
        refused |= trial.damaged
        if not trial.damaged:
            sources, analysis = trial.sources, trial.analysis
            made += fixes
    files.save()
    changes = {
        source.path: FileChange(source.data, sources.modules[name].data)
        for name, source in original.modules.items()
        if source.data != sources.modules[name].data
    }
    return Repair(made, changes, analysis.diagnostics)
