"""Works out the changes that would bring the generated modules up to date.

`generate` writes those changes and `check` prints them, so the two cannot disagree.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from needlr_core.atomic import replace_files
from needlr_core.discovery.modules import is_within

from ..diagnostics import ConfigError, FileDiagnostic
from ..project.cache import Cache, FileCache, file_key, key_of
from ..project.layout import Project, Selection, guessed_layout, select
from ..project.packages import SourcePackage
from ..project.sources import Source, Sources
from .output import Change, Output, compare

if TYPE_CHECKING:
    from needlr_core.topology.declarations import Declaration

    from ..scan.helper_types import HelperTypes

# Imports are near the top of a file, and searching all of every file would slow each run.
_HEAD_BYTES = 4096


class Outcome(NamedTuple):
    """What a run of the generator found."""

    diagnostics: list[FileDiagnostic]
    changes: list[Change]
    # The path of every selected generated module, changed or not.
    modules: list[Path]

    def is_blocked(self, *, strict: bool) -> bool:
        return any(strict or diagnostic.is_error for diagnostic in self.diagnostics)


def plan(paths: Sequence[str], *, use_cache: bool, with_members: bool = True) -> Outcome:
    """Find the changes and the broken rules, and write no generated module."""
    diagnostics: list[FileDiagnostic] = []
    outputs: list[Output] = []
    try:
        for selection in select(paths, with_members=with_members):
            found, generated = _generate(
                selection.project, cache_for(selection, use_cache=use_cache)
            )
            diagnostics += selected_diagnostics(found, selection)
            written = {output.package for output in generated}
            for package in selection.packages:
                if package.name in written:
                    diagnostics += guessed_layout(selection.project, package)
            outputs += [
                output
                for output in generated
                if any(is_within(output.package, package.name) for package in selection.packages)
            ]
    except ConfigError as error:
        return Outcome(list(error.diagnostics), [], [])
    differences = list(map(compare, outputs))
    diagnostics += [
        difference for difference in differences if isinstance(difference, FileDiagnostic)
    ]
    changes = [difference for difference in differences if isinstance(difference, Change)]
    return Outcome(diagnostics, changes, [Path(output.path) for output in outputs])


def generate(
    paths: Sequence[str], *, use_cache: bool, strict: bool, with_members: bool = True
) -> Outcome:
    """Write the changes, unless a broken rule blocks them. The outcome lists those written."""
    outcome = plan(paths, use_cache=use_cache, with_members=with_members)
    if outcome.is_blocked(strict=strict):
        return outcome._replace(changes=[])
    try:
        replace_files({change.path: change.new.encode() for change in outcome.changes})
    except OSError as error:
        diagnostic = FileDiagnostic.of_access("write", error.filename, error)
        return outcome._replace(diagnostics=[*outcome.diagnostics, diagnostic], changes=[])
    return outcome


def cache_for(selection: Selection, *, use_cache: bool) -> Cache:
    return Cache(selection.project.folder if use_cache else None)


def selected_diagnostics(
    diagnostics: Iterable[FileDiagnostic], selection: Selection
) -> list[FileDiagnostic]:
    names = {package.name for package in selection.packages}
    return [
        diagnostic
        for diagnostic in diagnostics
        if not diagnostic.concerns or names.intersection(diagnostic.concerns)
    ]


def _generate(project: Project, cache: Cache) -> tuple[list[FileDiagnostic], list[Output]]:
    files = FileCache(cache)
    sources = _read_and_parse_ahead(project, files)
    if stored := cache.load("project", _fingerprint(sources, sources.generated)):
        return list(map(FileDiagnostic.from_json, stored[0])), list(map(Output._make, stored[1]))

    # Imported only now: with nothing changed, a run does not need the scanner.
    from ..scan.analysis import Analysis

    analysis = Analysis(sources, files)
    declared = {
        package: found
        for package in [*sources.packages, *sources.generated]
        if (found := analysis.declarations_of(package)) or package in sources.generated
    }
    exclude = project.config.exclude
    types = analysis.types_of(declared)
    outputs = [
        _output(package, found, types[package], exclude, files)
        for package, found in declared.items()
    ]
    files.save()
    # Do not cache a file error: a file that ran out of time or memory may pass the next time.
    if not any(diagnostic.code.startswith("NDL0") for diagnostic in analysis.diagnostics):
        # The key counts these modules as written, so that the next run finds the entry.
        cache.store("project", _fingerprint(sources, declared), [analysis.diagnostics, outputs])
    return analysis.diagnostics, outputs


def _output(
    package: SourcePackage,
    declarations: Sequence["Declaration"],
    types: Mapping[str, "HelperTypes"],
    exclude: Sequence[str],
    files: FileCache,
) -> Output:
    """A package's generated module. It is rendered again only if what it shows has changed."""

    def text() -> str:
        from .render import render  # jinja2 is slow to import.

        return render(package, declarations, types, exclude)

    stated = [(declaration.ref, declaration.statements) for declaration in declarations]
    key = key_of("module", package, stated, repr(types), exclude)
    return Output(package.name, str(package.output), files.get(key, text))


def _fingerprint(sources: Sources, generated: Iterable[SourcePackage]) -> str:
    files = sorted((name, source.path, source.digest) for name, source in sources.modules.items())
    return key_of("project", sources.project, sorted(generated), sources.diagnostics, files)


def _read_and_parse_ahead(project: Project, files: FileCache) -> Sources:
    """Read the sources, and begin to parse each one that the scanner will surely ask for.

    A wrong guess would start the parser process in every run, as its summary is never cached.
    """

    def parse_ahead(source: Source) -> None:
        if source.data.find(b"needlr_core", 0, _HEAD_BYTES) < 0:
            return
        key = file_key(source.digest)
        if key not in files and _decorator_names().search(source.data):
            from ..scan.parse.process import shared_parser

            files.expect(key, shared_parser().submit(source.data).result)

    return Sources(project, on_read=parse_ahead)


@cache
def _decorator_names() -> re.Pattern[bytes]:
    from needlr_core.topology.decorator_specs import DECORATORS

    return re.compile(rf"\b(?:{'|'.join(DECORATORS)})\b".encode())
