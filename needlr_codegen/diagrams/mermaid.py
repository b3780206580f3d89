"""Writes diagrams as Mermaid flowcharts."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import wrap
from typing import assert_never

from needlr_core.topology.graph_terms import EdgeKind
from needlr_core.topology.kinds import Kind
from needlr_core.topology.topology import Node

from .. import escaping
from ..scan.resolve.tools import Tool
from .diagram import Diagram, NodeDetails, edge_label, in_order, merged, node_notes, tool_label

_ARROWS = {
    EdgeKind.ALWAYS: "-->",
    EdgeKind.WHEN: "-->",
    EdgeKind.OTHERWISE: "-->",
    EdgeKind.EACH: "==>",
    EdgeKind.LOOP: "-.->",
}
_LABEL_WIDTH = 28
# Where a person must act, and where one may have to. A fill comes with a colour for its text, so
# that it suits both a light page and a dark one.
_PERSON_STYLES = {
    True: "fill:#ffe2a8,stroke:#b36b00,color:#000",
    None: "fill:#fff6e0,stroke:#b36b00,color:#000,stroke-dasharray:2 3",
}
_APPROVAL = {True: "a person must approve", None: "may need approval"}
_PERSON_INSIDE = {True: "a person takes part", None: "a person may take part"}


def as_mermaid(diagrams: Sequence[Diagram]) -> str:
    return "\n\n".join("\n".join(_lines(diagram)) for diagram in merged(diagrams))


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
        notes = ["moderator"] * node.is_moderator
        if diagram.other_starts:
            notes += ["can start here"] * (node.agent_id in diagram.starts)
        elif position == 0:
            notes.append("starts here")
        notes += [f"stops on {condition}" for condition in details.conditions]
        lines = [_bold(node.agent_id), *map(_italic, notes)]
        is_start = position == 0 or node.agent_id in diagram.other_starts
        yield from _box(names[node.id], details, lines, ("([", "])") if is_start else ("[", "]"))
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
        yield from _node_box(names[node.id], diagram, node)
    for edge in edges:
        lines = wrap(edge_label(edge, routes[edge.source]), _LABEL_WIDTH, break_long_words=False)
        label = f'|"{"<br>".join(map(escaping.mermaid, lines))}"|' if lines else ""
        yield f"    {names[edge.source]} {_ARROWS[edge.kind]}{label} {names[edge.target]}"
    yield from _delegate_lines(diagram, names)
    for node in nodes:
        styles = ["stroke-dasharray:5 4"] * node.is_optional + ["stroke-width:3px"] * node.is_answer
        if styles:
            yield f"    style {names[node.id]} {','.join(styles)}"


def _node_box(name: str, diagram: Diagram, node: Node) -> Iterator[str]:
    conditions, is_function, output_type, *_ = details = diagram.details[node.id]
    notes = [*node_notes(node), *(f"stops on {condition}" for condition in conditions)]
    notes += [f"sees {', '.join(node.sees)}"] if node.sees else []
    lines = [f"<b>{escaping.mermaid(node.id)}{'()' if is_function else ''}</b>"]
    lines += [f"gives {escaping.mermaid(output_type)}"] if output_type else []
    lines += map(_italic, notes)
    return _box(name, details, lines, ("[[", "]]") if is_function else ("(", ")"))


def _box(
    name: str, details: NodeDetails, lines: list[str], brackets: tuple[str, str]
) -> Iterator[str]:
    """A box of escaped `lines`, and its tools. A person and a subworkflow have their own shapes."""
    notes = []
    if details.is_person:
        brackets = ("[/", "\\]")
        notes += [_italic(details.asks)] if details.asks else []
        notes.append(_bold(f"{'the user' if details.is_user else 'a person'} must answer"))
    elif details.role:
        brackets = ("{{", "}}")
        notes.append(_italic(details.role))
    if note := _PERSON_INSIDE.get(details.needs_person):
        notes.append(_bold(note))
    if details.tools is None:
        notes.append(_italic("its tools are not known"))
    yield f'    {name}{brackets[0]}"{"<br>".join(lines + notes)}"{brackets[1]}'
    if style := _PERSON_STYLES.get(details.is_person or details.needs_person):
        yield f"    style {name} {style}"
    yield from _tool_lines(name, details.tools or ())


def _tool_lines(owner: str, tools: Sequence[Tool]) -> Iterator[str]:
    """A box for the tools that need no approval, one for those that do, and one for the rest."""
    for position, needs_approval in enumerate((False, True, None)):
        labels = [tool_label(tool) for tool in tools if tool.needs_approval is needs_approval]
        if not labels:
            continue
        name, lines = f"{owner}t{position}", list(map(escaping.mermaid, labels))
        lines += [_bold(note)] if (note := _APPROVAL.get(needs_approval)) else []
        yield f'    {owner} ---|"uses"| {name}>"{"<br>".join(lines)}"]'
        if style := _PERSON_STYLES.get(needs_approval):
            yield f"    style {name} {style}"


def _bold(text: str) -> str:
    return f"<b>{escaping.mermaid(text)}</b>"


def _italic(text: str) -> str:
    return f"<i>{escaping.mermaid(text)}</i>"


def _delegate_lines(diagram: Diagram, node_names: Mapping[str, str]) -> Iterator[str]:
    """The delegates, and the arrows to them. `node_names` has Mermaid's name for each node's id."""
    topology = diagram.topology
    # An agent that holds two stages delegates from the first.
    names = {node.agent_id: node_names[node.id] for node in reversed(topology.nodes)}
    for position, node in enumerate(topology.delegates):
        names[node.agent_id] = f"d{position}"
        yield from _box(
            f"d{position}", diagram.details[node.id], [_bold(node.agent_id)], ("[", "]")
        )
    for source, target, reason, *_ in topology.delegations:
        lines = ["<i>delegates</i>", *([escaping.mermaid(reason)] if reason else [])]
        yield f'    {names[source]} -.-o|"{"<br>".join(lines)}"| {names[target]}'
