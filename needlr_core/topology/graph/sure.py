"""Which nodes are sure to have finished whenever another node of a graph starts.

X is sure for N in two cases:

1. Every edge of N comes from X, or from a node for which X is sure. With `join="all"`, one such
   edge is enough.
2. N waits for X, and X can be neither skipped nor dropped. It is not optional, and it is a root
   or has an edge that a sure node always takes. With `join="all"`, all its edges must be such.

The first case alone would refuse the two arms of a diamond, although both always run.
"""

from ..graph_terms import EdgeKind, Join
from ..topology import Edge, Topology
from .ancestry import Ancestry, NodeSet, intersection, union
from .shape import GraphShape

_UNCONDITIONAL = (EdgeKind.ALWAYS, EdgeKind.EACH)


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
