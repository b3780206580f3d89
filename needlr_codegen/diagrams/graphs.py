"""What every format says of a graph: the order of its nodes, their notes, and edge labels."""

from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import assert_never

from needlr_core.topology.graph_terms import EdgeKind, Join, Route
from needlr_core.topology.topology import Edge, Node, Topology


def node_notes(node: Node) -> Iterator[str]:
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
    if node.previous_only:
        yield "previous only"


def edge_label(edge: Edge, route: Route) -> str:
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


def in_order(topology: Topology) -> list[Node]:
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
