"""Scans the project, and writes the table, the links that no test took, and the verdict."""

from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from click import unstyle

from needlr_core.topology.links import Link

from .. import escaping
from ..cli.report import format_diagnostics, shown_path
from ..diagnostics import ConfigError, FileDiagnostic
from ..generate.generation import cache_for, selected_diagnostics
from ..project.layout import select
from ..project.sources import Sources
from ..scan.analysis import Analysis
from .declared import DeclaredLink, declared_links


class Report(NamedTuple):
    """What pytest prints. It has a verdict if a share is required."""

    lines: list[str]
    verdict: str = ""
    fails: bool = False


def report_on(paths: Sequence[Path], taken: Collection[Link], required: Decimal | None) -> Report:
    declared, errors = _scan(paths, taken)
    if errors:
        lines = unstyle(format_diagnostics(errors, "text")).splitlines()
        return _without_share([*lines, "Fix these errors to get a report."], required)
    if not declared:
        folders = escaping.terminal(", ".join(map(str, paths)))
        nothing = f"No handoff, delegation, edge, loop or stop condition is declared in {folders}."
        return _without_share([nothing], required)

    declared.sort(key=lambda link: link.place[:3])
    lines = list(_table(declared))
    if missing := [link for link in declared if not link.is_taken]:
        lines += ["", "No test took:"]
        lines += (
            escaping.terminal(f"{shown_path(place.path)}:{place.line}: {name}")
            for place, name, _ in missing
        )
    if required is None:
        return Report(lines)
    count = len(declared) - len(missing)
    total = f"Total: {count * 10_000 // len(declared) / 100:.2f}%"
    if count * 100 < required * len(declared):
        return Report(lines, f"FAIL Required coverage of {required:f}% not reached. {total}", True)
    return Report(lines, f"Required coverage of {required:f}% reached. {total}")


def _scan(
    paths: Sequence[Path], taken: Collection[Link]
) -> tuple[list[DeclaredLink], Sequence[FileDiagnostic]]:
    """The declared links, and the errors that make that list unsure."""
    declared: list[DeclaredLink] = []
    errors: list[FileDiagnostic] = []
    try:
        for selection in select([str(path) for path in paths]):
            analysis = Analysis.of(Sources(selection.project), cache_for(selection, use_cache=True))
            diagnostics = selected_diagnostics(analysis.diagnostics, selection)
            errors += (found for found in diagnostics if found.is_error)
            if not errors:
                declared += declared_links(analysis, selection.packages, taken)
    except ConfigError as error:
        errors += error.diagnostics
    return declared, errors


def _without_share(lines: list[str], required: Decimal | None) -> Report:
    if not required:
        return Report(lines)
    return Report(lines, f"FAIL Required coverage of {required:f}% could not be measured.", True)


def _table(declared: Sequence[DeclaredLink]) -> Iterator[str]:
    files = {
        escaping.terminal(shown_path(path)): list(links)
        for path, links in groupby(declared, key=lambda link: link.place.path)
    }
    width = max(map(len, ["TOTAL", *files]))

    def row(name: str, links: Sequence[DeclaredLink]) -> str:
        count = sum(link.is_taken for link in links)
        share = count * 100 // len(links)  # Rounded down, so that 100% means all.
        return f"{name:{width}} {len(links):7} {len(links) - count:6} {share:5}%"

    header = f"{'Name':{width}}   Links   Miss  Cover   Missing"
    yield from (header, "-" * len(header))
    for name, links in files.items():
        lines = dict.fromkeys(str(link.place.line) for link in links if not link.is_taken)
        yield f"{row(name, links)}   {', '.join(lines)}".rstrip()
    yield from ("-" * len(header), row("TOTAL", declared))
