"""Chooses the edges that leave a visit, and the items of a map."""

import inspect
from collections.abc import Iterable, Set
from dataclasses import replace
from itertools import islice
from typing import Any

from ...errors import NeedlrError
from ...records import Turn
from ...topology.graph.terms import EdgeKind, Route
from ..state.cursor import Choice
from ..turns.behaviours import Behaviours
from ..values.value_type import read_output
from .plan import GraphPlan, NodePlan

NO_CHOICE = Choice()
MAX_ITEMS = 100_000


class RouteError(NeedlrError):
    """A node with `route="one"` did not have exactly one edge to take."""


def choose(
    plan: GraphPlan, node_id: str, rounds: tuple[int, ...], turn: Turn, behaviours: Behaviours
) -> Choice:
    node, holds_back = plan.nodes[node_id], behaviours.holds_back_unfinished_work
    if node.each or turn.error or not (node.edges_out or node.loops_back):
        return NO_CHOICE  # A map's edges are taken when all its items are done.

    def holds(test: Any) -> bool:
        verdict = test(read_output(turn, node.output_type))
        return bool(_not_awaitable(verdict) if holds_back else verdict)

    def targets(*kinds: EdgeKind) -> list[str]:
        return [target for target, edge in node.edges_out if edge.kind in kinds]

    choice = NO_CHOICE
    for loop in node.loops_back:
        if holds(loop.when):
            if rounds[plan.shape.loops_around[node_id].index(loop.head)] < loop.max_rounds:
                return replace(choice, back_to=loop.head)
            refused = (*choice.refused_loops, loop.head) if holds_back else ()
            choice = Choice(is_out_of_rounds=True, refused_loops=refused)

    chosen = []
    for target, edge in sorted(node.edges_out, key=lambda pair: pair[1].order):
        if edge.kind is EdgeKind.WHEN and holds(edge.function):
            chosen.append(target)
            if node.node.route is Route.FIRST:
                break
    chosen = chosen or targets(EdgeKind.OTHERWISE)
    plain = [] if choice.refused_loops else targets(EdgeKind.ALWAYS, EdgeKind.EACH)
    choice = Choice((*chosen, *plain), None, choice.is_out_of_rounds, choice.refused_loops)
    if node.node.route is Route.ONE and len(chosen) != 1 and not choice.is_dead_end:
        raise RouteError(f'route="one" needs exactly one edge, but the output fits {chosen}')
    return choice


def items_of(node: NodePlan, source: NodePlan, turn: Turn) -> list[object]:
    function = node.each and node.each.function
    assert function, "only a mapped node has items"
    items = _not_awaitable(function(read_output(turn, source.output_type)))
    if isinstance(items, str | bytes | Set) or not isinstance(items, Iterable):
        raise TypeError(f"each() needs items in a fixed order, not a {type(items).__name__}")
    listed = list(islice(items, MAX_ITEMS + 1))
    if len(listed) > MAX_ITEMS:
        raise ValueError(f"each() gave more than {MAX_ITEMS:,} items, the most that a map may have")
    return listed


def _not_awaitable(value: object) -> object:
    """Return the value, or refuse an awaitable, which would always count as true."""
    if not inspect.isawaitable(value):
        return value
    if inspect.iscoroutine(value):
        value.close()
    raise TypeError(
        "it returned an awaitable, but the function of an edge or a loop must be sync. "
        "Await that work in a function node, and use the node's output here."
    )
