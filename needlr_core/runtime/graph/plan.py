"""A graph as the scheduler needs it. A plan never changes, so a factory makes it only once."""

from collections.abc import Callable, Iterable, Mapping
from types import NoneType
from typing import Any, NamedTuple

from ...decorators.marks import agent_id_of, graph_node_of, loops_of
from ...decorators.wiring import DeclaredEdge, Member
from ...topology.graph.shape import GraphShape, Scope
from ...topology.graph_terms import EdgeKind, FilledBy, Join
from ...topology.topology import Edge, Node, Topology
from ..state.cursor import VisitKey
from ..values.value_type import ValueType, value_type
from .functions import FunctionStep
from .type_checks import check_parameter_types, checked_output_type


class LoopBack(NamedTuple):
    """One `@loops_to` of a node."""

    head: str
    when: Callable[[Any], object]
    max_rounds: int


class NodePlan(NamedTuple):
    """One node, with the parts of its declaration that are code."""

    node: Node
    output_type: ValueType | None
    timeout: float | None
    each: DeclaredEdge | None
    """Its one edge, if it is mapped."""
    edges_out: list[tuple[str, DeclaredEdge]]
    loops_back: list[LoopBack]

    @property
    def returns_none(self) -> bool:
        return self.output_type is not None and self.output_type.annotation is NoneType


class GraphPlan:
    def __init__(self, topology: Topology, members: Mapping[str, Member]) -> None:
        self.topology = topology
        self.shape = shape = GraphShape(topology)
        self.nodes = {node.id: _node_plan(topology.name, node, members) for node in topology.nodes}
        for node_id, member in members.items():
            for edge in graph_node_of(member, topology.name)["after"]:
                self.nodes[agent_id_of(edge.source)].edges_out.append((node_id, edge))
        self.edge_keys = tuple(sorted((e.source, e.target, e.kind.value) for e in topology.edges))
        self.marked = tuple(node.id for node in topology.nodes if node.is_answer)
        """The nodes with `answer=True`."""
        with_output = [key for key, node in self.nodes.items() if not node.returns_none]
        self.answer_from = frozenset(self.marked or shape.last_of(with_output))
        """The answer nodes: the marked ones, or else the end nodes."""

        types = {key: node.output_type or value_type(str) for key, node in self.nodes.items()}
        self.functions = {
            key: FunctionStep(key, member, types)
            for key, member in members.items()
            if not isinstance(member, type)
        }
        self.needed_outputs = {
            key: [
                p.source for p in step.parameters if p.source and p.filled_by is FilledBy.OUTPUT_OF
            ]
            for key, step in self.functions.items()
        }
        """For each function, the nodes that it names in `output_of`."""
        mapped = {key for key, node in self.nodes.items() if node.each}
        check_parameter_types(topology, shape, self.functions, mapped)

        scopes: list[Scope] = [None, *shape.loops]
        self.parts = {
            scope: {part: position for position, part in enumerate(shape.parts_in_order(scope))}
            for scope in scopes
        }
        """The parts of each scope, with their positions in the order of turns."""
        self.exits: dict[tuple[Scope, str], list[Edge]] = {}
        """The edges from a part to the other parts of its scope."""
        self.always_needed: set[tuple[Scope, str]] = set()
        """The parts that no race may cancel, because something outside their scope reads them."""
        for node_id, plan in self.nodes.items():
            self._index_node(node_id, plan)
        self.racers = self._before(node.id for node in topology.nodes if node.join is Join.RACE)
        """The nodes that lead to a race."""

    def position_of(self, visit: VisitKey) -> tuple[int, ...]:
        """A key that sorts visits into the order of turns, whenever each of them ran."""
        node_id, rounds, item = visit
        key: list[int] = []
        scope: Scope = None
        for head, number in zip(self.shape.loops_around[node_id], rounds, strict=True):
            key += self.parts[scope][head], number
            scope = head
        return *key, self.parts[scope][node_id], item or 0

    def _before(self, node_ids: Iterable[str]) -> set[str]:
        found: set[str] = set()
        targets = list(node_ids)
        while targets:
            sources = {edge.source for edge in self.shape.incoming[targets.pop()]} - found
            found |= sources
            targets += sources
        return found

    def _index_node(self, node_id: str, plan: NodePlan) -> None:
        shape = self.shape
        scopes: list[Scope] = [None, *shape.loops_around[node_id]]
        parts = [(scope, shape.part_of(node_id, scope)) for scope in scopes]
        if plan.node.is_answer:
            self.always_needed.update(parts)
        for loop in plan.loops_back:
            self.always_needed.update(parts[scopes.index(loop.head) :])
        for edge in shape.outgoing[node_id]:
            depth = scopes.index(shape.scope_of(edge))
            self.exits.setdefault(parts[depth], []).append(edge)
            self.always_needed.update(parts[depth + 1 :])


def _node_plan(graph_name: str, node: Node, members: Mapping[str, Member]) -> NodePlan:
    member = members[node.id]
    arguments = graph_node_of(member, graph_name)
    return NodePlan(
        node,
        checked_output_type(node, member),
        arguments["timeout"],
        next((edge for edge in arguments["after"] if edge.kind is EdgeKind.EACH), None),
        [],
        [
            LoopBack(agent_id_of(loop["head"]), loop["when"], loop["max_rounds"])
            for loop in loops_of(member, graph_name)
        ],
    )
