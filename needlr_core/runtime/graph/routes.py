"""Chooses the edges that leave a visit and the items of a map, and notices changed items."""

import inspect
import re
from collections.abc import Iterable, Mapping, Set
from dataclasses import fields, is_dataclass, replace
from hashlib import sha256
from itertools import islice
from typing import Any

from pydantic import BaseModel

from ...errors import NeedlrError, WorkflowChangedError
from ...records import Turn
from ...topology.graph_terms import EdgeKind, Route
from ..state.cursor import Choice, Ledger, MapItems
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


_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def digest_of(value: object) -> str:
    """A short text that is the same for an equal value, in any process."""
    return sha256(_described(value).encode(errors="backslashreplace")).hexdigest()[:16]


def check_same_items(stored: MapItems, digest: str) -> None:
    """Refuse a map whose items have changed. A visit knows only the position of its item."""
    if digest != stored.digest:
        raise WorkflowChangedError(
            f"That run began the map {stored.node_id} with other items, or in another order. "
            "Make each() give the same items for the same output, or give a new message."
        )


def check_maps(plan: GraphPlan, ledger: Ledger) -> None:
    """Raise `WorkflowChangedError` if a map of a stored run would now get other items."""
    turns = {visit.turn_id: visit.turn for visit in ledger.visits}
    for stored in ledger.maps:
        node, source = plan.nodes.get(stored.node_id), turns.get(stored.source_turn_id)
        if node is None or node.each is None or source is None:
            continue
        try:
            digest = digest_of(items_of(node, plan.nodes[source.agent_id], source))
        except Exception:
            continue
        check_same_items(stored, digest)


def _described(value: object) -> str:
    """Like `repr`, without what differs between processes: addresses and the order of sets."""
    if value is None or isinstance(value, (str, int, float, bytes)):
        return repr(value)
    if isinstance(value, (list, tuple)):
        return f"[{','.join(map(_described, value))}]"
    if isinstance(value, Set):
        return f"{{{','.join(sorted(map(_described, value)))}}}"
    if isinstance(value, Mapping):
        return f"{{{','.join(sorted(map(_described, value.items())))}}}"
    if isinstance(value, BaseModel):
        # A field that the source's output lacks may get a new default each time, such as an id.
        return _described({name: field for name, field in value if name in value.model_fields_set})
    if is_dataclass(value):
        compared = (field.name for field in fields(value) if field.compare)
        return _described({name: getattr(value, name) for name in compared})
    has_own_repr = type(value).__repr__ is not object.__repr__
    return _ADDRESS.sub("", repr(value if has_own_repr else getattr(value, "__dict__", value)))
