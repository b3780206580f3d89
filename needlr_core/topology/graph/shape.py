"""The edges and loops of a graph, indexed for the rules and for the scheduler."""

import heapq
from collections.abc import Collection, Iterator

from ..graph_terms import EdgeKind
from ..topology import Edge, Topology

Scope = str | None
"""The head of a loop, or None for the whole graph."""


class GraphShape:
    """Needs a graph whose forward edges have no cycle, and whose loops cannot bypass their heads.

    Loops with one head are one loop, with several tails. Other loops then nest or are apart, so a
    loop is one *part* of the scope around it. A part has the id of its node, or of its loop's head.
    """

    def __init__(self, topology: Topology) -> None:
        ids = [node.id for node in topology.nodes]
        self.incoming: dict[str, list[Edge]] = {node_id: [] for node_id in ids}
        """The forward edges to each node, in the order of its `after`."""
        self.outgoing: dict[str, list[Edge]] = {node_id: [] for node_id in ids}
        self.tails: dict[str, list[str]] = {}
        """For each head, the nodes that loop back to it."""
        for edge in topology.edges:
            if edge.kind is EdgeKind.LOOP:
                self.tails.setdefault(edge.target, []).append(edge.source)
            else:
                self.incoming[edge.target].append(edge)
                self.outgoing[edge.source].append(edge)
        self.loops = {head: self._nodes_of_loop(head) for head in self.tails}
        outermost_first = sorted(self.loops, key=lambda head: -len(self.loops[head]))
        self.loops_around = {
            node_id: tuple(head for head in outermost_first if node_id in self.loops[head])
            for node_id in ids
        }
        """For each node, the heads of the loops that hold it, outermost first."""

    def part_of(self, node_id: str, scope: Scope) -> str:
        """The part of the scope that holds the node."""
        heads = self.loops_around[node_id]
        depth = 0 if scope is None else len(self.loops_around[scope])
        return heads[depth] if len(heads) > depth else node_id

    def scope_of(self, edge: Edge) -> Scope:
        """The scope in which a forward edge joins two parts."""
        heads = [head for head in self.loops_around[edge.target] if head != edge.target]
        return heads[-1] if heads else None

    def parts_in_order(self, scope: Scope) -> Iterator[str]:
        """Next comes the smallest id whose sources have all come."""
        nodes = self.incoming.keys() if scope is None else self.loops[scope]
        waiting = {self.part_of(node_id, scope): 0 for node_id in nodes}
        targets: dict[str, list[str]] = {part: [] for part in waiting}
        for part in waiting:
            for edge in self.incoming[part] if part != scope else ():
                waiting[part] += 1
                targets[self.part_of(edge.source, scope)].append(part)
        ready = sorted(part for part, count in waiting.items() if not count)
        while ready:
            yield (part := heapq.heappop(ready))
            for target in targets[part]:
                waiting[target] -= 1
                if not waiting[target]:
                    heapq.heappush(ready, target)

    def last_of(self, node_ids: Collection[str]) -> list[str]:
        """Those of the nodes that are upstream of none of the others.

        All the nodes of a loop are upstream of what follows the loop.
        """
        upstream: set[str] = set()
        unvisited = list(node_ids)
        while unvisited:
            for edge in self.incoming[unvisited.pop()]:
                left = self.loops_left_by(edge)
                found = set(self.loops[left[0]] if left else [edge.source]) - upstream
                upstream |= found
                unvisited += found
        return [node_id for node_id in node_ids if node_id not in upstream]

    def loops_left_by(self, edge: Edge) -> list[str]:
        """The heads of the loops that a forward edge leads out of, outermost first."""
        heads = self.loops_around[edge.source]
        return [head for head in heads if edge.target not in self.loops[head]]

    def _nodes_of_loop(self, head: str) -> frozenset[str]:
        """The head, and every node that can reach a tail without passing the head."""
        nodes, unvisited = {head}, list(self.tails[head])
        while unvisited:
            if (node := unvisited.pop()) not in nodes:
                nodes.add(node)
                unvisited += [edge.source for edge in self.incoming[node]]
                unvisited += self.tails.get(node, ())
        return frozenset(nodes)
