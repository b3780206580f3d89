"""Turns declarations into a `Topology`: finds targets, orders members and applies the rules."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, assert_never

from . import rules
from .checker import Checker
from .declarations import Declaration, Site
from .diagnostics import repeats, suggest
from .graph.edge_checks import check_decorators, check_edges
from .graph.lambda_checks import check_lambdas
from .graph.nodes import declared_nodes, graph_topology, with_sources
from .graph.path_checks import check_paths
from .kinds import Kind
from .topology import Edge, Node, Topology, group_chat, moderated_chat, nodes_for, pipeline

_NO_MEMBERS = (
    "A handoff or a delegation is built from its initial agent, not from a list of members."
)


class Member(NamedTuple):
    """An agent's position in a chat, a pipeline or a graph, and the decorator that declares it."""

    agent: Declaration
    order: int
    site: Site
    is_moderator: bool = False


class Assembler(Checker):
    """Builds topologies from the classes that it is given, and collects the broken rules.

    A broken rule does not raise. Check `diagnostics` before you use a topology.
    """

    def handoff(self, initial: Declaration) -> Topology:
        """The workflow of every agent that `initial` can reach, nearest first."""
        agents = [initial]
        agent_ids = {initial.ref: initial.agent_id}
        for agent in agents:  # A breadth-first search: the loop appends to the list.
            self.check_agent(agent)
            for target in self.targets(agent):
                if target not in agent_ids:
                    # The scanner has no declaration for a class outside the project.
                    declaration = self.classes.declaration(target)
                    agent_ids[target] = declaration.agent_id if declaration else target.name
                    if declaration:
                        agents.append(declaration)
        workflow = f"the handoff from {initial.ref.name}"
        self.check_ids(agents, workflow)
        nodes = nodes_for((agent_id, ref) for ref, agent_id in agent_ids.items())
        node_ids = {node.ref: node.id for node in nodes}
        edges = tuple(
            Edge(node_ids[agent.ref], node_ids[target], handoff.reason, with_note=handoff.with_note)
            for agent in agents
            for target, (_, handoff) in self.targets(agent).items()
        )
        return self.with_delegates(Topology(Kind.HANDOFF, initial.agent_id, nodes, edges), workflow)

    def delegation(self, agent: Declaration) -> Topology:
        """The workflow of one agent and its delegates."""
        self.check_agent(agent)
        nodes = nodes_for([(agent.agent_id, agent.ref)])
        topology = Topology(Kind.DELEGATION, agent.agent_id, nodes, ())
        return self.with_delegates(topology, f"the delegation from {agent.ref.name}")

    def with_delegates(self, topology: Topology, workflow: str) -> Topology:
        """Add all that the nodes can reach by delegation. Messages call the topology `workflow`."""
        agent_ids = {node.ref: node.agent_id for node in topology.nodes if node.ref}
        agents = list(filter(None, map(self.classes.declaration, agent_ids)))
        delegates, delegations = [], []
        for agent in agents:  # A breadth-first search: the loop appends to the list.
            for target, (_, delegation) in self.delegates(agent).items():
                if target not in agent_ids:
                    declaration = self.classes.declaration(target)
                    agent_ids[target] = declaration.agent_id if declaration else target.name
                    delegates.append(Node(agent_ids[target], agent_ids[target], target))
                    if declaration:
                        self.check_agent(declaration)
                        agents.append(declaration)
                delegations.append(Edge(agent.agent_id, agent_ids[target], delegation.reason))
        if delegates:
            self.check_ids(agents, workflow)
        return topology._replace(delegates=tuple(delegates), delegations=tuple(delegations))

    def members_of(self, kind: Kind, name: str) -> list[Member]:
        return members_by_workflow(self.classes.maybe_in(kind, name)).get((kind, name), [])

    def suggest_workflow(self, kind: Kind, name: str) -> str:
        """A hint for a name that no workflow of that kind has."""
        workflows = members_by_workflow(self.classes.everything())
        known = [other for other_kind, other in workflows if other_kind is kind]
        return suggest(name, known, self.classes.searched)

    def named_workflow(self, kind: Kind, name: str, members: Sequence[Member]) -> Topology:
        """Build and check a chat, a pipeline or a graph. `members_by_workflow` gives `members`."""
        for member in members:
            self.check_agent(member.agent)
            if not name.strip():
                self.report(rules.BLANK_NAME, member.site, thing=kind.noun)
        agents = [member.agent for member in members]
        workflow = f"{kind.noun} {name!r}"
        match kind:
            case Kind.GROUP_CHAT:
                check_members = self._check_chat
                agents = list(dict.fromkeys(agents))
            case Kind.SEQUENTIAL:
                check_members = self._check_pipeline
            case Kind.GRAPH:
                return self.with_delegates(self._graph(name, agents), workflow)
            case Kind.HANDOFF | Kind.DELEGATION:
                raise ValueError(_NO_MEMBERS)
            case _:
                assert_never(kind)
        if name.strip():
            check_members(name, members)
            self.check_ids(agents, workflow)
        return self.with_delegates(topology_of_members(kind, name, agents), workflow)

    def _graph(self, name: str, members: Sequence[Declaration]) -> Topology:
        nodes = with_sources(name, members, self.classes)
        declarations = [node.declaration for node in nodes.values()]
        for declaration in declarations:
            self.check_agent(declaration)
        self.check_ids(declarations, f"graph {name!r}")
        topology, on_paths = check_paths(graph_topology(name, nodes), nodes)
        on_decorators = check_decorators(dict.fromkeys([*members, *declarations]))
        on_edges = *check_edges(name, nodes, self.classes), *check_lambdas(nodes, self.classes)
        for found in (*on_decorators, *on_edges, *on_paths):
            # One decorator can break the same rule in several edges, so the message is in the key.
            self._found.setdefault(found._replace(part=None), found)
        return topology

    def _check_chat(self, name: str, members: Sequence[Member]) -> None:
        moderators = [member for member in members if member.is_moderator]
        members = [member for member in members if not member.is_moderator]
        if moderators:
            self._check_moderators(name, moderators, members)
        for first, again in repeats(members, key=lambda member: member.agent):
            agent = again.agent.ref.name
            self.report(
                rules.REPEATED_MEMBER, again.site, related=first.site, agent=agent, name=name
            )
        if not moderators and len({member.agent for member in members}) == 1:
            only = members[0]
            self.report(rules.LONE_MEMBER, only.site, name=name, agent=only.agent.ref.name)

    def _check_moderators(
        self, name: str, moderators: Sequence[Member], members: Sequence[Member]
    ) -> None:
        first, *others = moderators
        agent = first.agent.ref.name
        for other in others:
            self.report(
                rules.TWO_MODERATORS,
                other.site,
                related=first.site,
                name=name,
                agent=other.agent.ref.name,
                other=agent,
            )
        for member in members:
            if member.agent is first.agent:
                rule = rules.MODERATOR_IS_MEMBER
                self.report(rule, member.site, related=first.site, agent=agent, name=name)
        if not members:
            self.report(rules.LONE_MODERATOR, first.site, agent=agent, name=name)

    def _check_pipeline(self, name: str, members: Sequence[Member]) -> None:
        for first, again in repeats(members, key=lambda member: member.order):
            self.report(
                rules.TIED_ORDER,
                again.site,
                related=first.site,
                agent=again.agent.ref.name,
                other=first.agent.ref.name,
                order=again.order,
                name=name,
            )


