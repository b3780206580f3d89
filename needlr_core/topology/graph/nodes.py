"""Gathers the nodes of one graph from declarations, and connects them. It checks no rule."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..declarations import Classes, ClassRef, Declaration, GraphNode, LoopBack, Site
from ..graph_terms import EdgeKind
from ..kinds import Kind
from ..topology import Edge, Topology, nodes_for


class DeclaredNode(NamedTuple):
    """What a class or a function declares about one graph."""

    declaration: Declaration
    site: Site
    statement: GraphNode
    loops: Mapping[Site, LoopBack]
    is_mapped: bool

    @property
    def name(self) -> str:
        return self.declaration.ref.name

    @property
    def returns_none(self) -> bool:
        signature = self.declaration.signature
        return signature is not None and signature.returns_none


GraphNodes = Mapping[ClassRef, DeclaredNode]


def declared_nodes(name: str, members: Iterable[Declaration]) -> dict[ClassRef, DeclaredNode]:
    """The members that are in the graph. Of two `@graph_node` for it, the top one counts."""
    nodes: dict[ClassRef, DeclaredNode] = {}
    for member in members:
        for site, statement in member.graph_nodes.items():
            if statement.graph_name == name:
                loops = {at: loop for at, loop in member.loops.items() if loop.graph_name == name}
                is_mapped = any(edge.kind is EdgeKind.EACH for edge in statement.after)
                nodes[member.ref] = DeclaredNode(member, site, statement, loops, is_mapped)
                break
    return nodes


def with_sources(name: str, members: Iterable[Declaration], classes: Classes) -> GraphNodes:
    """The members, and the nodes that their edges come from, whether discovered or not."""
    nodes = declared_nodes(name, members)
    unvisited = list(nodes.values())
    while unvisited:
        for edge in unvisited.pop().statement.after:
            if edge.source not in nodes and (source := classes.declaration(edge.source)):
                found = declared_nodes(name, [source])
                nodes |= found
                unvisited += found.values()
    return dict(sorted(nodes.items(), key=lambda item: (item[1].declaration.agent_id, item[0])))


def graph_topology(name: str, declared: GraphNodes) -> Topology:
    """A source or head that is not among the declared nodes gets a node with no `ref`."""
    others = [edge.source for node in declared.values() for edge in node.statement.after]
    others += [loop.head for node in declared.values() for loop in node.loops.values() if loop.head]
    refs = list(dict.fromkeys([*declared, *others]))
    nodes = nodes_for(
        (declared[ref].declaration.agent_id, ref) if ref in declared else (ref.name, None)
        for ref in refs
    )
    ids = {ref: node.id for ref, node in zip(refs, nodes, strict=True)}
    edges = [
        Edge(ids[edge.source], ids[ref], edge.label or None, edge.kind, edge.order)
        for ref, node in declared.items()
        for edge in node.statement.after
    ]
    edges += [
        Edge(ids[ref], ids[loop.head or ref], loop.label or None, EdgeKind.LOOP)
        for ref, node in declared.items()
        for loop in node.loops.values()
    ]
    configured = [
        node._replace(
            join=statement.join,
            route=statement.route,
            is_optional=statement.is_optional,
            is_answer=statement.is_answer,
            is_repeatable=statement.is_repeatable,
            previous_only=statement.previous_only,
            sees=tuple(ids[ref] for ref in dict.fromkeys(statement.sees) if ref in ids),
        )
        for node, (_, _, statement, *_) in zip(nodes, declared.values(), strict=False)
    ]
    return Topology(Kind.GRAPH, name, (*configured, *nodes[len(declared) :]), tuple(edges))
