"""The rules of a graph that look only at one node and its neighbours."""

from collections.abc import Iterable, Iterator

from .. import rules
from ..declarations import AfterEdge, Classes, ClassRef, Declaration, Site
from ..diagnostics import Diagnostic, diagnose, repeats
from ..graph_terms import EdgeKind, FilledBy, Route
from .nodes import DeclaredNode, GraphNodes

_Leaving = list[tuple[DeclaredNode, int, AfterEdge]]
"""The edges that leave one node, each after its target and its position in `after`."""


def check_decorators(members: Iterable[Declaration]) -> Iterator[Diagnostic]:
    """Check that a member has one `@graph_node` for each graph that it names."""
    for member in members:
        node = member.ref.name
        graphs = {site: statement.graph_name for site, statement in member.graph_nodes.items()}
        for first, again in repeats(graphs, key=graphs.__getitem__):
            yield diagnose(rules.REPEATED_NODE, again, related=first, node=node, name=graphs[again])
        for site, loop in member.loops.items():
            if loop.graph_name not in graphs.values():
                yield diagnose(rules.LOOP_WITHOUT_NODE, site, node=node, name=loop.graph_name)


def check_edges(name: str, nodes: GraphNodes, classes: Classes) -> Iterator[Diagnostic]:
    leaving: dict[ClassRef, _Leaving] = {ref: [] for ref in nodes}
    heads = {loop.head or ref for ref, node in nodes.items() for loop in node.loops.values()}
    for ref, node in nodes.items():
        yield from _check_references(name, node, nodes, classes)
        yield from _check_after(node)
        yield from _check_loops(node)
        yield from _check_function(name, node, nodes, is_head=ref in heads)
        for part, edge in enumerate(node.statement.after):
            if edge.source in leaving:
                leaving[edge.source].append((node, part, edge))
    for ref, edges in leaving.items():
        yield from _check_routes(nodes[ref], edges)


def _check_references(
    name: str, node: DeclaredNode, nodes: GraphNodes, classes: Classes
) -> Iterator[Diagnostic]:
    named: list[tuple[Site, int | None, ClassRef]] = [
        (node.site, part, edge.source) for part, edge in enumerate(node.statement.after)
    ]
    named += [(site, None, loop.head) for site, loop in node.loops.items() if loop.head]
    for site, part, ref in named:
        # The scanner has no declaration for what lies outside the project, so it cannot tell.
        if ref not in nodes and classes.declaration(ref):
            yield diagnose(rules.NOT_IN_GRAPH, site, part, source=ref.name, name=name)


def _check_after(node: DeclaredNode) -> Iterator[Diagnostic]:
    after = node.statement.after
    for _, part in repeats(range(len(after)), key=lambda part: after[part].source):
        source = after[part].source.name
        yield diagnose(rules.REPEATED_EDGE, node.site, part, node=node.name, source=source)
    if node.is_mapped and len(after) > 1:
        yield diagnose(rules.MAP_WITH_OTHER_EDGES, node.site, node=node.name)


def _check_loops(node: DeclaredNode) -> Iterator[Diagnostic]:
    heads = {site: loop.head or node.declaration.ref for site, loop in node.loops.items()}
    for first, again in repeats(heads, key=heads.__getitem__):
        head = heads[again].name
        yield diagnose(rules.REPEATED_LOOP, again, related=first, node=node.name, head=head)
    if node.is_mapped:
        for site in heads:
            yield diagnose(rules.CONDITION_ON_MAP, site, source=node.name, what="@loops_to")


def _check_routes(source: DeclaredNode, edges: _Leaving) -> Iterator[Diagnostic]:
    tests = [(node, part, edge) for node, part, edge in edges if edge.kind is EdgeKind.WHEN]
    # Alone on a node that loops, `otherwise` leaves the loop even when its rounds have run out.
    is_way_out = source.loops and all(edge.kind is EdgeKind.OTHERWISE for *_, edge in edges)
    for node, part, edge in edges:
        if source.is_mapped and edge.kind is not EdgeKind.ALWAYS:
            what = f".{edge.kind}()"
            yield diagnose(
                rules.CONDITION_ON_MAP,
                node.site,
                part,
                related=source.site,
                source=source.name,
                what=what,
            )
        elif edge.kind is EdgeKind.OTHERWISE and not (tests or is_way_out):
            yield diagnose(rules.LONE_OTHERWISE, node.site, part, source=source.name)
    route = source.statement.route
    if route is Route.FIRST:
        for (first, *_), (again, part, edge) in repeats(tests, key=lambda test: test[2].order):
            yield diagnose(
                rules.TIED_EDGES,
                again.site,
                part,
                related=first.site,
                source=source.name,
                node=again.name,
                other=first.name,
                order=edge.order,
            )
    if route is not Route.ALL and not tests:
        reason = f"no `when` edge leaves {source.name}"
        yield _idle(source, "route", reason)


def _check_function(
    name: str, node: DeclaredNode, nodes: GraphNodes, *, is_head: bool
) -> Iterator[Diagnostic]:
    if (signature := node.declaration.signature) is None:
        if node.statement.is_repeatable:
            reason = f"{node.name} is no function, and its finished tool calls are never repeated"
            yield _idle(node, "repeatable", reason)
        return
    site = node.declaration.signature_site
    if not signature.has_return_type:
        yield diagnose(rules.NO_RETURN_TYPE, site, node=node.name)
    for part, (parameter, filled_by, _) in enumerate(signature.parameters):
        if filled_by is FilledBy.NOTHING:
            yield diagnose(
                rules.UNFILLED_PARAMETER, site, part, node=node.name, parameter=parameter
            )
        elif filled_by is FilledBy.INPUT and _gets_only_none(node, nodes):
            hint = "remove it; every edge of this node comes from a function that returns None"
            yield diagnose(
                rules.UNFILLED_PARAMETER, site, part, node=node.name, parameter=parameter, hint=hint
            )
        elif filled_by is FilledBy.SENT_BACK and not is_head:
            yield diagnose(
                rules.NOT_A_HEAD, site, part, node=node.name, parameter=parameter, name=name
            )
    if node.statement.sees:
        reason = f"{node.name} is a function, which gets outputs through its parameters"
        yield _idle(node, "sees", reason)
    if node.statement.previous_only:
        reason = f"{node.name} is a function, which is never shown the conversation"
        yield _idle(node, "previous_only", reason)


def _idle(node: DeclaredNode, argument: str, reason: str) -> Diagnostic:
    found = diagnose(rules.IDLE_ARGUMENT, node.site, argument=argument, reason=reason)
    return found._replace(about=(argument,))


def _gets_only_none(node: DeclaredNode, nodes: GraphNodes) -> bool:
    sources = [nodes.get(edge.source) for edge in node.statement.after]
    if node.is_mapped or not sources:
        return False
    return all(source and source.returns_none for source in sources)
