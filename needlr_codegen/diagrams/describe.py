"""Scans the selected packages, and makes a diagram of each of their workflows."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, assert_never

from needlr_core.topology.assemble import members_by_workflow
from needlr_core.topology.declarations import PersonName
from needlr_core.topology.helpers import helpers_of
from needlr_core.topology.kinds import Kind
from needlr_core.topology.nesting import Nesting
from needlr_core.topology.topology import Node

from ..diagnostics import FileDiagnostic
from ..generate.generation import cache_for, selected_diagnostics
from ..project.layout import select
from ..project.packages import SourcePackage
from ..project.sources import Sources
from ..scan.analysis import Analysis
from .data import as_json
from .diagram import Diagram, NodeDetails
from .lookup import find_workflow
from .mermaid import as_mermaid
from .text import as_text

FORMATS: dict[str, Callable[[Sequence[Diagram]], str]] = {
    "text": as_text,
    "mermaid": as_mermaid,
    "json": as_json,
}


class Description(NamedTuple):
    """What the selected packages declare, and what is wrong with them."""

    diagnostics: list[FileDiagnostic]
    diagrams: list[Diagram]
    packages: list[str]

    def diagrams_of(self, workflow: str | None) -> list[Diagram]:
        """The diagram of the workflow with that name. With no name, all of them."""
        if workflow is None:
            return self.diagrams
        found = find_workflow(
            workflow, [diagram.topology for diagram in self.diagrams], self.packages
        )
        return [diagram for diagram in self.diagrams if diagram.topology is found]


def describe(paths: Sequence[str], *, use_cache: bool) -> Description:
    diagnostics: list[FileDiagnostic] = []
    diagrams: list[Diagram] = []
    packages: list[str] = []
    for selection in select(paths):
        analysis = Analysis.of(
            Sources(selection.project), cache_for(selection, use_cache=use_cache)
        )
        diagnostics += selected_diagnostics(analysis.diagnostics, selection)
        diagrams += _diagrams(analysis, selection.packages)
        packages += [package.name for package in selection.packages]
    return Description(diagnostics, diagrams, packages)


def _diagrams(analysis: Analysis, packages: Sequence[SourcePackage]) -> Iterator[Diagram]:
    """Each workflow that the packages have a helper for, with all its members in the project."""
    declared = dict.fromkeys(
        declaration for package in packages for declaration in analysis.declarations_of(package)
    )
    members = members_by_workflow(analysis.classes.everything())
    by_ref = {declaration.ref: declaration for declaration in declared}
    nesting = Nesting(analysis.assembler)
    nesting.check(declaration.ref for declaration in analysis.classes.everything())
    for helper in helpers_of(list(declared)):
        kind, name = helper.topology.kind, helper.topology.name
        match kind:
            case Kind.HANDOFF:
                topology = analysis.assembler.handoff(by_ref[helper.site.ref])
            case Kind.DELEGATION:
                topology = analysis.assembler.delegation(by_ref[helper.site.ref])
            case Kind.GROUP_CHAT | Kind.SEQUENTIAL | Kind.GRAPH:
                topology = analysis.assembler.named_workflow(kind, name, members[kind, name])
            case _:
                assert_never(kind)
        details = {
            node.id: _details(analysis, nesting, node, kind)
            for node in (*topology.delegates, *topology.nodes)
        }
        yield Diagram(topology, details)


def _details(analysis: Analysis, nesting: Nesting, node: Node, kind: Kind) -> NodeDetails:
    declaration = analysis.classes.declaration(node.ref) if node.ref else None
    if declaration is None:  # The class is outside the project.
        return NodeDetails([])
    conditions = [
        condition.label
        for condition in declaration.conditions.values()
        if kind.uses_chat_conditions or not condition.chat_only
    ]
    output_type = analysis.classes.output_types.get(declaration.ref)
    return NodeDetails(
        conditions,
        declaration.is_function,
        output_type,
        declaration.is_person,
        declaration.is_user,
        is_subworkflow=declaration.subworkflow is not None,
        inner=nesting.inner_workflows.get(declaration.ref),
        asks=role.asks if isinstance(role := declaration.role, PersonName) else None,
    )
