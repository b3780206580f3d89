"""Describes the workflows as text, Mermaid or JSON."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, assert_never

from needlr_core.topology.assemble import members_by_workflow
from needlr_core.topology.helpers import helpers_of
from needlr_core.topology.kinds import Kind
from needlr_core.topology.topology import Node

from .. import escaping
from ..diagnostics import FileDiagnostic
from ..generate.generation import cache_for, selected_diagnostics
from ..project.layout import SourcePackage, select
from ..project.sources import Sources
from ..scan.analysis import Analysis
from . import show_graph
from .diagram import Diagram, NodeDetails
from .lookup import find_workflow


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
        details = {node.id: _details(analysis, node, kind) for node in topology.nodes}
        yield Diagram(topology, details)


def _details(analysis: Analysis, node: Node, kind: Kind) -> NodeDetails:
    declaration = analysis.classes.declaration(node.ref) if node.ref else None
    if declaration is None:  # The class is outside the project.
        return NodeDetails([])
    conditions = [
        condition.label
        for condition in declaration.conditions.values()
        if kind.uses_chat_conditions or not condition.chat_only
    ]
    output_type = analysis.classes.output_types.get(declaration.ref)
    return NodeDetails(conditions, declaration.is_function, output_type)


def _text(diagrams: Sequence[Diagram]) -> str:
    return "\n\n".join("\n".join(map(escaping.terminal, _text_lines(each))) for each in diagrams)


def _text_lines(diagram: Diagram) -> Iterator[str]:
    yield f"{diagram.title}: {diagram.helper or 'no helper'}"
    nodes = diagram.topology.nodes
    match diagram.topology.kind:
        case Kind.HANDOFF:
            for source, target, reason in diagram.arrows():
                yield f"  {source} -> {target}: {reason}" if reason else f"  {source} -> {target}"
        case Kind.GROUP_CHAT | Kind.SEQUENTIAL | Kind.DELEGATION:
            yield from (f"  {number}. {node.agent_id}" for number, node in enumerate(nodes, 1))
        case Kind.GRAPH:
            yield from show_graph.text_lines(diagram)
        case _:
            assert_never(diagram.topology.kind)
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
    positions = {node.id: position for position, node in enumerate(diagram.topology.nodes)}
    for position, node in enumerate(diagram.topology.nodes):
        conditions = diagram.details[node.id].conditions
        lines = [node.agent_id, *(f"stops on {each}" for each in conditions)]
        label = '"' + "<br>".join(map(escaping.mermaid, lines)) + '"'
        yield f"    n{position}[{label}]" if position else f"    n0([{label}])"
    for source, target, reason, *_ in diagram.topology.edges:
        label = f'|"{escaping.mermaid(reason)}"|' if reason and reason.strip() else ""
        yield f"    n{positions[source]} -->{label} n{positions[target]}"


def _json(diagrams: Sequence[Diagram]) -> str:
    workflows = [
        {
            "kind": diagram.topology.kind,
            "name": diagram.topology.name,
            "helper": diagram.helper,
            **_json_fields(diagram),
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
            }
            for node in diagram.topology.nodes
        ],
        "edges": [
            {"source": source, "target": target, "reason": reason}
            for source, target, reason in diagram.arrows()
        ],
    }


FORMATS: dict[str, Callable[[Sequence[Diagram]], str]] = {
    "text": _text,
    "mermaid": _mermaid,
    "json": _json,
}
