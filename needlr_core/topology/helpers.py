"""Which helpers, the generated `create_..._workflow` functions, a package gets."""

from collections.abc import Sequence
from typing import NamedTuple

from .assemble import members_by_workflow, topology_of_members
from .declarations import Declaration, Site
from .kinds import Kind
from .naming import helper_name
from .topology import Edge, Topology, nodes_for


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
    workflows = [
        (min(agent.handoffs), _direct_handoffs(agent))
        for agent in sorted(package, key=lambda agent: agent.ref)
        if agent.handoffs
    ]
    for (kind, name), members in members_by_workflow(package).items():
        agents = [member.agent for member in members]
        workflows.append((members[0].site, topology_of_members(kind, name, agents)))
    return [Helper(helper_name(each.kind, each.name), site, each) for site, each in workflows]


def _direct_handoffs(agent: Declaration) -> Topology:
    """The agent and its own targets, which are named as the decorators name them."""
    handoffs = agent.handoffs.values()
    names = [each.target if isinstance(each.target, str) else each.target.name for each in handoffs]
    nodes = nodes_for([(agent.agent_id, agent.ref), *((name, None) for name in names)])
    edges = tuple(
        Edge(nodes[0].id, node.id, handoff.reason)
        for node, handoff in zip(nodes[1:], handoffs, strict=True)
    )
    return Topology(Kind.HANDOFF, agent.agent_id, nodes, edges)
