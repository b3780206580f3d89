"""Writes out the text of a generated module."""

import keyword
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import jinja2

from needlr_core.discovery import index
from needlr_core.discovery.modules import generated_name
from needlr_core.topology.declarations import Declaration, Kind
from needlr_core.topology.project import Helper, helpers_of

from .. import escaping
from ..project.layout import Unit
from ..scan.parse.text import fold
from .output import HEADER


class _Module(NamedTuple):
    # Its dotted name, less the package's.
    suffix: str
    # What follows `from` in an import of it; None if no import statement can name it.
    source: str | None
    entries: dict[str, index.Entry]


class _Function(NamedTuple):
    name: str
    kind: str
    workflow: str
    # For a handoff, the initial agent's dotted path, less the package's.
    initial: str
    members: list[str]


def render(unit: Unit, declarations: Sequence[Declaration], exclude: Sequence[str]) -> str:
    """The text depends on this package's declarations alone, and not on their order."""
    ordered = sorted(declarations, key=lambda each: each.ref)
    modules = [
        _Module(
            name.removeprefix(unit.name),
            _import_source(unit, name),
            {each.ref.name: index.entry(each, unit.name) for each in group},
        )
        for name, group in groupby(ordered, key=lambda each: each.ref.module)
    ]
    # Of helpers that collide, which only `ignore` lets through, the first is kept.
    helpers = {each.function: each for each in reversed(helpers_of(ordered)) if each.function}
    return _template().render(
        header=HEADER,
        format=index.FORMAT,
        own_suffix=generated_name("", is_package=unit.is_package),
        exclude=tuple(sorted(set(exclude))),
        modules=modules,
        functions=[_function(name, helpers[name], unit) for name in sorted(helpers)],
    )


def _function(name: str, helper: Helper, unit: Unit) -> _Function:
    first = helper.agents[0]
    if helper.kind is Kind.HANDOFF:
        targets = [handoff.target for handoff in first.handoffs.values()]
        members = [target if isinstance(target, str) else target.name for target in targets]
    else:
        members = [agent.agent_id for agent in helper.agents]
    return _Function(
        name, helper.kind, helper.name, str(first.ref).removeprefix(unit.name), members
    )


def _import_source(unit: Unit, module: str) -> str | None:
    if unit.is_package:
        source = module.removeprefix(unit.name) or "."
    else:
        source = f".{module.rpartition('.')[2]}" if "." in module else module
    parts = filter(None, source.split("."))
    is_plain = all(p.isidentifier() and not keyword.iskeyword(p) and fold(p) == p for p in parts)
    return source if is_plain else None


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(literal=escaping.python_literal, text=escaping.python_docstring)
    path = Path(__file__).with_name("templates") / "module.py.jinja"
    return environment.from_string(path.read_text(encoding="utf-8"))
