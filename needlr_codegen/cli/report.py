"""Formats diagnostics for people, for programs and for GitHub."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from click import UsageError, style

from .. import escaping
from ..diagnostics import FileDiagnostic, Place


def require_working_folder() -> None:
    try:
        os.getcwd()
    except FileNotFoundError:
        raise UsageError("The working folder has been removed.") from None


def shown_path(path: str | Path) -> str:
    """The path relative to the current folder, if it is inside that folder."""
    here = Path.cwd()
    return Path(path).relative_to(here).as_posix() if Path(path).is_relative_to(here) else str(path)


def format_diagnostics(diagnostics: Iterable[FileDiagnostic], output_format: str) -> str:
    """The report, sorted by place. Text has colours, which `click.echo` removes in a pipe."""
    return FORMATS[output_format](sorted(diagnostics, key=lambda diagnostic: diagnostic[:3]))


def _position(place: Place) -> str:
    return escaping.terminal(f"{shown_path(place.path)}:{place.line}:{place.column}")


def _excerpt(place: Place) -> Iterator[str]:
    if place.excerpt.strip():
        gutter = style(f"{place.line:>6} |", fg="blue")
        yield f"{gutter} {escaping.terminal(place.excerpt.expandtabs(4))}"


def _text(diagnostics: Sequence[FileDiagnostic]) -> str:
    lines = []
    for diagnostic in diagnostics:
        code = style(diagnostic.code, fg="red" if diagnostic.is_error else "yellow", bold=True)
        message = ("" if diagnostic.is_error else "warning: ") + escaping.terminal(
            diagnostic.message
        )
        lines.append(f"{style(_position(diagnostic.place), bold=True)}: {code} {message}")
        lines += _excerpt(diagnostic.place)
        if diagnostic.related:
            lines += [f"  see also {_position(diagnostic.related)}", *_excerpt(diagnostic.related)]
        lines.append(f"  {style('hint:', fg='cyan')} {escaping.terminal(diagnostic.hint)}")
    return "\n".join(lines)


def _json(diagnostics: Sequence[FileDiagnostic]) -> str:
    def place(at: Place) -> dict[str, object]:
        return {"path": shown_path(at.path), "line": at.line, "column": at.column}

    records = [
        {
            **place(diagnostic.place),
            "code": diagnostic.code,
            "severity": _severity(diagnostic),
            "message": diagnostic.message,
            "hint": diagnostic.hint,
            "related": diagnostic.related and place(diagnostic.related),
        }
        for diagnostic in diagnostics
    ]
    return json.dumps(records, indent=2)


def _github(diagnostics: Sequence[FileDiagnostic]) -> str:
    lines = []
    for diagnostic in diagnostics:
        place = diagnostic.place
        # GitHub wants paths relative to the repository's root, not to the current folder.
        workspace = os.environ.get("GITHUB_WORKSPACE")
        path = os.path.relpath(place.path, workspace) if workspace else shown_path(place.path)
        notes = [f"see also {_position(diagnostic.related)}"] if diagnostic.related else []
        body = "\n".join(
            map(escaping.terminal, [diagnostic.message, *notes, f"hint: {diagnostic.hint}"])
        )
        lines.append(
            f"::{_severity(diagnostic)} file={escaping.github(path, is_property=True)},"
            f"line={place.line},col={place.column},title={diagnostic.code}::{escaping.github(body)}"
        )
    return "\n".join(lines)


def _severity(diagnostic: FileDiagnostic) -> str:
    return "error" if diagnostic.is_error else "warning"


FORMATS: dict[str, Callable[[Sequence[FileDiagnostic]], str]] = {
    "text": _text,
    "json": _json,
    "github": _github,
}
