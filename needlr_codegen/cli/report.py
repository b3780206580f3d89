"""Formats problems for people, for programs and for GitHub."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from click import style

from .. import escaping
from ..diagnostics import FileDiagnostic, Place


def shown_path(path: str | Path) -> str:
    """Relative to the current folder, if it lies there."""
    here = Path.cwd()
    return Path(path).relative_to(here).as_posix() if Path(path).is_relative_to(here) else str(path)


def format_problems(problems: Iterable[FileDiagnostic], output_format: str) -> str:
    """Sorted by place. The colours of `text` are for `click.echo`, which drops them in a pipe."""
    return FORMATS[output_format](sorted(problems, key=lambda problem: problem[:3]))


def _position(place: Place) -> str:
    return escaping.terminal(f"{shown_path(place.path)}:{place.line}:{place.column}")


def _excerpt(place: Place) -> Iterator[str]:
    if place.excerpt.strip():
        gutter = style(f"{place.line:>6} |", fg="blue")
        yield f"{gutter} {escaping.terminal(place.excerpt.expandtabs(4))}"


def _text(problems: Sequence[FileDiagnostic]) -> str:
    lines = []
    for problem in problems:
        code = style(problem.code, fg="red" if problem.is_error else "yellow", bold=True)
        message = ("" if problem.is_error else "warning: ") + escaping.terminal(problem.message)
        lines.append(f"{style(_position(problem.place), bold=True)}: {code} {message}")
        lines += _excerpt(problem.place)
        if problem.related:
            lines += [f"  see also {_position(problem.related)}", *_excerpt(problem.related)]
        lines.append(f"  {style('hint:', fg='cyan')} {escaping.terminal(problem.hint)}")
    return "\n".join(lines)


def _json(problems: Sequence[FileDiagnostic]) -> str:
    def place(at: Place) -> dict[str, object]:
        return {"path": shown_path(at.path), "line": at.line, "column": at.column}

    records = [
        {
            **place(problem.place),
            "code": problem.code,
            "severity": _severity(problem),
            "message": problem.message,
            "hint": problem.hint,
            "related": problem.related and place(problem.related),
        }
        for problem in problems
    ]
    return json.dumps(records, indent=2)


def _github(problems: Sequence[FileDiagnostic]) -> str:
    lines = []
    for problem in problems:
        place = problem.place
        # Annotations are placed from the repository's root, wherever the step runs.
        workspace = os.environ.get("GITHUB_WORKSPACE")
        path = os.path.relpath(place.path, workspace) if workspace else shown_path(place.path)
        notes = [f"see also {_position(problem.related)}"] if problem.related else []
        body = "\n".join(map(escaping.terminal, [problem.message, *notes, f"hint: {problem.hint}"]))
        lines.append(
            f"::{_severity(problem)} file={escaping.github(path, is_property=True)},"
            f"line={place.line},col={place.column},title={problem.code}::{escaping.github(body)}"
        )
    return "\n".join(lines)


def _severity(problem: FileDiagnostic) -> str:
    return "error" if problem.is_error else "warning"


FORMATS: dict[str, Callable[[Sequence[FileDiagnostic]], str]] = {
    "text": _text,
    "json": _json,
    "github": _github,
}
