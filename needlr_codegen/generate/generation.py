"""From paths to the changes that would make the generated modules fresh.

`generate` writes those changes and `check` prints them, so the two cannot disagree.
"""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from needlr_core.discovery.modules import is_within

from ..atomic import replace_files
from ..diagnostics import ConfigError, FileDiagnostic
from ..project.cache import Cache
from ..project.layout import Selection, Unit, select
from ..project.sources import Sources
from .output import Change, Output, compare


class Outcome(NamedTuple):
    problems: list[FileDiagnostic]
    changes: list[Change]
    # The path of every selected generated module, changed or not.
    modules: list[Path]

    def is_blocked(self, *, strict: bool) -> bool:
        return any(strict or problem.is_error for problem in self.problems)


def plan(paths: Sequence[str], *, use_cache: bool) -> Outcome:
    problems: list[FileDiagnostic] = []
    outputs: list[Output] = []
    try:
        for selection in select(paths):
            sources = Sources(selection.project)
            found, generated = _generate(sources, cache_for(selection, use_cache=use_cache))
            problems += selected_problems(found, selection)
            outputs += [
                output
                for output in generated
                if any(is_within(output.unit, unit.name) for unit in selection.units)
            ]
    except ConfigError as error:
        return Outcome(list(error.problems), [], [])
    differences = list(map(compare, outputs))
    problems += [each for each in differences if isinstance(each, FileDiagnostic)]
    changes = [each for each in differences if isinstance(each, Change)]
    return Outcome(problems, changes, [Path(output.path) for output in outputs])


def generate(paths: Sequence[str], *, use_cache: bool, strict: bool) -> Outcome:
    """Make the changes, unless a problem stands in the way. Returns those that were made."""
    outcome = plan(paths, use_cache=use_cache)
    if outcome.is_blocked(strict=strict):
        return outcome._replace(changes=[])
    for change in outcome.changes:  # Never write what cannot load.
        compile(change.new, change.path, "exec", dont_inherit=True)
    try:
        replace_files({change.path: change.new.encode() for change in outcome.changes})
    except OSError as error:
        problem = FileDiagnostic.of_access("write", error.filename, error)
        return outcome._replace(problems=[*outcome.problems, problem], changes=[])
    return outcome


def cache_for(selection: Selection, *, use_cache: bool) -> Cache:
    return Cache(selection.project.folder if use_cache else None)


def selected_problems(
    problems: Iterable[FileDiagnostic], selection: Selection
) -> list[FileDiagnostic]:
    names = {unit.name for unit in selection.units}
    return [each for each in problems if not each.concerns or names.intersection(each.concerns)]


def _generate(sources: Sources, cache: Cache) -> tuple[list[FileDiagnostic], list[Output]]:
    if stored := cache.load("project", _fingerprint(sources, sources.generated)):
        return list(map(FileDiagnostic.from_json, stored[0])), list(map(Output._make, stored[1]))

    # Imported only now: with nothing changed, a run needs neither the scanner nor jinja2.
    from ..scan.analysis import Analysis
    from .render import render

    analysis = Analysis.of(sources, cache)
    declared = {
        unit: found
        for unit in [*sources.units, *sources.generated]
        if (found := analysis.declarations_of(unit)) or unit in sources.generated
    }
    outputs = [
        Output(unit.name, str(unit.output), render(unit, found, sources.project.config.exclude))
        for unit, found in declared.items()
    ]
    # A file that was refused for want of time or memory may pass on the next run.
    if not any(problem.code.startswith("NDL0") for problem in analysis.problems):
        # Keyed as the project will be once these modules are written.
        cache.store("project", _fingerprint(sources, declared), [analysis.problems, outputs])
    return analysis.problems, outputs


def _fingerprint(sources: Sources, generated: Iterable[Unit]) -> str:
    files = [(each.module, each.path, each.digest) for each in sources.modules.values()]
    inputs = (sources.project, sorted(generated), sources.problems, files)
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()
