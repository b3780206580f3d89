"""Tells whether the maps of a resumed run have the same items as before."""

import re
from collections.abc import Mapping, Set
from dataclasses import fields, is_dataclass
from hashlib import sha256

from pydantic import BaseModel

from ...errors import WorkflowChangedError
from ..state.cursor import Ledger, MapItems
from .plan import GraphPlan
from .routes import items_of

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
    if value is None or isinstance(value, str | int | float | bytes):
        return repr(value)
    if isinstance(value, list | tuple):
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
