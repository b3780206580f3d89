"""Which helpers, the generated `create_..._workflow` functions, a package gets."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from .assemble import members_by_workflow, topology_of_members
from .declarations import Declaration, Delegation, Handoff, Site
from .kinds import Kind
from .naming import helper_name
from .topology import Edge, Node, Topology, nodes_for


class Helper(NamedTuple):
    """One generated function."""

    # None when the workflow's name has no letter or digit.
    name: str | None
    # The workflow's first decorator in this package.
    site: Site
    # Only the part that this package declares, so that a change to another package never makes
    # this one's generated module stale.
    topology: Topology


def helpers_of(package: Sequence[Declaration]) -> list[Helper]:
    """The helpers that one package's declarations give."""
    workflows = []
    for agent in sorted(package, key=lambda agent: agent.ref):
        if agent.handoffs:
            nodes, edges = _direct_links(agent, agent.handoffs.values())
            topology = Topology(Kind.HANDOFF, agent.agent_id, nodes, edges)
            workflows.append((min(agent.handoffs), topology))
        if agent.delegations:
            nodes, edges = _direct_links(agent, agent.delegations.values())
            topology = Topology(Kind.DELEGATION, agent.agent_id, nodes[:1], (), nodes[1:], edges)
            workflows.append((min(agent.delegations), topology))
    for (kind, name), members in members_by_workflow(package).items():
        agents = [member.agent for member in members]
        workflows.append((members[0].site, topology_of_members(kind, name, agents)))
    return [
        Helper(helper_name(workflow.kind, workflow.name), site, workflow)
        for site, workflow in workflows
    ]


def _direct_links(
    agent: Declaration, links: Collection[Handoff | Delegation]
) -> tuple[tuple[Node, ...], tuple[Edge, ...]]:
    """The agent and its own targets, which are named as the decorators name them."""
    names = [link.target if isinstance(link.target, str) else link.target.name for link in links]
    nodes = nodes_for([(agent.agent_id, agent.ref), *((name, None) for name in names)])
    edges = tuple(
        Edge(nodes[0].id, node.id, link.reason) for node, link in zip(nodes[1:], links, strict=True)
    )
    return nodes, edges
