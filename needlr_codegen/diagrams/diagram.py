"""What `show` knows about one workflow, and what every format says of a graph."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, assert_never

from needlr_core.topology.graph_terms import EdgeKind, Join, Route
from needlr_core.topology.kinds import Kind
from needlr_core.topology.naming import helper_name
from needlr_core.topology.nesting import InnerWorkflow
from needlr_core.topology.topology import Edge, Node, Topology

from ..scan.resolve.tools import Tool


class NodeDetails(NamedTuple):
    """What a diagram says about a node, besides what is in the topology."""

    # The labels of its stop conditions.
    conditions: list[str]
    is_function: bool = False
    # In a graph, as it is written. None if it is not known.
    output_type: str | None = None
    is_person: bool = False
    is_user: bool = False
    is_subworkflow: bool = False
    # What a subworkflow stands for. None if that starts outside the project.
    inner: InnerWorkflow | None = None
    # A person's question, if it is a literal.
    asks: str | None = None
    # None if the class is outside the project.
    tools: tuple[Tool, ...] | None = ()
    # For a subworkflow: whether it has a person or an approval in it. None if that is not known.
    needs_person: bool | None = False

    @property
    def role(self) -> str | None:
        """What takes the node's turns, if that is a person or a workflow."""
        if self.is_person:
            person = "the user" if self.is_user else "a person"
            return f"{person}, who is asked: {self.asks}" if self.asks else person
        if self.inner is None:
            return "a subworkflow" if self.is_subworkflow else None
        topology, output_from = self.inner
        output = f", with the output of {output_from}" if output_from else ""
        return f"the {topology.kind.noun} {topology.name}{output}"


class Diagram(NamedTuple):
    """A topology, and the details of its nodes and delegates by their ids."""

    topology: Topology
    details: dict[str, NodeDetails]
    # The first agents of the other handoff workflows that it also stands for.
    other_starts: tuple[str, ...] = ()

    @property
    def starts(self) -> tuple[str, ...]:
        return (self.topology.name, *self.other_starts)

    @property
    def title(self) -> str:
        first, *others = self.starts
        names = f"{first} and {len(others)} others" if others[2:] else ", ".join(self.starts)
        return f"{names} ({self.topology.kind.noun})"

    @property
    def helper(self) -> str | None:
        return helper_name(self.topology.kind, self.topology.name)

    @property
    def everyone(self) -> tuple[Node, ...]:
        return self.topology.nodes + self.topology.delegates

    def arrows(self) -> Iterator[Edge]:
        """Each edge, with the ids of its two agents in place of those of their nodes."""
        agent_ids = {node.id: node.agent_id for node in self.topology.nodes}
        for edge in self.topology.edges:
            yield edge._replace(source=agent_ids[edge.source], target=agent_ids[edge.target])


def merged(diagrams: Iterable[Diagram]) -> list[Diagram]:
    """The diagrams, with one for all the handoff workflows that have the same members."""
    groups: dict[object, list[Diagram]] = {}
    for position, diagram in enumerate(diagrams):
        match diagram.topology.kind:
            case Kind.HANDOFF:
                members = frozenset((node.id, node.ref) for node in diagram.topology.nodes)
                groups.setdefault(members, []).append(diagram)
            case Kind.GROUP_CHAT | Kind.SEQUENTIAL | Kind.GRAPH | Kind.DELEGATION:
                groups[position] = [diagram]
            case _:
                assert_never(diagram.topology.kind)
    return [
        first._replace(other_starts=tuple(other.topology.name for other in others))
        for first, *others in (
            sorted(group, key=_ways_out, reverse=True) for group in groups.values()
        )
    ]


def _ways_out(diagram: Diagram) -> int:
    """The handoffs of its first agent. The agent with the most is the likely front door."""
    return sum(edge.source == diagram.topology.name for edge in diagram.topology.edges)


def tool_label(tool: Tool) -> str:
    return f"{tool.name} (MCP server)" if tool.kind == "mcp" else tool.name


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
