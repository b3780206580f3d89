"""The shape of one workflow, which the factory, `needlr-gen show` and the template all read."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from .declarations import ClassRef
from .graph_terms import EdgeKind, Join, Route
from .kinds import Kind

# An agent's id, and its class if that is known.
AgentRef = tuple[str, ClassRef | None]


class Node(NamedTuple):
    """One position in a workflow. An agent that holds two stages of a pipeline has two nodes."""

    # Unique in the workflow. Checkpoints store it as the executor's id, so it must not change.
    id: str
    agent_id: str
    ref: ClassRef | None
    # These five are for graphs, as `@graph_node` gives them.
    join: Join = Join.SETTLED
    route: Route = Route.ALL
    is_optional: bool = False
    is_answer: bool = False
    sees: tuple[str, ...] = ()
    # In a group chat. The moderator is the first node.
    is_moderator: bool = False
    # For a graph's function.
    is_repeatable: bool = False
    # Whether a graph's agent is kept from the conversation.
    previous_only: bool = False


class Edge(NamedTuple):
    """A way from one node to another, by their ids."""

    source: str
    target: str
    # When to take it, as `@handoffs_to` gives it. In a graph, the label that the scanner read.
    reason: str | None = None
    kind: EdgeKind = EdgeKind.ALWAYS
    # Among the `when` edges of one source.
    order: int = 0
    # Whether the model writes a note for the target of this handoff.
    with_note: bool = False


class Topology(NamedTuple):
    """The nodes and edges of one workflow. A run starts at the first node, or a graph's roots."""

    kind: Kind
    # For a handoff or a delegation, the id of the initial agent.
    name: str
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    # Those that the nodes delegate to, directly or not, and that are not nodes themselves.
    delegates: tuple[Node, ...] = ()
    # Who may delegate to whom, by agent id.
    delegations: tuple[Edge, ...] = ()


def nodes_for(agents: Iterable[AgentRef]) -> tuple[Node, ...]:
    """One node for each entry. An id that comes again is numbered: `Writer`, `Writer #2`."""
    nodes: dict[str, Node] = {}
    for agent_id, ref in agents:
        node_id, number = agent_id, 1
        while node_id in nodes:
            number += 1
            node_id = f"{agent_id} #{number}"
        nodes[node_id] = Node(node_id, agent_id, ref)
    return tuple(nodes.values())


def group_chat(name: str, speakers: Iterable[AgentRef]) -> Topology:
    """Each speaker leads to the next, and the last leads back to the first."""
    nodes = nodes_for(speakers)
    return Topology(Kind.GROUP_CHAT, name, nodes, _chain(nodes + nodes[:1]))


def moderated_chat(name: str, moderator: AgentRef, members: Iterable[AgentRef]) -> Topology:
    """The moderator leads to each member, and each member leads back to the moderator."""
    first, *rest = nodes_for([moderator, *members])
    picks = [Edge(first.id, node.id) for node in rest]
    returns = [Edge(node.id, first.id) for node in rest]
    nodes = (first._replace(is_moderator=True), *rest)
    return Topology(Kind.GROUP_CHAT, name, nodes, (*picks, *returns))


def pipeline(name: str, stages: Iterable[AgentRef]) -> Topology:
    """Each stage leads to the next."""
    nodes = nodes_for(stages)
    return Topology(Kind.SEQUENTIAL, name, nodes, _chain(nodes))


def _chain(nodes: Iterable[Node]) -> tuple[Edge, ...]:
    return tuple(Edge(source.id, target.id) for source, target in pairwise(nodes))
