"""Scans a project and applies the rules. It reads nothing but the sources that it is given."""

from collections.abc import Iterable, Iterator
from typing import Self

from needlr_core.discovery.modules import is_within
from needlr_core.topology import rules
from needlr_core.topology.assemble import Assembler
from needlr_core.topology.declarations import Declaration, Site
from needlr_core.topology.diagnostics import Diagnostic
from needlr_core.topology.project import check_project

from ..diagnostics import FileDiagnostic, Place
from ..project.cache import Cache, FileCache
from ..project.layout import Unit
from ..project.sources import Sources
from .parse.stack import on_large_stack
from .resolve.modules import Library
from .resolve.reader import ScannedClasses
from .roots import mistaken_roots

_ABSENCES = {rule.code for rule in (rules.UNKNOWN_TARGET, rules.LONE_MEMBER, rules.UNUSED_AGENT)}


class Analysis:
    """A project's declarations, its assembled topology, and every problem with them."""

    def __init__(self, sources: Sources, files: FileCache) -> None:
        self._sources = sources
        self._library = Library(sources.modules, sources.aliases, files)
        self.classes = ScannedClasses(self._library, [unit.name for unit in sources.units])
        self.assembler = Assembler(self.classes)
        check_project(self.assembler)
        self.problems = [*sources.problems, *self._diagnostics(), *self._refusals()]
        self.problems += mistaken_roots(sources)

    @classmethod
    def of(cls, sources: Sources, cache: Cache) -> Self:
        files = FileCache(cache)
        analysis = on_large_stack(lambda: cls(sources, files))
        files.save()
        return analysis

    def declarations_of(self, unit: Unit) -> list[Declaration]:
        return [each for each in self.classes.everything() if is_within(each.ref.module, unit.name)]

    def _diagnostics(self) -> Iterator[FileDiagnostic]:
        ignored = self._sources.project.config.ignore
        for module, node, found in self.classes.findings:
            if found.code not in ignored:
                # A wrapper round our decorators may declare agents wherever it is imported.
                spreads = found.code == rules.UNFOLLOWABLE_USE.code
                modules = self._library.relevance.dependents(module) if spreads else [module]
                yield self._problem(found, self._library.locate(module, node), None, modules)
        for found in self.assembler.diagnostics:
            if found.code not in ignored and found.site and not self._is_echo(found, found.site):
                related = found.related and self._place(found.related)
                modules = [site.ref.module for site in (found.site, found.related) if site]
                yield self._problem(found, self._place(found.site), related, modules)

    def _is_echo(self, found: Diagnostic, site: Site) -> bool:
        """Whether what is said to be missing may stand in a file that could not be parsed."""
        declaration = self.classes.declaration(site.ref)
        if declaration is None or found.code not in _ABSENCES:
            return False
        name = site.ref.name
        if site in declaration.handoffs:
            name = str(declaration.handoffs[site].target).rpartition(".")[2]
        elif site in declaration.memberships:
            name = declaration.memberships[site].name
        needle = name.encode(errors="replace")
        return any(needle in self._sources.modules[each].data for each in self._library.refusals)

    def _refusals(self) -> Iterator[FileDiagnostic]:
        for module, refusal in self._library.refusals.items():
            place = self._library.place(module, refusal.line, refusal.column)
            problem = FileDiagnostic.of(rules.RULES[refusal.code], place, problem=refusal.problem)
            if concerns := self._units_of(self._library.relevance.dependents(module)):
                yield problem._replace(concerns=concerns)

    def _problem(
        self, found: Diagnostic, place: Place, related: Place | None, modules: Iterable[str]
    ) -> FileDiagnostic:
        return FileDiagnostic(
            place, found.code, found.message, found.hint, related, self._units_of(modules)
        )

    def _place(self, site: Site) -> Place:
        return self._library.locate(site.ref.module, self.classes.nodes[site])

    def _units_of(self, modules: Iterable[str]) -> list[str]:
        discovered = [name for name in modules if self._sources.modules[name].is_discovered]
        return [
            unit.name
            for unit in self._sources.units
            if any(is_within(module, unit.name) for module in discovered)
        ]
