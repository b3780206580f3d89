"""Scans the selected packages, makes a diagram of each workflow, and finds one by its name."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, assert_never

import click

from needlr_core.topology.assemble import members_by_workflow
from needlr_core.topology.declarations import PersonName
from needlr_core.topology.diagnostics import suggest
from needlr_core.topology.helpers import helpers_of
from needlr_core.topology.kinds import Kind
from needlr_core.topology.naming import helper_name
from needlr_core.topology.nesting import Nesting
from needlr_core.topology.topology import Node, Topology

from .. import escaping
from ..diagnostics import FileDiagnostic
from ..generate.generation import cache_for, selected_diagnostics
from ..project.layout import select
from ..project.packages import SourcePackage
from ..project.sources import Sources
from ..scan.analysis import Analysis
from ..scan.resolve.member_functions import tools_of
from ..scan.resolve.tools import Tool
from ..scan.resolve.types import ANY
from ..scan.resolve.values import ProjectClass
from .data import as_json
from .diagram import Diagram, NodeDetails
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
        return NodeDetails([], tools=None)
    conditions = [
        condition.label
        for condition in declaration.conditions.values()
        if kind.uses_chat_conditions or not condition.chat_only
    ]
    attributes = analysis.classes.attributes
    output = attributes.output_type(declaration.ref) if declaration.graph_nodes else ANY
    return NodeDetails(
        conditions,
        declaration.is_function,
        None if output == ANY else output.text(),
        declaration.is_person,
        declaration.is_user,
        is_subworkflow=declaration.subworkflow is not None,
        inner=nesting.inner_workflows.get(declaration.ref),
        asks=role.asks if isinstance(role := declaration.role, PersonName) else None,
        tools=_tools(analysis, node),
        needs_person=declaration.subworkflow is not None and _needs_person(analysis, nesting, node),
    )


def _tools(analysis: Analysis, node: Node) -> tuple[Tool, ...]:
    reader = analysis.classes.attributes
    match reader.symbols.exported(node.ref.module, node.ref.name) if node.ref else None:
        case (ProjectClass() as cls,):
            found = tools_of(reader.symbols, reader.lineage, cls)
            return tuple(dict.fromkeys(tool._replace(function=None) for tool in found))
    return ()


def _needs_person(analysis: Analysis, nesting: Nesting, subworkflow: Node) -> bool | None:
    """Whether it has a person or a tool that needs approval, at any depth. None if not known."""
    pending, seen = [subworkflow], {subworkflow.ref}
    answers: set[bool | None] = set()
    while pending:
        node = pending.pop()
        declaration = analysis.classes.declaration(node.ref) if node.ref else None
        if declaration and (inner := nesting.inner_workflows.get(declaration.ref)):
            members = (*inner.topology.nodes, *inner.topology.delegates)
            pending += [member for member in members if member.ref not in seen]
            seen.update(member.ref for member in members)
        elif declaration is None or declaration.subworkflow:  # It is outside the project.
            answers.add(None)
        else:
            answers.add(declaration.is_person)
            answers.update(tool.needs_approval for tool in _tools(analysis, node))
    return True in answers or (None if None in answers else False)


def find_workflow(name: str, workflows: Sequence[Topology], packages: Sequence[str]) -> Topology:
    """The one workflow with that declared name or helper. `packages` are those searched.

    Raises:
        click.UsageError: If there is none, or more than one.
    """
    found = [
        workflow for workflow in workflows if name == helper_name(workflow.kind, workflow.name)
    ]
    found = found or [workflow for workflow in workflows if name == workflow.name]
    if len(found) == 1:
        return found[0]
    problem = _ambiguous(name, found) if found else _unknown(name, workflows, packages)
    raise click.UsageError(escaping.terminal(problem))


def _unknown(name: str, workflows: Sequence[Topology], packages: Sequence[str]) -> str:
    known = [workflow.name for workflow in workflows]
    if name.startswith("create_"):
        known = [
            helper
            for workflow in workflows
            if (helper := helper_name(workflow.kind, workflow.name))
        ]
    return f"No workflow is named {name!r}; {suggest(name, known, packages)}"


def _ambiguous(name: str, found: Sequence[Topology]) -> str:
    problem = f"{len(found)} workflows are named {name!r}"
    helpers = [helper_name(workflow.kind, workflow.name) for workflow in found]
    if len(set(helpers)) == len(helpers):
        return f"{problem}. Give the name of a helper: {' or '.join(map(str, helpers))}."
    listed = ", ".join(
        f"{helper} (with {workflow.nodes[0].ref})"
        for helper, workflow in zip(helpers, found, strict=True)
    )
    return f"{problem}: {listed}. Give the name of a helper, and the path of its package."
