"""The rules of a graph that follow its paths."""

from collections.abc import Iterator
from functools import cached_property
from graphlib import CycleError
from itertools import combinations

from .. import rules
from ..declarations import ClassRef, Site
from ..diagnostics import Diagnostic, diagnose
from ..graph_terms import EdgeKind, FilledBy
from ..topology import Edge, Topology
from .ancestry import Ancestry
from .nodes import DeclaredNode, GraphNodes
from .shape import GraphShape
from .sure import Exclusions, SureNodes


def check_paths(topology: Topology, nodes: GraphNodes) -> tuple[Topology, list[Diagnostic]]:
    """The broken rules, and the topology without the edges that `GraphShape` could not take."""
    try:
        ancestry = Ancestry(topology)
    except CycleError as error:
        cycle: list[str] = error.args[1]
        ref = next(node.ref for node in topology.nodes if node.ref and node.id == cycle[0])
        found = diagnose(rules.CYCLE, nodes[ref].site, cycle=" -> ".join(cycle))
        return topology._replace(edges=()), [found]

    def can_stay(edge: Edge) -> bool:
        return edge.kind is not EdgeKind.LOOP or ancestry.is_on_every_path(edge.target, edge.source)

    valid = topology._replace(edges=tuple(filter(can_stay, topology.edges)))
    if not all(node.ref for node in topology.nodes):
        return valid, []  # The edges of a node with no declaration are unknown.
    return valid, list(_PathChecks(valid, nodes, ancestry).run())


class _PathChecks:
    def __init__(self, topology: Topology, nodes: GraphNodes, ancestry: Ancestry) -> None:
        self._topology = topology
        self._nodes = nodes
        self._ancestry = ancestry
        self._ids = {node.ref: node.id for node in topology.nodes}

    @cached_property
    def _shape(self) -> GraphShape:
        return GraphShape(self._topology)

    @cached_property
    def _sure(self) -> SureNodes:
        return SureNodes(self._topology, self._shape, self._ancestry)

    def run(self) -> Iterator[Diagnostic]:
        for node in self._nodes.values():
            yield from self._check_heads(node)
            yield from self._check_parameters(node)
            for source in node.statement.sees:
                if not self._is_upstream(source, node):
                    yield self._not_upstream(source, node, node.site, "sees")
        yield from self._check_answer()

    def _check_heads(self, node: DeclaredNode) -> Iterator[Diagnostic]:
        for site, (_, head, *_) in node.loops.items():
            if head is None or self._ancestry.is_on_every_path(self._ids[head], self._id(node)):
                continue
            if self._is_upstream(head, node):
                yield diagnose(rules.BYPASSED_HEAD, site, node=node.name, head=head.name)
            else:
                yield self._not_upstream(head, node, site, "@loops_to")

    def _check_parameters(self, node: DeclaredNode) -> Iterator[Diagnostic]:
        signature, site = node.declaration.signature, node.declaration.signature_site
        for part, (_, filled_by, source) in enumerate(signature.parameters if signature else ()):
            if source is None:
                continue
            if not self._is_upstream(source, node):
                yield self._not_upstream(source, node, site, filled_by)._replace(part=part)
            elif filled_by is FilledBy.OUTPUT_OF:
                related = self._nodes[source].site
                if self._nodes[source].is_mapped:
                    yield diagnose(
                        rules.OUTPUT_OF_MAP, site, part, related=related, source=source.name
                    )
                elif not self._sure.is_sure(self._ids[source], self._id(node)):
                    yield diagnose(
                        rules.UNSURE_OUTPUT,
                        site,
                        part,
                        related=related,
                        source=source.name,
                        node=node.name,
                    )

    def _check_answer(self) -> Iterator[Diagnostic]:
        if any(node.is_answer for node in self._topology.nodes):
            return
        nodes = {self._id(node): node for node in self._nodes.values() if not node.returns_none}
        if len(ends := self._shape.last_of(nodes)) < 2:
            return
        exclusions = Exclusions(self._topology, self._ancestry)
        for first, second in combinations(ends, 2):
            if not exclusions.exclude_each_other(first, second):
                yield diagnose(
                    rules.SEVERAL_ENDS,
                    nodes[second].site,
                    related=nodes[first].site,
                    name=self._topology.name,
                    node=nodes[second].name,
                    other=nodes[first].name,
                )
                return

    def _id(self, node: DeclaredNode) -> str:
        return self._ids[node.declaration.ref]

    def _is_upstream(self, source: ClassRef, node: DeclaredNode) -> bool:
        return source in self._ids and self._ancestry.is_upstream(self._ids[source], self._id(node))

    def _not_upstream(
        self, source: ClassRef, node: DeclaredNode, site: Site, where: str
    ) -> Diagnostic:
        name = self._topology.name
        return diagnose(
            rules.NOT_UPSTREAM, site, where=where, source=source.name, node=node.name, name=name
        )
