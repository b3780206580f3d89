"""Chooses the edges that leave a visit, and the items of a map."""

from collections.abc import Iterable, Set
from typing import Any

from ...errors import NeedlrError
from ...records import Turn
from ...topology.graph import EdgeKind, Route
from ..state.cursor import Choice
from ..values import read_output
from .plan import GraphPlan, NodePlan

NO_CHOICE = Choice()


class RouteError(NeedlrError):
    """A node with `route="one"` did not have exactly one edge to take."""


def choose(plan: GraphPlan, node_id: str, rounds: tuple[int, ...], turn: Turn) -> Choice:
    node = plan.nodes[node_id]
    if node.each or not (node.edges_out or node.loops_back):
        return NO_CHOICE  # A map's edges are taken when all its items are done.

    def holds(test: Any) -> bool:
        return bool(test(read_output(turn, node.output_type)))

    is_last_round = False
    for loop in node.loops_back:
        if holds(loop.when):
            if rounds[plan.shape.loops_around[node_id].index(loop.head)] < loop.max_rounds:
                return Choice(back_to=loop.head)
            is_last_round = True

    def targets(kind: EdgeKind) -> list[str]:
        return [target for target, edge in node.edges_out if edge.kind is kind]

    chosen = []
    for target, edge in sorted(node.edges_out, key=lambda each: each[1].order):
        if edge.kind is EdgeKind.WHEN and holds(edge.function):
            chosen.append(target)
            if node.node.route is Route.FIRST:
                break
    chosen = chosen or targets(EdgeKind.OTHERWISE)
    taken = (*chosen, *targets(EdgeKind.ALWAYS), *targets(EdgeKind.EACH))
    if is_last_round and not taken:
        return Choice(is_out_of_rounds=True)
    if node.node.route is Route.ONE and len(chosen) != 1:
        raise RouteError(f'route="one" needs exactly one edge, but the output fits {chosen}')
    return Choice(taken)


def items_of(node: NodePlan, source: NodePlan, turn: Turn) -> list[object]:
    function = node.each and node.each.function
    assert function, "only a mapped node has items"
    items = function(read_output(turn, source.output_type))
    if isinstance(items, str | bytes | Set) or not isinstance(items, Iterable):
        raise TypeError(f"each() needs items in a fixed order, not a {type(items).__name__}")
    return list(items)
