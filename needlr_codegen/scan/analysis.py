"""Scans a project and applies the rules. It reads nothing but the sources that it is given."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

from needlr_core.discovery.modules import is_within
from needlr_core.topology import rules
from needlr_core.topology.assemble import Assembler, members_by_workflow
from needlr_core.topology.declarations import Declaration, Site
from needlr_core.topology.diagnostics import Diagnostic
from needlr_core.topology.project import check_project
from needlr_core.topology.topology import Topology

from ..diagnostics import FileDiagnostic, Place
from ..project.cache import Cache, FileCache
from ..project.packages import SourcePackage
from ..project.sources import Sources
from .helper_types import HelperTypes, PackageTypes
from .noise import may_follow_from_parse_error, may_follow_from_unread_part
from .parameter_checks import ParameterChecker
from .parse.process import ParserProcess, shared_parser
from .resolve.definitions import ReadStatement
from .resolve.modules import ParsedModules
from .resolve.reader import ScannedClasses
from .roots import mistaken_roots


class Analysis:
    """A project's declarations, their assembler, and every rule that they break."""

    def __init__(
        self,
        sources: Sources,
        files: FileCache,
        parser: ParserProcess | None = None,
        earlier: "Analysis | None" = None,
    ) -> None:
        """Scan and check. Given an `earlier` analysis, read only what an edit can affect."""
        self._sources = sources
        self._parsed: ParsedModules = ParsedModules(
            sources.modules,
            sources.aliases,
            files,
            parser or shared_parser(),
            earlier._parsed if earlier else None,
        )
        self.classes: ScannedClasses = ScannedClasses(
            self._parsed,
            [package.name for package in sources.packages],
            earlier.classes if earlier else None,
        )
        self.assembler = Assembler(self.classes)
        workflows = check_project(self.assembler)
        broken = [*self._broken_rules(), *self._wrong_parameters(workflows)]
        self.diagnostics = [*sources.diagnostics, *broken, *self._parse_errors()]
        self.diagnostics += mistaken_roots(sources)

    @classmethod
    def of(cls, sources: Sources, cache: Cache) -> Self:
        files = FileCache(cache)
        analysis = cls(sources, files)
        files.save()
        return analysis

    @property
    def parsed(self) -> ParsedModules:
        return self._parsed

    def declarations_of(self, package: SourcePackage) -> list[Declaration]:
        return [
            declaration
            for declaration in self.classes.everything()
            if is_within(declaration.ref.module, package.name)
        ]

    def types_of(
        self, declared: Mapping[SourcePackage, Sequence[Declaration]]
    ) -> dict[SourcePackage, dict[str, HelperTypes]]:
        """The types of each package's helpers.

        This may parse more files. Those that cannot be parsed are added to `diagnostics`.
        """
        members = members_by_workflow(self.classes.everything())
        types = {
            package: PackageTypes(self._parsed, self.assembler, members, package.name).of_helpers(
                found
            )
            for package, found in declared.items()
        }
        self.diagnostics += [
            found for found in self._parse_errors() if found not in self.diagnostics
        ]
        return types

    def _broken_rules(self) -> Iterator[FileDiagnostic]:
        ignored = self._sources.project.config.ignore
        for module, node, found in self.classes.diagnostics:
            if found.code not in ignored:
                # A function that wraps our decorators may declare agents in any importer.
                spreads = found.code == rules.UNFOLLOWABLE_USE.code
                modules = self._parsed.relevance.dependents(module) if spreads else [module]
                yield self._with_place(found, self._parsed.locate(module, node), None, modules)
        unparsed = [self._sources.modules[name].data for name in self._parsed.parse_errors]
        for found in self.assembler.diagnostics:
            if (
                found.code not in ignored
                and found.site
                and not may_follow_from_parse_error(found, found.site, self.classes, unparsed)
                and not may_follow_from_unread_part(found, found.site, self.classes)
            ):
                related = found.related and self.place_of(found.related)
                modules = [site.ref.module for site in (found.site, found.related) if site]
                node_id = _node_id_of(found, self.classes.statements[found.site])
                place = self._parsed.locate(found.site.ref.module, node_id)
                yield self._with_place(found, place, related, modules)

    def _wrong_parameters(self, workflows: Sequence[Topology]) -> Iterator[FileDiagnostic]:
        checker = ParameterChecker(self.classes.attributes, self.assembler)
        for (module, node, found), users in checker.check(workflows).items():
            if found.code not in self._sources.project.config.ignore:
                place = self._parsed.locate(module, node)
                yield self._with_place(found, place, None, [module, *users])

    def _parse_errors(self) -> Iterator[FileDiagnostic]:
        for module, error in self._parsed.parse_errors.items():
            place = self._parsed.place(module, error.line, error.column)
            diagnostic = FileDiagnostic.of(rules.RULES[error.code], place, problem=error.problem)
            if concerns := self._packages_of(self._parsed.relevance.dependents(module)):
                yield diagnostic._replace(concerns=concerns)

    def _with_place(
        self, found: Diagnostic, place: Place, related: Place | None, modules: Iterable[str]
    ) -> FileDiagnostic:
        return FileDiagnostic(
            place, found.code, found.message, found.hint, related, self._packages_of(modules)
        )

    def place_of(self, site: Site) -> Place:
        return self._parsed.locate(site.ref.module, self.classes.statements[site].node_id)

    def _packages_of(self, modules: Iterable[str]) -> list[str]:
        discovered = [name for name in modules if self._sources.modules[name].is_discovered]
        return [
            package.name
            for package in self._sources.packages
            if any(is_within(module, package.name) for module in discovered)
        ]


def _node_id_of(found: Diagnostic, read: ReadStatement) -> int:
    """The syntax that a diagnostic marks: one part, one argument, or else the whole statement."""
    if found.part is not None:
        return read.part_node_ids[found.part]
    for parameter in found.about:
        is_none = getattr(read.statement, parameter, ...) is None
        if parameter in read.argument_node_ids and not is_none:
            return read.argument_node_ids[parameter]
    return read.node_id
