"""Finds every declaration of a project, and every use of our decorators that it cannot follow."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from needlr_core.discovery.modules import is_within
from needlr_core.topology import rules
from needlr_core.topology.declarations import AgentName, ClassRef, Declaration, Site, Statement
from needlr_core.topology.diagnostics import Diagnostic, diagnose

from ..parse.summary import END, STAR, ClassSummary, Decorator, Expr, Use, last_name, source_of
from .arguments import QUOTE_IT, Call, Unreadable
from .imports import decorated_by, import_ring
from .modules import Library, Module
from .symbols import DECORATORS, Symbols
from .values import OurDecorator, ProjectClass, Unbound, Value, Values


class Finding(NamedTuple):
    """A diagnostic about source that gave no declaration, so has no site."""

    module: str
    node: int
    diagnostic: Diagnostic


class ScannedClasses:
    """The project's classes, as the assembler asks for them."""

    def __init__(self, library: Library, packages: Sequence[str]) -> None:
        self.findings: list[Finding] = []
        self.nodes: dict[Site, int] = {}
        self._library = library
        self._packages = packages
        self._symbols = Symbols(library, decorators_only=False)
        self._decorators = Symbols(library, decorators_only=True)
        self._declarations: dict[ClassRef, Declaration] = {}
        self._by_name: dict[str, list[Declaration]] = {}
        self._aliases = set(DECORATORS)
        for module in self._modules_that_matter():
            if module.source.is_discovered:
                self._read_module(module)
            elif next(self._unfollowable_uses(module), None):
                self._report_wrappers(module)
        self._report_import_ring()

    @property
    def searched(self) -> list[str]:
        return sorted(set(map(self.package_of, self._declarations)))

    def declaration(self, ref: ClassRef) -> Declaration | None:
        if ref in self._declarations:
            return self._declarations[ref]
        return Declaration(ref) if self._is_discovered(ref.module) else None

    def defined_in(self, module: str, name: str) -> ClassRef | None:
        ref = ClassRef(self._library.relevance.canonical(module), name)
        if ref in self._declarations:
            return ref
        if not self._is_discovered(ref.module):
            return None
        may_bind = self._library.relevance.may_bind(ref.module, name)
        parsed = self._library.parse(ref.module) if may_bind else None
        return ref if parsed and any(cls.name == name for cls in parsed.classes) else None

    def named(self, name: str) -> list[Declaration]:
        return self._by_name.get(name, [])

    def everything(self) -> list[Declaration]:
        return list(self._declarations.values())

    def package_of(self, ref: ClassRef) -> str:
        return min((name for name in self._packages if is_within(ref.module, name)), key=len)

    def _is_discovered(self, module: str) -> bool:
        source = self._library.sources.get(module)
        return source is not None and source.is_discovered

    def _modules_that_matter(self) -> list[Module]:
        """Follows aliases until no file brings a new name for a decorator."""
        modules: dict[str, Module] = {}
        fresh = set(self._aliases)
        while fresh:
            for name in sorted(self._library.relevance.mentioning(fresh)):
                if module := self._library.parse(name):
                    modules[name] = module
            fresh = {
                binding.name
                for module in modules.values()
                for binding in module.bindings
                if binding.name not in self._aliases
                and binding.name != STAR
                and _ours(self._meanings(module, binding.value, binding.time))
            }
            self._aliases |= fresh
        return [modules[name] for name in sorted(modules)]

    def _meanings(self, module: Module, expr: Expr, time: int) -> Values:
        if last_name(expr) not in self._aliases:
            return ()
        return self._decorators.evaluate(module, expr, time)

    def _read_module(self, module: Module) -> None:
        for index, cls in enumerate(module.classes):
            self._read_class(module, cls, ProjectClass(module.name, index))
        for use, name in self._unfollowable_uses(module):
            self._report(
                module, use.node, rules.UNFOLLOWABLE_USE, decorator=name, problem=use.setting
            )

    def _unfollowable_uses(self, module: Module) -> Iterator[tuple[Use, str]]:
        for use in module.uses:
            meanings = self._meanings(module, use.value, use.time)
            bound = [each for each in meanings if not isinstance(each, Unbound)]
            # A name that was also given to something else, and is only read, is that variable.
            if (name := _ours(bound)) and (use.is_applied or len(bound) == 1):
                yield use, name

    def _report_wrappers(self, hidden: Module) -> None:
        """An excluded module may do as it likes, until it decorates a class that counts."""
        for module, decorator in decorated_by(self._library, hidden):
            problem = f"{source_of(decorator.callee)} comes from {hidden.name}, which applies them"
            details = {"decorator": "our decorators", "problem": problem}
            self._report(module, decorator.node, rules.UNFOLLOWABLE_USE, **details)

    def _report_import_ring(self) -> None:
        for site, target in import_ring(self._library, self.everything()):
            problem = f"cannot be imported, as the targets of {target.module} lead back here"
            found = diagnose(
                rules.FORWARD_REFERENCE, None, hint=QUOTE_IT, name=target.name, problem=problem
            )
            self.findings.append(Finding(site.ref.module, self.nodes[site], found))

    def _read_class(self, module: Module, cls: ClassSummary, identity: ProjectClass) -> None:
        found: list[tuple[Statement, int]] = []
        for decorator in cls.decorators:
            if not (name := self._identify(module, cls, decorator)):
                continue
            if name == "agent" and any(isinstance(each, AgentName) for each, _ in found):
                problem = "is on this class twice"
                self._report(
                    module, decorator.node, rules.BAD_ARGUMENTS, decorator=name, problem=problem
                )
            elif statement := self._read_statement(module, cls, decorator, name):
                found.append((statement, decorator.node))
        if not found:
            return
        if self._decorators.evaluate(module, ("name", cls.name), END) != (identity,):
            self._report(
                module,
                found[0][1],
                rules.UNFOLLOWABLE_USE,
                hint="give each class a name of its own",
                decorator="our decorators",
                problem=f"the name {cls.name} is rebound or deleted later in the module",
            )
            return
        ref = ClassRef(module.name, cls.name)
        self._declarations[ref] = declaration = Declaration(ref, [each for each, _ in found])
        self._by_name.setdefault(cls.name, []).append(declaration)
        self.nodes |= {Site(ref, position): node for position, (_, node) in enumerate(found)}

    def _identify(self, module: Module, cls: ClassSummary, decorator: Decorator) -> str | None:
        """Which of our decorators this is, if it is surely one."""
        meanings = self._meanings(module, decorator.callee, cls.time)
        if not (name := _ours(meanings)):
            return None
        bound = [each for each in meanings if not isinstance(each, Unbound)]
        if bound == [OurDecorator(name)]:
            return name
        written = source_of(decorator.callee)
        if not bound and isinstance(first := meanings[0], Unbound):
            rule, details = rules.FORWARD_REFERENCE, {"name": written, "problem": first.problem}
        else:
            problem = f"what {written} means depends on how the module runs"
            rule, details = rules.UNFOLLOWABLE_USE, {"decorator": name, "problem": problem}
        self._report(module, decorator.node, rule, **details)
        return None

    def _read_statement(
        self, module: Module, cls: ClassSummary, decorator: Decorator, name: str
    ) -> Statement | None:
        try:
            return Call(self._symbols, module, cls.time, name).read(decorator.arguments)
        except Unreadable as error:
            if error.rule:
                self._report(module, decorator.node, error.rule, hint=error.hint, **error.details)
        # It is still an agent; to forget that would bring a string of false errors.
        return AgentName(None) if name == "agent" else None

    def _report(
        self, module: Module, node: int, rule: rules.Rule, hint: str | None = None, **details: str
    ) -> None:
        found = diagnose(rule, None, related=None, hint=hint, **details)
        self.findings.append(Finding(module.name, node, found))


def _ours(meanings: Sequence[Value]) -> str | None:
    """The name of the first of our decorators that is, or was meant to be, among them."""
    for value in meanings:
        if isinstance(value, OurDecorator):
            return value.name
        if isinstance(value, Unbound) and (name := _ours(value.intended)):
            return name
    return None
