"""Applies fixes in memory, and keeps only those whose result is sound."""

import ast
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from ..diagnostics import FileDiagnostic
from ..project.cache import Cache, FileCache
from ..project.sources import Sources
from ..scan.analysis import Analysis
from .edits import Edit, Fix, apply_edits
from .fixes import fixes_of

# Far more than any project needs. It keeps a fix that does not help from running forever.
_MAX_ROUNDS = 20


class Trial(NamedTuple):
    """The project after some fixes."""

    sources: Sources
    analysis: Analysis
    # The paths of the files whose fixes went wrong. If there is one, do not use `sources`.
    damaged: set[str]


def try_fixes(fixes: list[Fix], sources: Sources, analysis: Analysis, files: FileCache) -> Trial:
    """Apply fixes that `compatible` chose, and analyse the result.

    A file is damaged if it no longer parses, if it gains or loses a class or a decorated function,
    or if a mistake is still there after its fix.
    """
    edits: dict[str, list[Edit]] = {}
    for fix in fixes:
        edits.setdefault(fix.path, []).extend(fix.edits)
    changed = [source for source in sources.modules.values() if source.path in edits]
    texts = {}
    for source in changed:
        with suppress(UnicodeError):  # Then its mistakes are still there.
            texts[source.path] = apply_edits(source.data, edits[source.path])
    edited = sources.with_buffers(texts)
    after = Analysis(edited, files, earlier=analysis)
    damaged = {
        source.path
        for source in changed
        if _outline(after, source.module) != _outline(analysis, source.module)
        or (not _is_python(edited.modules[source.module].data) and _is_python(source.data))
    }
    gone = Counter(map(_identity, analysis.diagnostics))
    gone.subtract(map(_identity, after.diagnostics))
    damaged.update(fix.path for fix in fixes if gone[_identity(fix.diagnostic)] < 1)
    return Trial(edited, after, damaged)


def compatible(fixes: Iterable[Fix]) -> list[Fix]:
    """Leave out a fix that another makes too. Of different imports in a file, one waits."""
    chosen: dict[tuple[Edit, ...], Fix] = {}
    imports: dict[str, Edit] = {}
    for fix in fixes:
        first = fix.edits[0]
        is_insertion = first.place.column == first.place.end_column
        is_import = is_insertion and not first.text.startswith("@")
        if not is_import or imports.setdefault(fix.path, first) == first:
            chosen.setdefault(fix.edits, fix)
    return list(chosen.values())


def sound_fixes(
    fixes: list[Fix], sources: Sources, analysis: Analysis, files: FileCache
) -> list[Fix]:
    """Those of the fixes that damage no file."""
    is_sound: dict[tuple[Edit, ...], bool] = {}
    while batch := compatible(fix for fix in fixes if fix.edits not in is_sound):
        damaged = try_fixes(batch, sources, analysis, files).damaged
        is_sound |= {fix.edits: fix.path not in damaged for fix in batch}
    return [fix for fix in fixes if is_sound[fix.edits]]


def _identity(diagnostic: FileDiagnostic) -> tuple[str, str, str]:
    """What stays the same when lines move."""
    return diagnostic.place.path, diagnostic.code, diagnostic.message


def _outline(analysis: Analysis, module: str) -> list[str] | None:
    parsed = analysis.parsed.parse(module)
    return None if parsed is None else [definition.name for definition in parsed.definitions]


def _is_python(data: bytes) -> bool:
    """Whether Python parses it. It is stricter than libcst, but may not know newer syntax."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(data)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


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
