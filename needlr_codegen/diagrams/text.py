"""Writes diagrams as plain text."""

from collections.abc import Iterator, Sequence
from typing import assert_never

from needlr_core.topology.graph_terms import EdgeKind
from needlr_core.topology.kinds import Kind
from needlr_core.topology.naming import helper_name

from .. import escaping
from .diagram import Diagram, edge_label, in_order, merged, node_notes, tool_label

_APPROVAL = {True: " [needs approval]", None: " [may need approval]", False: ""}


def as_text(diagrams: Sequence[Diagram]) -> str:
    blocks = (map(escaping.terminal, _lines(diagram)) for diagram in merged(diagrams))
    return "\n\n".join(map("\n".join, blocks))


def _lines(diagram: Diagram) -> Iterator[str]:
    if diagram.other_starts:
        yield diagram.title
        for start in diagram.starts:
            yield f"  starts at {start}: {helper_name(Kind.HANDOFF, start) or 'no helper'}"
    else:
        yield f"{diagram.title}: {diagram.helper or 'no helper'}"
    nodes = diagram.topology.nodes
    match diagram.topology.kind:
        case Kind.HANDOFF:
            for edge in diagram.arrows():
                line = f"  {edge.source} -> {edge.target}{' [with a note]' * edge.with_note}"
                yield f"{line}: {edge.reason}" if edge.reason else line
        case Kind.DELEGATION:
            pass  # Its one agent is named by its delegations, below.
        case Kind.GROUP_CHAT | Kind.SEQUENTIAL:
            yield from (f"  {node.agent_id} moderates" for node in nodes if node.is_moderator)
            members = [node for node in nodes if not node.is_moderator]
            yield from (f"  {number}. {node.agent_id}" for number, node in enumerate(members, 1))
        case Kind.GRAPH:
            yield from _graph_lines(diagram)
        case _:
            assert_never(diagram.topology.kind)
    yield from _role_lines(diagram)
    yield from _tool_lines(diagram)
    for agent_id, condition in dict.fromkeys(
        (node.agent_id, condition)
        for node in nodes
        for condition in diagram.details[node.id].conditions
    ):
        yield f"  {agent_id} stops it on {condition}"


def _graph_lines(diagram: Diagram) -> Iterator[str]:
    """Each node with its output's type, and below it the edges that it declares."""
    routes = {node.id: node.route for node in diagram.topology.nodes}
    below: dict[str, list[str]] = {node_id: [] for node_id in routes}
    for edge in diagram.topology.edges:
        condition = edge_label(edge, routes[edge.source])
        if edge.kind is EdgeKind.LOOP:
            below[edge.source].append(f"loops to {edge.target}, {condition}")
        else:
            below[edge.target].append(f"after {edge.source}{condition and f', {condition}'}")
    for node in in_order(diagram.topology):
        _, is_function, output_type, *_ = diagram.details[node.id]
        notes = ", ".join(node_notes(node))
        yield (
            f"  {node.id}{'()' if is_function else ''}"
            f"{f' gives {output_type}' if output_type else ''}{notes and f' [{notes}]'}"
        )
        yield from (f"    {line}" for line in below[node.id])
        if node.sees:
            yield f"    sees {', '.join(node.sees)}"


def _role_lines(diagram: Diagram) -> Iterator[str]:
    for source, target, reason, *_ in diagram.topology.delegations:
        yield f"  {source} delegates to {target}{f': {reason}' if reason else ''}"
    roles = {node.agent_id: diagram.details[node.id].role for node in diagram.everyone}
    yield from (f"  {agent_id} is {role}" for agent_id, role in roles.items() if role)


def _tool_lines(diagram: Diagram) -> Iterator[str]:
    by_agent = {node.agent_id: diagram.details[node.id].tools for node in diagram.everyone}
    for agent_id, tools in by_agent.items():
        if tools is None:
            yield f"  {agent_id} is outside the project, so its tools are not known"
        for tool in tools or ():
            yield f"  {agent_id} uses {tool_label(tool)}{_APPROVAL[tool.needs_approval]}"
