"""Writes diagrams as Mermaid flowcharts."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import wrap
from typing import assert_never

from needlr_core.topology.graph_terms import EdgeKind
from needlr_core.topology.kinds import Kind
from needlr_core.topology.topology import Node

from .. import escaping
from .diagram import Diagram, NodeDetails, edge_label, in_order, node_notes

_ARROWS = {
    EdgeKind.ALWAYS: "-->",
    EdgeKind.WHEN: "-->",
    EdgeKind.OTHERWISE: "-->",
    EdgeKind.EACH: "==>",
    EdgeKind.LOOP: "-.->",
}
_LABEL_WIDTH = 28


def as_mermaid(diagrams: Sequence[Diagram]) -> str:
    return "\n\n".join("\n".join(_lines(diagram)) for diagram in diagrams)


def _lines(diagram: Diagram) -> Iterator[str]:
    match diagram.topology.kind:
        case Kind.HANDOFF | Kind.GROUP_CHAT | Kind.SEQUENTIAL | Kind.DELEGATION:
            direction, body = "LR", _agent_lines(diagram)
        case Kind.GRAPH:
            direction, body = "TB", _graph_lines(diagram)
        case _:
            assert_never(diagram.topology.kind)
    yield from ("```mermaid", f"flowchart {direction}")
    yield f'  subgraph workflow ["{escaping.mermaid(diagram.title)}"]'
    yield f"    direction {direction}"
    yield from body
    yield from ("  end", "```")


def _agent_lines(diagram: Diagram) -> Iterator[str]:
    # Mermaid's node names are numbers, because an id may hold any character.
    names = {node.id: f"n{position}" for position, node in enumerate(diagram.topology.nodes)}
    for position, node in enumerate(diagram.topology.nodes):
        details = diagram.details[node.id]
        texts = [node.agent_id, *(f"stops on {condition}" for condition in details.conditions)]
        lines = [*map(escaping.mermaid, texts), *["<i>moderator</i>"] * node.is_moderator]
        brackets = ("[", "]") if position else ("([", "])")
        yield f"    {names[node.id]}{_box(details, lines, brackets)}"
    for edge in diagram.topology.edges:
        lines = [escaping.mermaid(edge.reason)] if edge.reason and edge.reason.strip() else []
        lines += ["<i>with a note</i>"] * edge.with_note
        label = f'|"{"<br>".join(lines)}"|' if lines else ""
        yield f"    {names[edge.source]} -->{label} {names[edge.target]}"
    yield from _delegate_lines(diagram, names)


def _graph_lines(diagram: Diagram) -> Iterator[str]:
    """The body of the flowchart. Nodes are named by number, as an id may hold any character."""
    nodes, edges = in_order(diagram.topology), diagram.topology.edges
    names = {node.id: f"n{position}" for position, node in enumerate(nodes)}
    routes = {node.id: node.route for node in nodes}
    for node in nodes:
        yield f"    {names[node.id]}{_node_box(diagram, node)}"
    for edge in edges:
        lines = wrap(edge_label(edge, routes[edge.source]), _LABEL_WIDTH, break_long_words=False)
        label = f'|"{"<br>".join(map(escaping.mermaid, lines))}"|' if lines else ""
        yield f"    {names[edge.source]} {_ARROWS[edge.kind]}{label} {names[edge.target]}"
    yield from _delegate_lines(diagram, names)
    # Only borders are styled, so that the diagram suits both a light page and a dark one.
    for node in nodes:
        styles = ["stroke-dasharray:5 4"] * node.is_optional + ["stroke-width:3px"] * node.is_answer
        if styles:
            yield f"    style {names[node.id]} {','.join(styles)}"


def _node_box(diagram: Diagram, node: Node) -> str:
    conditions, is_function, output_type, *_ = details = diagram.details[node.id]
    notes = [*node_notes(node), *(f"stops on {condition}" for condition in conditions)]
    notes += [f"sees {', '.join(node.sees)}"] if node.sees else []
    lines = [f"<b>{escaping.mermaid(node.id)}{'()' if is_function else ''}</b>"]
    lines += [f"gives {escaping.mermaid(output_type)}"] if output_type else []
    lines += [f"<i>{escaping.mermaid(note)}</i>" for note in notes]
    return _box(details, lines, ("[[", "]]") if is_function else ("(", ")"))


def _box(details: NodeDetails, lines: list[str], brackets: tuple[str, str]) -> str:
    """A box of escaped `lines`. A person and a subworkflow have shapes in place of `brackets`."""
    if role := details.role:
        lines = [*lines, f"<i>{escaping.mermaid(role)}</i>"]
        brackets = ("[/", "\\]") if details.is_person else ("{{", "}}")
    return f'{brackets[0]}"{"<br>".join(lines)}"{brackets[1]}'


def _delegate_lines(diagram: Diagram, node_names: Mapping[str, str]) -> Iterator[str]:
    """The delegates, and the arrows to them. `node_names` has Mermaid's name for each node's id."""
    topology = diagram.topology
    # An agent that holds two stages delegates from the first.
    names = {node.agent_id: node_names[node.id] for node in reversed(topology.nodes)}
    for position, node in enumerate(topology.delegates):
        names[node.agent_id] = f"d{position}"
        box = _box(diagram.details[node.id], [escaping.mermaid(node.agent_id)], ("[", "]"))
        yield f"    d{position}{box}"
    for source, target, reason, *_ in topology.delegations:
        lines = ["<i>delegates</i>", *([escaping.mermaid(reason)] if reason else [])]
        yield f'    {names[source]} -.-o|"{"<br>".join(lines)}"| {names[target]}'
