"""Which nodes of a graph can never both run, because a route chooses between them."""

from ..graph_terms import EdgeKind, Join, Route
from ..topology import Edge, Topology
from .ancestry import Ancestry

_Needs = dict[str, frozenset[Edge]]
"""For each source that decides whether a node runs, the edges of which it must take one."""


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
