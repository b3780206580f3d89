"""Finds every declaration of a project, and every use of our decorators that it cannot follow."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from needlr_core.discovery.modules import is_within
from needlr_core.topology import rules
from needlr_core.topology.declarations import (
    ClassRef,
    Declaration,
    GraphNode,
    LoopBack,
    Output,
    Site,
)
from needlr_core.topology.decorator_specs import DECORATORS
from needlr_core.topology.diagnostics import Diagnostic, diagnose
from needlr_core.topology.kinds import Kind

from ..parse import forms
from ..parse.forms import Expr, last_name, source_of
from ..parse.summary import END, NOT_DECORATING, STAR, Decorator, Definition, FunctionSummary, Use
from .arguments import DEFINE_IT_FIRST, QUOTE_IT
from .attributes import AttributeReader
from .definitions import DefinitionReader, ReadStatement
from .imports import decorated_by, import_cycle
from .modules import ParsedModule, ParsedModules
from .symbols import Symbols
from .values import OurDecorator, ProjectClass, ProjectFunction, Unbound, Value, Values


class SourceDiagnostic(NamedTuple):
    """A diagnostic placed at a piece of syntax, for code that has no `Site` to point to."""

    module: str
    node_id: int
    diagnostic: Diagnostic


class _Reading(NamedTuple):
    """What one module added, so that a later analysis can add it again without reading."""

    declared: list[tuple[Declaration, Mapping[Site, ReadStatement]]]
    incomplete_graphs: set[str | None]
    diagnostics: list[SourceDiagnostic]


class ScannedClasses:
    """The scanner's `Classes`: every declaration in the project, read from source."""

    def __init__(
        self,
        parsed: ParsedModules,
        packages: Sequence[str],
        earlier: "ScannedClasses | None" = None,
    ) -> None:
        self.diagnostics: list[SourceDiagnostic] = []
        self.statements: dict[Site, ReadStatement] = {}
        # The graphs of which a part could not be read. None stands for any graph.
        self.incomplete_graphs: set[str | None] = set()
        self.attributes = AttributeReader(parsed)
        self._parsed = parsed
        self._packages = packages
        self._symbols = Symbols(parsed, decorators_only=False)
        self._decorators = Symbols(parsed, decorators_only=True)
        self._declarations: dict[ClassRef, Declaration] = {}
        self._by_name: dict[str, list[Declaration]] = {}
        self._aliases = set(DECORATORS)
        self._readings: dict[str, _Reading] = {}
        modules: dict[str, ParsedModule] = {}
        kept: dict[str, _Reading] = {}
        for module in self._modules_that_matter():
            modules[module.name] = module
            if earlier is None and module.source.is_discovered:
                kept[module.name] = self._read_module(module)  # While the next ones are parsed.
        self.diagnostics.clear()  # Each reading has its own, which are added in order below.
        if earlier and earlier._aliases == self._aliases:
            kept = {
                name: reading
                for name, reading in earlier._readings.items()
                if name in parsed.unaffected
            }
        for _, module in sorted(modules.items()):
            if module.name in kept:
                self.diagnostics += kept[module.name].diagnostics
                self._add(module, kept[module.name])
            elif module.source.is_discovered:
                self._add(module, self._read_module(module))
            elif next(self._unfollowable_uses(module), None):
                self._report_wrappers(module)
        self._report_import_cycle()

    @cached_property
    def searched(self) -> list[str]:
        return sorted(set(map(self.package_of, self._declarations)))

    def declaration(self, ref: ClassRef) -> Declaration | None:
        if ref in self._declarations:
            return self._declarations[ref]
        return Declaration(ref) if self._is_discovered(ref.module) else None

    def defined_in(self, module: str, name: str) -> ClassRef | None:
        ref = ClassRef(self._parsed.relevance.canonical(module), name)
        if ref in self._declarations:
            return ref
        if not self._is_discovered(ref.module):
            return None
        may_bind = self._parsed.relevance.may_bind(ref.module, name)
        found = self._parsed.parse(ref.module) if may_bind else None
        return ref if found and any(cls.name == name for cls in found.classes) else None

    def named(self, name: str) -> list[Declaration]:
        return self._by_name.get(name, [])

    def maybe_in(self, _kind: Kind, _name: str, /) -> Sequence[Declaration]:
        return self.everything()

    def everything(self) -> list[Declaration]:
        return list(self._declarations.values())

    def output_of(self, ref: ClassRef) -> Output | None:
        return self.attributes.output_of(ref) if ref in self._declarations else None

    def package_of(self, ref: ClassRef) -> str:
        return min((name for name in self._packages if is_within(ref.module, name)), key=len)

    def _is_discovered(self, module: str) -> bool:
        source = self._parsed.sources.get(module)
        return source is not None and source.is_discovered

    def _modules_that_matter(self) -> Iterator[ParsedModule]:
        """The modules that mention one of our decorators, by its own name or by any alias.

        A module comes again when a name in it turns out to be an alias.
        """
        modules: dict[str, ParsedModule] = {}
        fresh = set(self._aliases)
        while fresh:
            for name in sorted(self._parsed.relevance.mentioning(fresh)):
                if module := self._parsed.parse(name):
                    modules[name] = module
                    yield module
            fresh = {
                binding.name
                for module in modules.values()
                for binding in module.bindings
                if binding.name not in self._aliases
                and binding.name != STAR
                and _our_decorator(self._meanings(module, binding.value, binding.step))
            }
            self._aliases |= fresh

    def _meanings(self, module: ParsedModule, expr: Expr, step: int) -> Values:
        if last_name(expr) not in self._aliases:
            return ()
        return self._decorators.evaluate(module, expr, step)

    def _add(self, module: ParsedModule, reading: _Reading) -> None:
        self._readings[module.name] = reading
        self.incomplete_graphs |= reading.incomplete_graphs
        for declaration, statements in reading.declared:
            self._declarations[declaration.ref] = declaration
            self._by_name.setdefault(declaration.ref.name, []).append(declaration)
            self.statements |= statements

    def _read_module(self, module: ParsedModule) -> _Reading:
        reading, reported = _Reading([], set(), []), len(self.diagnostics)
        for index, cls in enumerate(module.classes):
            self._read_definition(module, cls, ProjectClass(module.name, index), reading)
        for function in module.functions:
            identity = ProjectFunction(module.name, function.name, function.step)
            self._read_definition(module, function, identity, reading)
        for use, name in self._unfollowable_uses(module):
            problem, hint = use.context, None
            if DECORATORS[name].may_be_on_function:
                problem += " or a function" if problem == NOT_DECORATING else ""
                hint = "put the decorator on a module-level class or function"
            details = {"decorator": name, "problem": problem}
            self._report(module, use.node_id, rules.UNFOLLOWABLE_USE, hint, **details)
        return reading._replace(diagnostics=self.diagnostics[reported:])

    def _unfollowable_uses(self, module: ParsedModule) -> Iterator[tuple[Use, str]]:
        for use in module.uses:
            meanings = self._meanings(module, use.value, use.step)
            bound = [meaning for meaning in meanings if not isinstance(meaning, Unbound)]
            # If the name may also be an ordinary variable, report it only where it is called.
            if (name := _our_decorator(bound)) and (use.is_applied or len(bound) == 1):
                yield use, name

    def _report_wrappers(self, excluded: ParsedModule) -> None:
        """Report discovered classes whose decorator wraps ours in an excluded module."""
        for module, decorator in decorated_by(self._parsed, excluded):
            problem = (
                f"{source_of(decorator.callee)} comes from {excluded.name}, which applies them"
            )
            details = {"decorator": "our decorators", "problem": problem}
            self._report(module, decorator.node_id, rules.UNFOLLOWABLE_USE, **details)

    def _report_import_cycle(self) -> None:
        for site, target in import_cycle(self._parsed, self.everything()):
            problem = f"cannot be imported, as the targets of {target.module} lead back here"
            statement, node_id, *_ = self.statements[site]
            hint = DEFINE_IT_FIRST if isinstance(statement, GraphNode | LoopBack) else QUOTE_IT
            found = diagnose(
                rules.FORWARD_REFERENCE, None, hint=hint, name=target.name, problem=problem
            )
            self.diagnostics.append(SourceDiagnostic(site.ref.module, node_id, found))

    def _read_definition(
        self,
        module: ParsedModule,
        definition: Definition,
        identity: ProjectClass | ProjectFunction,
        reading: _Reading,
    ) -> None:
        ours = [
            (decorator, name)
            for decorator in definition.decorators
            if (name := self._identify(module, definition.step, decorator))
        ]
        if not ours:
            return
        reader = DefinitionReader(self._symbols, module, definition)
        for decorator, name in ours:
            reader.read_decorator(decorator, name)
        if reader.statements and isinstance(definition, FunctionSummary):
            reader.read_signature(definition)
        reading.incomplete_graphs.update(reader.incomplete_graphs)
        for node_id, error in reader.mistakes:
            if error.rule:
                self._report(module, node_id, error.rule, hint=error.hint, **error.details)
        if not reader.statements:
            return
        if self._decorators.evaluate(module, forms.Name(definition.name), END) != (identity,):
            noun = "class" if isinstance(identity, ProjectClass) else "function"
            self._report(
                module,
                reader.statements[0].node_id,
                rules.UNFOLLOWABLE_USE,
                hint=f"give each {noun} a name of its own",
                decorator="our decorators",
                problem=f"the name {definition.name} is rebound or deleted later in the module",
            )
            return
        ref = ClassRef(module.name, definition.name)
        declaration = Declaration(ref, [read.statement for read in reader.statements])
        sites = {Site(ref, position): read for position, read in enumerate(reader.statements)}
        reading.declared.append((declaration, sites))

    def _identify(self, module: ParsedModule, step: int, decorator: Decorator) -> str | None:
        """Which of our decorators this is, if it is surely one."""
        meanings = self._meanings(module, decorator.callee, step)
        if not (name := _our_decorator(meanings)):
            return None
        bound = [meaning for meaning in meanings if not isinstance(meaning, Unbound)]
        if bound == [OurDecorator(name)]:
            return name
        written = source_of(decorator.callee)
        if not bound and isinstance(first := meanings[0], Unbound):
            rule, details = rules.FORWARD_REFERENCE, {"name": written, "problem": first.problem}
        else:
            problem = f"what {written} means depends on how the module runs"
            rule, details = rules.UNFOLLOWABLE_USE, {"decorator": name, "problem": problem}
        self._report(module, decorator.node_id, rule, **details)
        return None

    def _report(
        self,
        module: ParsedModule,
        node_id: int,
        rule: rules.Rule,
        hint: str | None = None,
        **details: str,
    ) -> None:
        found = diagnose(rule, None, related=None, hint=hint, **details)
        self.diagnostics.append(SourceDiagnostic(module.name, node_id, found))


def _our_decorator(meanings: Sequence[Value]) -> str | None:
    """The first of our decorators among the values, even one that is not defined yet."""
    for value in meanings:
        if isinstance(value, OurDecorator):
            return value.name
        if isinstance(value, Unbound) and (name := _our_decorator(value.intended)):
            return name
    return None
