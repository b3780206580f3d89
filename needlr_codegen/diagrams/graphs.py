"""Describes a graph, whose nodes and edges say more than those of the other workflows."""

from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from textwrap import wrap
from typing import Any, assert_never

from needlr_core.topology.graph.terms import EdgeKind, Join, Route
from needlr_core.topology.topology import Edge, Node, Topology

from .. import escaping
from . import teams as show_team
from .diagram import Diagram

_ARROWS = {
    EdgeKind.ALWAYS: "-->",
    EdgeKind.WHEN: "-->",
    EdgeKind.OTHERWISE: "-->",
    EdgeKind.EACH: "==>",
    EdgeKind.LOOP: "-.->",
}
_LABEL_WIDTH = 28


def text_lines(diagram: Diagram) -> Iterator[str]:
    """Each node with its output's type, and below it the edges that it declares."""
    routes = {node.id: node.route for node in diagram.topology.nodes}
    below: dict[str, list[str]] = {each: [] for each in routes}
    for edge in diagram.topology.edges:
        condition = _condition(edge, routes[edge.source])
        if edge.kind is EdgeKind.LOOP:
            below[edge.source].append(f"loops to {edge.target}, {condition}")
        else:
            below[edge.target].append(f"after {edge.source}{condition and f', {condition}'}")
    for node in _in_order(diagram.topology):
        _, is_function, output_type, *_ = diagram.details[node.id]
        notes = ", ".join(_notes(node))
        yield (
            f"  {node.id}{'()' if is_function else ''}"
            f"{f' gives {output_type}' if output_type else ''}{notes and f' [{notes}]'}"
        )
        yield from (f"    {line}" for line in below[node.id])
        if node.sees:
            yield f"    sees {', '.join(node.sees)}"


def mermaid_lines(diagram: Diagram) -> Iterator[str]:
    """The body of the flowchart. Nodes are named by number, as an id may hold any character."""
    nodes, edges = _in_order(diagram.topology), diagram.topology.edges
    names = {node.id: f"n{position}" for position, node in enumerate(nodes)}
    routes = {node.id: node.route for node in nodes}
    for node in nodes:
        yield f"    {names[node.id]}{_mermaid_box(diagram, node)}"
    for edge in edges:
        lines = wrap(_condition(edge, routes[edge.source]), _LABEL_WIDTH, break_long_words=False)
        label = f'|"{"<br>".join(map(escaping.mermaid, lines))}"|' if lines else ""
        yield f"    {names[edge.source]} {_ARROWS[edge.kind]}{label} {names[edge.target]}"
    yield from show_team.mermaid_lines(diagram, names)
    # Only borders are styled, so that the diagram suits both a light page and a dark one.
    for node in nodes:
        styles = ["stroke-dasharray:5 4"] * node.is_optional + ["stroke-width:3px"] * node.is_answer
        if styles:
            yield f"    style {names[node.id]} {','.join(styles)}"


def _mermaid_box(diagram: Diagram, node: Node) -> str:
    conditions, is_function, output_type, *_ = details = diagram.details[node.id]
    notes = [*_notes(node), *(f"stops on {each}" for each in conditions)]
    notes += [f"sees {', '.join(node.sees)}"] if node.sees else []
    lines = [f"<b>{escaping.mermaid(node.id)}{'()' if is_function else ''}</b>"]
    lines += [f"gives {escaping.mermaid(output_type)}"] if output_type else []
    lines += [f"<i>{escaping.mermaid(note)}</i>" for note in notes]
    return show_team.mermaid_box(details, lines, ("[[", "]]") if is_function else ("(", ")"))


def json_fields(diagram: Diagram) -> dict[str, Any]:
    """`agents` and `edges`, with the keys that every workflow has and those of a graph."""
    return {
        "agents": [
            {
                "id": node.id,
                "class": str(node.ref),
                "conditions": diagram.details[node.id].conditions,
                "function": diagram.details[node.id].is_function,
                "output": diagram.details[node.id].output_type,
                "join": node.join,
                "route": node.route,
                "optional": node.is_optional,
                "answer": node.is_answer,
                "repeatable": node.is_repeatable,
                "sees": node.sees,
                **show_team.json_role(diagram, node),
            }
            for node in _in_order(diagram.topology)
        ],
        "edges": [
            {"source": source, "target": target, "reason": reason, "kind": kind, "order": order}
            for source, target, reason, kind, order, *_ in diagram.topology.edges
        ],
    }


def _notes(node: Node) -> Iterator[str]:
    if node.join is not Join.SETTLED:
        yield f"join: {node.join}"
    if node.route is not Route.ALL:
        yield f"route: {node.route}"
    if node.is_optional:
        yield "optional"
    if node.is_answer:
        yield "answer"
    if node.is_repeatable:
        yield "repeatable"


def _condition(edge: Edge, route: Route) -> str:
    match edge.kind:
        case EdgeKind.ALWAYS:
            return ""
        case EdgeKind.WHEN if route is Route.FIRST:
            return f"when {edge.reason} (order {edge.order})"
        case EdgeKind.WHEN | EdgeKind.LOOP:
            return f"when {edge.reason}"
        case EdgeKind.OTHERWISE:
            return "otherwise"
        case EdgeKind.EACH:
            return f"for each of {edge.reason}"
    assert_never(edge.kind)


def _in_order(topology: Topology) -> list[Node]:
    """The roots, then the nodes that need only those, and so on."""
    sorter = TopologicalSorter[str]({node.id: () for node in topology.nodes})
    for edge in topology.edges:
        if edge.kind is not EdgeKind.LOOP:
            sorter.add(edge.target, edge.source)
    with suppress(CycleError):  # Its rule may be ignored. Its nodes then come last.
        sorter.prepare()
    positions: dict[str, int] = {}
    while ready := sorted(sorter.get_ready()):
        positions |= dict.fromkeys(ready, len(positions))
        sorter.done(*ready)
    return sorted(topology.nodes, key=lambda node: positions.get(node.id, len(positions)))
