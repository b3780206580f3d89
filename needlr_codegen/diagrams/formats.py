"""Describes the workflows as text, Mermaid or JSON."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, assert_never

from needlr_core.topology.assemble import members_by_workflow
from needlr_core.topology.helpers import helpers_of
from needlr_core.topology.kinds import Kind
from needlr_core.topology.nesting import Nesting
from needlr_core.topology.topology import Node

from .. import escaping
from ..cli.lookup import find_workflow
from ..diagnostics import FileDiagnostic
from ..generate.generation import cache_for, selected_diagnostics
from ..project.layout import SourcePackage, select
from ..project.sources import Sources
from ..scan.analysis import Analysis
from . import graphs as show_graph
from . import teams as show_team
from .diagram import Diagram, NodeDetails


class Description(NamedTuple):
    """What the selected packages declare, and what is wrong with them."""

    diagnostics: list[FileDiagnostic]
    diagrams: list[Diagram]
    packages: list[str]

    def diagrams_of(self, workflow: str | None) -> list[Diagram]:
        """The diagram of the workflow with that name. With no name, all of them."""
        if workflow is None:
            return self.diagrams
        found = find_workflow(workflow, [each.topology for each in self.diagrams], self.packages)
        return [each for each in self.diagrams if each.topology is found]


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
        each for package in packages for each in analysis.declarations_of(package)
    )
    members = members_by_workflow(analysis.classes.everything())
    by_ref = {each.ref: each for each in declared}
    nesting = Nesting(analysis.assembler)
    nesting.check(each.ref for each in analysis.classes.everything())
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
    )


def _text(diagrams: Sequence[Diagram]) -> str:
    return "\n\n".join("\n".join(map(escaping.terminal, _text_lines(each))) for each in diagrams)


def _text_lines(diagram: Diagram) -> Iterator[str]:
    yield f"{diagram.title}: {diagram.helper or 'no helper'}"
    nodes = diagram.topology.nodes
    match diagram.topology.kind:
        case Kind.HANDOFF:
            for edge in diagram.arrows():
                line = f"  {edge.source} -> {edge.target}{' [with a note]' * edge.with_note}"
                yield f"{line}: {edge.reason}" if edge.reason else line
        case Kind.DELEGATION:
            pass  # Its one agent is named by its delegations, below.
        case Kind.GROUP_CHAT | Kind.SEQUENTIAL:
            yield from (f"  {node.agent_id} moderates" for node in nodes if node.is_moderator)
            members = [node for node in nodes if not node.is_moderator]
            yield from (f"  {number}. {node.agent_id}" for number, node in enumerate(members, 1))
        case Kind.GRAPH:
            yield from show_graph.text_lines(diagram)
        case _:
            assert_never(diagram.topology.kind)
    yield from show_team.text_lines(diagram)
    for agent_id, condition in dict.fromkeys(
        (node.agent_id, condition)
        for node in nodes
        for condition in diagram.details[node.id].conditions
    ):
        yield f"  {agent_id} stops it on {condition}"


def _mermaid(diagrams: Sequence[Diagram]) -> str:
    return "\n\n".join("\n".join(_mermaid_lines(each)) for each in diagrams)


def _mermaid_lines(diagram: Diagram) -> Iterator[str]:
    match diagram.topology.kind:
        case Kind.HANDOFF | Kind.GROUP_CHAT | Kind.SEQUENTIAL | Kind.DELEGATION:
            direction, body = "LR", _mermaid_agents(diagram)
        case Kind.GRAPH:
            direction, body = "TB", show_graph.mermaid_lines(diagram)
        case _:
            assert_never(diagram.topology.kind)
    yield from ("```mermaid", f"flowchart {direction}")
    yield f'  subgraph workflow ["{escaping.mermaid(diagram.title)}"]'
    yield f"    direction {direction}"
    yield from body
    yield from ("  end", "```")


def _mermaid_agents(diagram: Diagram) -> Iterator[str]:
    # Mermaid's node names are numbers, because an id may hold any character.
    names = {node.id: f"n{position}" for position, node in enumerate(diagram.topology.nodes)}
    for position, node in enumerate(diagram.topology.nodes):
        details = diagram.details[node.id]
        texts = [node.agent_id, *(f"stops on {each}" for each in details.conditions)]
        lines = [*map(escaping.mermaid, texts), *["<i>moderator</i>"] * node.is_moderator]
        brackets = ("[", "]") if position else ("([", "])")
        yield f"    {names[node.id]}{show_team.mermaid_box(details, lines, brackets)}"
    for edge in diagram.topology.edges:
        lines = [escaping.mermaid(edge.reason)] if edge.reason and edge.reason.strip() else []
        lines += ["<i>with a note</i>"] * edge.with_note
        label = f'|"{"<br>".join(lines)}"|' if lines else ""
        yield f"    {names[edge.source]} -->{label} {names[edge.target]}"
    yield from show_team.mermaid_lines(diagram, names)


def _json(diagrams: Sequence[Diagram]) -> str:
    workflows = [
        {
            "kind": diagram.topology.kind,
            "name": diagram.topology.name,
            "helper": diagram.helper,
            **_json_fields(diagram),
            **show_team.json_fields(diagram),
        }
        for diagram in diagrams
    ]
    return json.dumps({"format": 1, "workflows": workflows}, indent=2)


def _json_fields(diagram: Diagram) -> dict[str, Any]:
    match diagram.topology.kind:
        case Kind.HANDOFF | Kind.GROUP_CHAT | Kind.SEQUENTIAL | Kind.DELEGATION:
            return _json_agents(diagram)
        case Kind.GRAPH:
            return show_graph.json_fields(diagram)
        case _:
            assert_never(diagram.topology.kind)


def _json_agents(diagram: Diagram) -> dict[str, Any]:
    return {
        "agents": [
            {
                "id": node.agent_id,
                "class": str(node.ref),
                "conditions": diagram.details[node.id].conditions,
                **show_team.json_role(diagram, node),
            }
            for node in diagram.topology.nodes
        ],
        "edges": [
            {"source": edge.source, "target": edge.target, "reason": edge.reason}
            | ({"with_note": True} if edge.with_note else {})
            for edge in diagram.arrows()
        ],
    }


FORMATS: dict[str, Callable[[Sequence[Diagram]], str]] = {
    "text": _text,
    "mermaid": _mermaid,
    "json": _json,
}
