"""What is sure about two nodes of a graph: that one finishes first, or that both never run.

X is sure to have finished whenever N starts in two cases:

1. Every edge of N comes from X, or from a node for which X is sure. With `join="all"`, one such
   edge is enough.
2. N waits for X, and X can be neither skipped nor dropped. It is not optional, and it is a root
   or has an edge that a sure node always takes. With `join="all"`, all its edges must be such.

The first case alone would refuse the two arms of a diamond, although both always run.
"""

from ..graph_terms import EdgeKind, Join, Route
from ..topology import Edge, Topology
from .ancestry import Ancestry, NodeSet, intersection, union
from .shape import GraphShape

_UNCONDITIONAL = (EdgeKind.ALWAYS, EdgeKind.EACH)

_Needs = dict[str, frozenset[Edge]]
"""For each source that decides whether a node runs, the edges of which it must take one."""


class SureNodes:
    """Needs a graph that `GraphShape` accepts. In a loop that is over, the last round counts."""

    def __init__(self, topology: Topology, shape: GraphShape, ancestry: Ancestry) -> None:
        self._shape = shape
        self._ancestry = ancestry
        self._joins = {node.id: node.join for node in topology.nodes}
        self._heads: dict[str, list[str]] = {}
        for head, tails in shape.tails.items():
            for tail in tails:
                self._heads.setdefault(tail, []).append(head)
        self._sure: dict[str, NodeSet] = {}

        bit = ancestry.bit
        required = union([bit[node.id] for node in topology.nodes if not node.is_optional])
        awaited: dict[str, NodeSet] = {}
        for node_id in ancestry.order:
            join = self._joins[node_id]
            sources = [edge.source for edge in shape.incoming[node_id]]
            # Any one edge may start a race, so it waits only for what all its edges wait for.
            combine = intersection if join is Join.RACE else union
            awaited[node_id] = combine([awaited[source] | bit[source] for source in sources])
            combine = union if join is Join.ALL else intersection
            sure = combine([self._sure[source] | bit[source] for source in sources])
            for other in ancestry.ids_in(awaited[node_id] & required & ~sure):
                if self._must_start(other, sure, node_id):
                    sure |= bit[other]
            self._sure[node_id] = sure

    def is_sure(self, source: str, for_node: str) -> bool:
        """A mapped node can be sure too: it has finished, with any number of outputs."""
        return bool(self._sure[for_node] & self._ancestry.bit[source])

    def _must_start(self, node_id: str, sure: NodeSet, reader: str) -> bool:
        edges = self._shape.incoming[node_id]
        enough = all if self._joins[node_id] is Join.ALL else any
        return not edges or enough(self._must_be_taken(edge, sure, reader) for edge in edges)

    def _must_be_taken(self, edge: Edge, sure: NodeSet, reader: str) -> bool:
        if edge.kind not in _UNCONDITIONAL or not sure & self._ancestry.bit[edge.source]:
            return False
        # A node that sends a loop back takes no other edge, but the rest of that round still runs.
        return not any(
            reader in self._shape.loops[head] for head in self._heads.get(edge.source, ())
        )


class Exclusions:
    """Knows only what the declarations promise, and never looks into the test of an edge."""

    def __init__(self, topology: Topology, ancestry: Ancestry) -> None:
        self._nodes = {node.id: node for node in topology.nodes}
        self._needs: dict[str, _Needs] = {}
        for node_id in ancestry.order:
            ways = [self._needs_of(edge) for edge in ancestry.incoming[node_id]]
            if len(ways) < 2 or self._nodes[node_id].join is Join.ALL:
                needs = {source: edges for way in ways for source, edges in way.items()}
            else:
                needs = {
                    source: frozenset(edge for way in ways for edge in way[source])
                    for source in ways[0]
                    if all(source in way for way in ways)
                }
            self._needs[node_id] = needs

    def exclude_each_other(self, one: str, other: str) -> bool:
        first, second = self._needs[one], self._needs[other]
        return any(
            all(self._are_rivals(edge, rival) for edge in first[source] for rival in second[source])
            for source in first.keys() & second.keys()
        )

    def _needs_of(self, edge: Edge) -> _Needs:
        needs = self._needs[edge.source]
        is_chosen = edge.kind in (EdgeKind.WHEN, EdgeKind.OTHERWISE)
        return {**needs, edge.source: frozenset([edge])} if is_chosen else needs

    def _are_rivals(self, edge: Edge, other: Edge) -> bool:
        """Whether their source never takes both."""
        if edge.kind is not other.kind:
            return True
        takes_one = self._nodes[edge.source].route is not Route.ALL
        return takes_one and edge.kind is EdgeKind.WHEN and edge != other
