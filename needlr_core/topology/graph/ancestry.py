"""Which nodes of a graph come before which."""

from collections.abc import Iterator
from functools import reduce
from graphlib import TopologicalSorter
from operator import and_, or_

from ..graph_terms import EdgeKind
from ..topology import Edge, Topology

NodeSet = int
"""A set of nodes, with one bit for each. Python's sets would make a long chain quadratic."""


class Ancestry:
    """Follows the forward edges only.

    Raises:
        graphlib.CycleError: They form a cycle.
    """

    def __init__(self, topology: Topology) -> None:
        self.incoming: dict[str, list[Edge]] = {node.id: [] for node in topology.nodes}
        for edge in topology.edges:
            if edge.kind is not EdgeKind.LOOP:
                self.incoming[edge.target].append(edge)
        sources = {node: [edge.source for edge in edges] for node, edges in self.incoming.items()}
        self.order = list(TopologicalSorter(sources).static_order())
        """Each node comes after its sources."""
        self.bit: dict[str, NodeSet] = {node: 1 << at for at, node in enumerate(self.order)}
        # Both of these hold the node itself too.
        self._on_any_path: dict[str, NodeSet] = {}
        self._on_every_path: dict[str, NodeSet] = {}
        for node_id in self.order:
            on_any = [self._on_any_path[source] for source in sources[node_id]]
            on_every = [self._on_every_path[source] for source in sources[node_id]]
            self._on_any_path[node_id] = self.bit[node_id] | union(on_any)
            self._on_every_path[node_id] = self.bit[node_id] | intersection(on_every)

    def is_upstream(self, source: str, of: str) -> bool:
        return source != of and bool(self._on_any_path[of] & self.bit[source])

    def is_on_every_path(self, node_id: str, to: str) -> bool:
        """Whether no path from a root can bypass the node. It is on every path to itself."""
        return bool(self._on_every_path[to] & self.bit[node_id])

    def ids_in(self, nodes: NodeSet) -> Iterator[str]:
        """Each node comes after its sources."""
        while nodes:
            lowest = nodes & -nodes
            yield self.order[lowest.bit_length() - 1]
            nodes ^= lowest


def union(sets: list[NodeSet]) -> NodeSet:
    return reduce(or_, sets, 0)


def intersection(sets: list[NodeSet]) -> NodeSet:
    """What all the sets have in common. It is empty if there are no sets."""
    return reduce(and_, sets) if sets else 0
