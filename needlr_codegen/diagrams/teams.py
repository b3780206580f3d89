"""Describes what any kind of workflow can hold: delegates, people and subworkflows."""

from collections.abc import Iterator, Mapping
from typing import Any

from needlr_core.topology.topology import Node

from .. import escaping
from .diagram import Diagram, NodeDetails


def text_lines(diagram: Diagram) -> Iterator[str]:
    for source, target, reason, *_ in diagram.topology.delegations:
        yield f"  {source} delegates to {target}{f': {reason}' if reason else ''}"
    roles = {node.agent_id: role_of(diagram.details[node.id]) for node in diagram.everyone}
    yield from (f"  {agent_id} is {role}" for agent_id, role in roles.items() if role)


def role_of(details: NodeDetails) -> str | None:
    """What takes the node's turns, if that is a person or a workflow."""
    if details.is_person:
        return "the user" if details.is_user else "a person"
    if details.inner is None:
        return "a subworkflow" if details.is_subworkflow else None
    topology, output_from = details.inner
    output = f", with the output of {output_from}" if output_from else ""
    return f"the {topology.kind.noun} {topology.name}{output}"


def mermaid_box(details: NodeDetails, lines: list[str], brackets: tuple[str, str]) -> str:
    """A box of escaped `lines`. A person and a subworkflow have shapes in place of `brackets`."""
    if role := role_of(details):
        lines = [*lines, f"<i>{escaping.mermaid(role)}</i>"]
        brackets = ("[/", "\\]") if details.is_person else ("{{", "}}")
    return f'{brackets[0]}"{"<br>".join(lines)}"{brackets[1]}'


def mermaid_lines(diagram: Diagram, node_names: Mapping[str, str]) -> Iterator[str]:
    """The delegates, and the arrows to them. `node_names` has Mermaid's name for each node's id."""
    topology = diagram.topology
    # An agent that holds two stages delegates from the first.
    names = {node.agent_id: node_names[node.id] for node in reversed(topology.nodes)}
    for position, node in enumerate(topology.delegates):
        names[node.agent_id] = f"d{position}"
        box = mermaid_box(diagram.details[node.id], [escaping.mermaid(node.agent_id)], ("[", "]"))
        yield f"    d{position}{box}"
    for source, target, reason, *_ in topology.delegations:
        lines = ["<i>delegates</i>", *([escaping.mermaid(reason)] if reason else [])]
        yield f'    {names[source]} -.-o|"{"<br>".join(lines)}"| {names[target]}'


def json_role(diagram: Diagram, node: Node) -> dict[str, Any]:
    """The keys of a node that is a moderator, a person or a subworkflow."""
    details = diagram.details[node.id]
    keys: dict[str, Any] = {"moderator": True} if node.is_moderator else {}
    if details.is_person:
        keys["human"] = True
        if details.is_user:
            keys["is_user"] = True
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


def json_fields(diagram: Diagram) -> dict[str, Any]:
    """`delegates` and `delegations`, if the workflow has any delegation."""
    if not diagram.topology.delegations:
        return {}
    return {
        "delegates": [
            {"id": node.agent_id, "class": str(node.ref), **json_role(diagram, node)}
            for node in diagram.topology.delegates
        ],
        "delegations": [
            {"source": source, "target": target, "reason": reason}
            for source, target, reason, *_ in diagram.topology.delegations
        ],
    }
