"""Describes the workflows as text, Mermaid or JSON."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from needlr_core.topology.assemble import members_by_workflow
from needlr_core.topology.declarations import ClassRef, Kind
from needlr_core.topology.naming import helper_name
from needlr_core.topology.project import helpers_of

from .. import escaping
from ..diagnostics import FileDiagnostic
from ..generate.generation import cache_for, selected_problems
from ..project.layout import Unit, select
from ..project.sources import Sources
from ..scan.analysis import Analysis


class Node(NamedTuple):
    agent_id: str
    path: str
    conditions: list[str]


class Link(NamedTuple):
    # Positions among the nodes, as one agent may hold two stages.
    source: int
    target: int
    reason: str | None


class Diagram(NamedTuple):
    kind: Kind
    name: str
    nodes: list[Node]
    links: list[Link]

    @property
    def title(self) -> str:
        return f"{self.name} ({self.kind.noun})"


def describe(
    paths: Sequence[str], *, use_cache: bool
) -> tuple[list[FileDiagnostic], list[Diagram]]:
    problems: list[FileDiagnostic] = []
    diagrams: list[Diagram] = []
    for selection in select(paths):
        analysis = Analysis.of(
            Sources(selection.project), cache_for(selection, use_cache=use_cache)
        )
        problems += selected_problems(analysis.problems, selection)
        diagrams += _diagrams(analysis, selection.units)
    return problems, diagrams


def _diagrams(analysis: Analysis, units: Sequence[Unit]) -> Iterator[Diagram]:
    """Each workflow that the units have a helper for, with its members from the whole project."""
    declared = dict.fromkeys(each for unit in units for each in analysis.declarations_of(unit))
    lineups = members_by_workflow(analysis.classes.everything())
    for _, kind, name, _, agents in helpers_of(list(declared)):
        if kind is Kind.HANDOFF:
            reached = analysis.assembler.handoff(agents[0])
            edges = [
                (each.ref, *edge) for each in reached for edge in analysis.assembler.edges(each)
            ]
            refs = list(dict.fromkeys([agents[0].ref, *(target for _, target, _ in edges)]))
            at = {ref: position for position, ref in enumerate(refs)}
            links = [Link(at[source], at[target], reason) for source, target, reason in edges]
        else:
            refs = [each.ref for each in analysis.assembler.lineup(kind, name, lineups[kind, name])]
            order = [*range(len(refs)), *([0] if kind is Kind.GROUP_CHAT else [])]
            links = [Link(source, target, None) for source, target in pairwise(order)]
        yield Diagram(kind, name, [_node(analysis, ref, kind) for ref in refs], links)


def _node(analysis: Analysis, ref: ClassRef, kind: Kind) -> Node:
    declaration = analysis.classes.declaration(ref)
    if declaration is None:  # It lies outside the project.
        return Node(ref.name, str(ref), [])
    conditions = [
        condition.label
        for condition in declaration.conditions.values()
        if kind is Kind.GROUP_CHAT or not condition.chat_only
    ]
    return Node(declaration.agent_id, str(ref), conditions)


def _text(diagrams: Sequence[Diagram]) -> str:
    return "\n\n".join("\n".join(map(escaping.terminal, _text_lines(each))) for each in diagrams)


def _text_lines(diagram: Diagram) -> Iterator[str]:
    yield f"{diagram.title}: {helper_name(diagram.kind, diagram.name) or 'no helper'}"
    nodes = diagram.nodes
    if diagram.kind is Kind.HANDOFF:
        for source, target, reason in diagram.links:
            arrow = f"  {nodes[source].agent_id} -> {nodes[target].agent_id}"
            yield f"{arrow}: {reason}" if reason else arrow
    else:
        yield from (f"  {number}. {node.agent_id}" for number, node in enumerate(nodes, 1))
    for agent_id, condition in dict.fromkeys(
        (node.agent_id, condition) for node in nodes for condition in node.conditions
    ):
        yield f"  {agent_id} stops it on {condition}"


def _mermaid(diagrams: Sequence[Diagram]) -> str:
    return "\n\n".join("\n".join(_mermaid_lines(each)) for each in diagrams)


def _mermaid_lines(diagram: Diagram) -> Iterator[str]:
    yield from ("```mermaid", "flowchart LR")
    yield f'  subgraph workflow ["{escaping.mermaid(diagram.title)}"]'
    yield "    direction LR"
    for position, node in enumerate(diagram.nodes):
        lines = [node.agent_id, *(f"stops on {condition}" for condition in node.conditions)]
        label = '"' + "<br>".join(map(escaping.mermaid, lines)) + '"'
        yield f"    n{position}[{label}]" if position else f"    n0([{label}])"
    for source, target, reason in diagram.links:
        label = f'|"{escaping.mermaid(reason)}"|' if reason and reason.strip() else ""
        yield f"    n{source} -->{label} n{target}"
    yield from ("  end", "```")


def _json(diagrams: Sequence[Diagram]) -> str:
    workflows = [
        {
            "kind": kind,
            "name": name,
            "helper": helper_name(kind, name),
            "agents": [
                {"id": node.agent_id, "class": node.path, "conditions": node.conditions}
                for node in nodes
            ],
            "edges": [
                {"source": nodes[source].agent_id, "target": nodes[target].agent_id, "reason": why}
                for source, target, why in links
            ],
        }
        for kind, name, nodes, links in diagrams
    ]
    return json.dumps({"format": 1, "workflows": workflows}, indent=2)


FORMATS: dict[str, Callable[[Sequence[Diagram]], str]] = {
    "text": _text,
    "mermaid": _mermaid,
    "json": _json,
}
