"""Writes diagrams as JSON, for programs."""

import json
from collections.abc import Sequence
from typing import Any, assert_never

from needlr_core.topology.kinds import Kind
from needlr_core.topology.topology import Node

from .diagram import Diagram, in_order


def as_json(diagrams: Sequence[Diagram]) -> str:
    workflows = [
        {
            "kind": diagram.topology.kind,
            "name": diagram.topology.name,
            "helper": diagram.helper,
            **_member_fields(diagram),
            **_delegate_fields(diagram),
        }
        for diagram in diagrams
    ]
    return json.dumps({"format": 1, "workflows": workflows}, indent=2)


def _member_fields(diagram: Diagram) -> dict[str, Any]:
    match diagram.topology.kind:
        case Kind.HANDOFF | Kind.GROUP_CHAT | Kind.SEQUENTIAL | Kind.DELEGATION:
            return _agent_fields(diagram)
        case Kind.GRAPH:
            return _graph_fields(diagram)
        case _:
            assert_never(diagram.topology.kind)


def _agent_fields(diagram: Diagram) -> dict[str, Any]:
    return {
        "agents": [
            {
                "id": node.agent_id,
                "class": str(node.ref),
                "conditions": diagram.details[node.id].conditions,
                **_role_fields(diagram, node),
            }
            for node in diagram.topology.nodes
        ],
        "edges": [
            {"source": edge.source, "target": edge.target, "reason": edge.reason}
            | ({"with_note": True} if edge.with_note else {})
            for edge in diagram.arrows()
        ],
    }


def _graph_fields(diagram: Diagram) -> dict[str, Any]:
    """`agents` and `edges`, with the keys that every workflow has and those of a graph."""
    return {
        "agents": [
            {
                "id": node.id,
                "class": str(node.ref),
                "conditions": diagram.details[node.id].conditions,
                "function": diagram.details[node.id].is_function,
                "output": diagram.details[node.id].output_type,
                "join": node.join,
                "route": node.route,
                "optional": node.is_optional,
                "answer": node.is_answer,
                "repeatable": node.is_repeatable,
                "previous_only": node.previous_only,
                "sees": node.sees,
                **_role_fields(diagram, node),
            }
            for node in in_order(diagram.topology)
        ],
        "edges": [
            {"source": source, "target": target, "reason": reason, "kind": kind, "order": order}
            for source, target, reason, kind, order, *_ in diagram.topology.edges
        ],
    }


def _role_fields(diagram: Diagram, node: Node) -> dict[str, Any]:
    """The keys of a node that is a moderator, a person or a subworkflow, or that has tools."""
    details = diagram.details[node.id]
    keys: dict[str, Any] = {"moderator": True} if node.is_moderator else {}
    if details.tools is None:
        keys["tools"] = None
    elif details.tools:
        keys["tools"] = [
            {"name": tool.name, "kind": tool.kind, "needs_approval": tool.needs_approval}
            for tool in details.tools
        ]
    if details.is_person:
        keys["human"] = True
        if details.is_user:
            keys["is_user"] = True
        if details.asks:
            keys["asks"] = details.asks
    elif details.inner:
        topology, output_from = details.inner
        keys["subworkflow"] = {
            "kind": topology.kind,
            "name": topology.name,
            "output_from": output_from,
        }
    elif details.is_subworkflow:
        keys["subworkflow"] = dict.fromkeys(("kind", "name", "output_from"))
    return keys


def _delegate_fields(diagram: Diagram) -> dict[str, Any]:
    """`delegates` and `delegations`, if the workflow has any delegation."""
    if not diagram.topology.delegations:
        return {}
    return {
        "delegates": [
            {"id": node.agent_id, "class": str(node.ref), **_role_fields(diagram, node)}
            for node in diagram.topology.delegates
        ],
        "delegations": [
            {"source": source, "target": target, "reason": reason}
            for source, target, reason, *_ in diagram.topology.delegations
        ],
    }
