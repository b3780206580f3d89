"""The stored form of a stepper's position."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..errors import FormatError, check_format
from .records import FlowStatus

FORMAT = 1


class Position(NamedTuple):
    """Where a flow is: its current node, the steps taken, and its status if it has ended."""

    node_id: str
    steps: int
    status: FlowStatus | None


def dump(position: Position) -> dict[str, Any]:
    node_id, steps, status = position
    return {"format": FORMAT, "node_id": node_id, "steps": steps, "status": status and status.value}


def load(snapshot: Mapping[str, Any]) -> Position:
    check_format(snapshot, "flow snapshot", FORMAT)
    node_id, steps = snapshot.get("node_id"), snapshot.get("steps")
    status = snapshot.get("status", ...)
    if not isinstance(node_id, str):
        raise _damaged("'node_id' must be a string")
    if type(steps) is not int or steps < 0:
        raise _damaged("'steps' must be a count")
    if status not in (None, *FlowStatus):
        raise _damaged(f"'status' must be null or one of {', '.join(FlowStatus)}")
    return Position(node_id, steps, None if status is None else FlowStatus(status))


def _damaged(problem: str) -> FormatError:
    return FormatError(f"This flow snapshot is damaged: {problem}")