def topology_of_members(kind: Kind, name: str, agents: Sequence[Declaration]) -> Topology:
    """Connects the agents in the order given, and checks no rule."""
    members = [(agent.agent_id, agent.ref) for agent in agents]
    match kind:
        case Kind.GROUP_CHAT:
            if agents and agents[0].moderates(name):
                return moderated_chat(name, members[0], members[1:])
            return group_chat(name, members)
        case Kind.SEQUENTIAL:
            return pipeline(name, members)
        case Kind.GRAPH:
            return graph_topology(name, declared_nodes(name, agents))
        case Kind.HANDOFF | Kind.DELEGATION:
            raise ValueError(_NO_MEMBERS)
        case _:
            assert_never(kind)


def members_by_workflow(agents: Iterable[Declaration]) -> dict[tuple[Kind, str], list[Member]]:
    """Each named workflow's members, by its kind and name: a moderator, then in speaking order."""
    workflows: dict[tuple[Kind, str], list[Member]] = {}
    for agent in agents:
        for site, (kind, name, order, is_moderator) in agent.memberships.items():
            workflows.setdefault((kind, name), []).append(Member(agent, order, site, is_moderator))
    for members in workflows.values():
        members.sort(
            key=lambda member: (
                not member.is_moderator,
                member.order,
                member.agent.ref.name.casefold(),
                member.site,
            )
        )
    return dict(sorted(workflows.items()))
