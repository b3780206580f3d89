"""Puts a missing `@agent` on a class, and imports it if the module has no name for it."""

import re
from collections.abc import Iterator

from needlr_core.topology import rules
from needlr_core.topology.declarations import ClassRef, Site
from needlr_core.topology.decorator_specs import AGENT, HUMAN, SUBWORKFLOW
from needlr_core.topology.diagnostics import Diagnostic
from needlr_core.topology.naming import agent_stem

from ..scan.analysis import Analysis
from ..scan.parse import forms
from ..scan.parse.forms import Expr, last_name, source_of
from ..scan.parse.summary import END, Binding, ClassSummary
from ..scan.resolve.relevance import CORE
from ..scan.resolve.symbols import Symbols
from ..scan.resolve.values import OurDecorator
from .edits import Code, Edit, NoFixError, Remedy

# For a module in which `agent` may mean something else.
_ALIAS = "needlr_agent"
_END_OF_LINE = re.compile(r"\s*(#.*)?")


def add_agent(analysis: Analysis, found: Diagnostic, site: Site) -> Remedy:
    ref = site.ref if found.code == rules.MISSING_AGENT.code else _target_at(analysis, site)
    code = Code(analysis.parsed, ref.module)
    classes = [defined for defined in code.module.classes if defined.name == ref.name]
    if len(classes) != 1:
        raise NoFixError
    (cls,) = classes
    callees = [decorator.callee for decorator in cls.decorators]
    if forms.Name(AGENT.name) in callees and not code.module.bindings_of(AGENT.name):
        return Remedy("Import agent", (_import(code, cls, AGENT.name),))
    if {AGENT.name, HUMAN.name, SUBWORKFLOW.name}.intersection(map(last_name, callees)):
        raise NoFixError
    # A decorator that the scanner cannot follow may already apply `@agent`.
    if callees and any(
        diagnostic.code == rules.UNFOLLOWABLE_USE.code for diagnostic in analysis.diagnostics
    ):
        raise NoFixError
    if _is_a_base(analysis, ref) or not _is_meant_as_agent(analysis, ref, cls):
        raise NoFixError

    edits = []
    if (name := _name_for_agent(analysis, code, cls)) is None:
        name = _ALIAS if code.module.bindings_of(AGENT.name) else AGENT.name
        if any(binding.name == name for binding in code.module.bindings):
            raise NoFixError
        edits.append(_import(code, cls, AGENT.name if name == AGENT.name else f"agent as {name}"))
    top = analysis.classes.statements.get(Site(ref))
    line = code.locate(top.node_id if top else cls.node_id).line
    edits.append(code.insert(line, 1, f"@{name}\n"))
    return Remedy(f"Add @{name} to {ref.name}", tuple(edits))


def _is_a_base(analysis: Analysis, ref: ClassRef) -> bool:
    """Decorators are not inherited, so the user may have meant them for the subclasses."""
    modules = {declaration.ref.module for declaration in analysis.classes.everything()}
    return any(
        last_name(base) == ref.name
        for module in filter(None, map(analysis.parsed.parse, modules))
        for cls in module.classes
        for base in cls.bases
    )


def _is_meant_as_agent(analysis: Analysis, ref: ClassRef, cls: ClassSummary) -> bool:
    """Whether the class is meant to be an agent, unlike a model `Billing` beside `BillingAgent`."""
    if Site(ref) in analysis.classes.statements:  # It has one of our decorators.
        return True
    agents = {
        declaration.ref.name
        for declaration in analysis.classes.everything()
        if declaration.is_agent
    }
    bases = (base.base if isinstance(base, forms.Subscript) else base for base in cls.bases)
    return (
        not cls.decorators
        and all(last_name(base) in ("Returns", *agents) for base in bases)
        and agent_stem(ref.name) not in map(agent_stem, agents)
    )


def _target_at(analysis: Analysis, site: Site) -> ClassRef:
    statement = analysis.classes.statements[site].statement
    target = getattr(statement, "target", None) or getattr(statement, "handoff", None)
    if isinstance(target, str):
        module, _, name = target.rpartition(".")
        namesakes = [namesake.ref for namesake in analysis.classes.named(name)]
        target = analysis.classes.defined_in(module or site.ref.module, name)
        target = target or (namesakes[0] if len(namesakes) == 1 else None)
    if not isinstance(target, ClassRef):
        raise NoFixError
    return target


def _name_for_agent(analysis: Analysis, code: Code, cls: ClassSummary) -> str | None:
    """What already means `agent` just above the class, if anything does."""
    symbols = Symbols(analysis.parsed, decorators_only=True)
    for expr in _possible_names(code, cls):
        if symbols.evaluate(code.module, expr, cls.step) == (OurDecorator(AGENT.name),):
            return source_of(expr)
    return None


def _possible_names(code: Code, cls: ClassSummary) -> Iterator[Expr]:
    for decorator in cls.decorators:
        if isinstance(decorator.callee, forms.Attribute):
            yield forms.Attribute(decorator.callee.base, AGENT.name)
    yield forms.Name(AGENT.name)
    for name, value, *_ in code.module.bindings:
        if last_name(value) == AGENT.name:
            yield forms.Name(name)
        elif value == forms.Import(0, CORE) and name.isidentifier():
            yield forms.Attribute(forms.Name(name), AGENT.name)


def _import(code: Code, cls: ClassSummary, entry: str) -> Edit:
    """Classes of one module get the same edit where they can, so it is made only once."""
    imports = [
        binding
        for binding in code.module.bindings
        if binding.node_ids and binding.until == END and binding.step < cls.step
    ]
    for binding in imports:
        match binding.value:
            case forms.ImportFrom(0, module, name) if module == CORE and name > AGENT.name:
                return _extend(code, binding, entry)
    statement = f"from {CORE} import {entry}\n"
    first = code.module.definitions[0]
    if above := [binding for binding in imports if binding.step < first.step]:
        place = code.locate(above[-1].node_ids[0])
        if _END_OF_LINE.fullmatch(code.lines[place.end_line - 1][place.end_column - 1 :]):
            return code.insert(place.end_line + 1, 1, statement)
    line = code.locate(first.decorators[0].node_id if first.decorators else first.node_id).line
    return code.insert(line, 1, f"{statement}\n\n")


def _extend(code: Code, binding: Binding, entry: str) -> Edit:
    """Add the entry before this name of an import, on a line of its own if the name has one."""
    place = code.locate(binding.node_ids[1])
    indent = code.lines[place.line - 1][: place.column - 1]
    has_own_line = not indent.strip() and not code.lines[place.line - 2].endswith("\\")
    return code.insert(
        place.line, place.column, f"{entry},\n{indent}" if has_own_line else f"{entry}, "
    )
