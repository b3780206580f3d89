"""Works out the changes that would bring the generated modules up to date.

`generate` writes those changes and `check` prints them, so the two cannot disagree.
"""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from needlr_core.atomic import replace_files
from needlr_core.discovery.modules import is_within

from ..diagnostics import ConfigError, FileDiagnostic
from ..project.cache import Cache, FileCache
from ..project.guesses import guessed_layout
from ..project.layout import Project, Selection, SourcePackage, select
from ..project.sources import Sources
from ..scan.ahead import read_and_parse_ahead
from .output import Change, Output, compare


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
    diagnostics += [each for each in differences if isinstance(each, FileDiagnostic)]
    changes = [each for each in differences if isinstance(each, Change)]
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
    return [each for each in diagnostics if not each.concerns or names.intersection(each.concerns)]


def _generate(project: Project, cache: Cache) -> tuple[list[FileDiagnostic], list[Output]]:
    files = FileCache(cache)
    sources = read_and_parse_ahead(project, files)
    if stored := cache.load("project", _fingerprint(sources, sources.generated)):
        return list(map(FileDiagnostic.from_json, stored[0])), list(map(Output._make, stored[1]))

    # Imported only now: with nothing changed, a run needs neither the scanner nor jinja2.
    from ..scan.analysis import Analysis
    from .render import load_template, render

    load_template()  # Now, while the parser process is busy.
    analysis = Analysis(sources, files)
    files.save()
    declared = {
        package: found
        for package in [*sources.packages, *sources.generated]
        if (found := analysis.declarations_of(package)) or package in sources.generated
    }
    outputs = [
        Output(
            package.name,
            str(package.output),
            render(package, found, sources.project.config.exclude),
        )
        for package, found in declared.items()
    ]
    # Do not cache a file error: a file that ran out of time or memory may pass the next time.
    if not any(diagnostic.code.startswith("NDL0") for diagnostic in analysis.diagnostics):
        # The key counts these modules as written, so that the next run finds the entry.
        cache.store("project", _fingerprint(sources, declared), [analysis.diagnostics, outputs])
    return analysis.diagnostics, outputs


def _fingerprint(sources: Sources, generated: Iterable[SourcePackage]) -> str:
    files = sorted(
        [f"{each.module}\0{each.path}\0{each.digest}" for each in sources.modules.values()]
    )
    text = "\0".join([ascii((sources.project, sorted(generated), sources.diagnostics)), *files])
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
