"""Turns declarations into a `Topology`: finds targets, orders members and applies the rules."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, assert_never

from . import rules
from .declarations import Classes, ClassRef, Declaration, Site
from .diagnostics import Diagnostic, diagnose, repeats, suggest
from .graph_edge_checks import check_decorators, check_edges
from .graph_nodes import declared_nodes, graph_topology, with_sources
from .graph_path_checks import check_paths
from .kinds import Kind
from .topology import Edge, Topology, group_chat, nodes_for, pipeline

_NO_MEMBERS = "A handoff is built from its initial agent, not from a list of members."


class Member(NamedTuple):
    """An agent's position in a chat, a pipeline or a graph, and the decorator that declares it."""

    agent: Declaration
    order: int
    site: Site


class Assembler:
    """Builds topologies from the classes that it is given, and collects the broken rules.

    A broken rule does not raise. Check `diagnostics` before you use a topology.
    """

    def __init__(self, classes: Classes) -> None:
        self.classes = classes
        # Keyed, so that a mistake in several workflows is reported once.
        self._found: dict[Hashable, Diagnostic] = {}
        self._targets: dict[ClassRef, dict[ClassRef, str | None]] = {}

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return list(self._found.values())

    def report(
        self,
        rule: rules.Rule,
        site: Site | None,
        *,
        related: Site | None = None,
        hint: str | None = None,
        **details: object,
    ) -> None:
        found = diagnose(rule, site, related=related, hint=hint, **details)
        self._found.setdefault((rule.code, site or found.message, related), found)

    def check_agent(self, agent: Declaration) -> None:
        if not agent.is_agent and not agent.is_function:
            self.report(rules.MISSING_AGENT, Site(agent.ref), name=agent.ref.name)
        elif not agent.agent_id.strip():
            self.report(rules.BLANK_NAME, agent.agent_site, thing="agent")

    def check_ids(self, agents: Iterable[Declaration], workflow: str) -> None:
        distinct = sorted(set(agents), key=lambda agent: agent.ref)
        for first, again in repeats(distinct, key=lambda agent: agent.agent_id):
            self.report(
                rules.REPEATED_ID,
                again.agent_site or Site(again.ref),
                related=first.agent_site or Site(first.ref),
                agent=again.ref,
                other=first.ref,
                id=again.agent_id,
                workflow=workflow,
            )

    def find_agent(self, target: ClassRef | str, site: Site | None = None) -> ClassRef | None:
        """The agent that `target` means at `site`, or None after reporting why there is none."""
        ref = self._find_class(target, site) if isinstance(target, str) else target
        if ref is None:
            return None
        declaration = self.classes.declaration(ref)
        if declaration is not None and not declaration.is_agent:
            self.report(rules.NOT_AN_AGENT, site, target=ref)
            return None
        return ref

    def _find_class(self, target: str, site: Site | None) -> ClassRef | None:
        module, dot, name = target.rpartition(".")
        if not dot and site:
            module = site.ref.module
        if module and (ref := self.classes.defined_in(module, name)):
            return ref
        namesakes = self.classes.named(name)
        candidates = sorted(each.ref for each in namesakes if each.is_agent)
        if not dot and len(candidates) > 1:
            paths = " or ".join(map(str, candidates))
            self.report(rules.AMBIGUOUS_TARGET, site, target=target, candidates=paths)
            return None
        if not dot and namesakes:
            return min(candidates or [each.ref for each in namesakes])
        known = [
            str(each.ref) if dot else each.ref.name
            for each in self.classes.everything()
            if each.is_agent
        ]
        hint = suggest(target, known, self.classes.searched)
        self.report(rules.UNKNOWN_TARGET, site, target=target, hint=hint)
        return None

    def targets(self, agent: Declaration) -> dict[ClassRef, str | None]:
        """The agent's valid handoff targets with their reasons, in the order declared."""
        if agent.ref not in self._targets:
            self._targets[agent.ref] = dict(self._find_targets(agent))
        return self._targets[agent.ref]

    def _find_targets(self, agent: Declaration) -> Iterator[tuple[ClassRef, str | None]]:
        seen: dict[ClassRef, Site] = {}
        name = agent.ref.name
        for site, handoff in agent.handoffs.items():
            target = self.find_agent(handoff.target, site)
            if target == agent.ref:
                self.report(rules.SELF_HANDOFF, site, agent=name)
            elif target in seen:
                self.report(
                    rules.REPEATED_HANDOFF,
                    site,
                    related=seen[target],
                    agent=name,
                    target=target.name,
                )
            elif target is not None:
                seen[target] = site
                yield target, handoff.reason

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
        self.check_ids(agents, f"the handoff from {initial.ref.name}")
        nodes = nodes_for((agent_id, ref) for ref, agent_id in agent_ids.items())
        node_ids = {node.ref: node.id for node in nodes}
        edges = tuple(
            Edge(node_ids[agent.ref], node_ids[target], reason)
            for agent in agents
            for target, reason in self.targets(agent).items()
        )
        return Topology(Kind.HANDOFF, initial.agent_id, nodes, edges)

    def named_workflow(self, kind: Kind, name: str, members: Sequence[Member]) -> Topology:
        """A workflow that agents join by its name. `members_by_workflow` gives the members."""
        for member in members:
            self.check_agent(member.agent)
            if not name.strip():
                self.report(rules.BLANK_NAME, member.site, thing=kind.noun)
        agents = [member.agent for member in members]
        match kind:
            case Kind.GROUP_CHAT:
                check_members = self._check_chat
                agents = list(dict.fromkeys(agents))
            case Kind.SEQUENTIAL:
                check_members = self._check_pipeline
            case Kind.GRAPH:
                return self._graph(name, agents)
            case Kind.HANDOFF:
                raise ValueError(_NO_MEMBERS)
            case _:
                assert_never(kind)
        if name.strip():
            check_members(name, members)
            self.check_ids(agents, f"{kind.noun} {name!r}")
        return topology_of_members(kind, name, agents)

    def _graph(self, name: str, members: Sequence[Declaration]) -> Topology:
        nodes = with_sources(name, members, self.classes)
        declarations = [node.declaration for node in nodes.values()]
        for declaration in declarations:
            self.check_agent(declaration)
        self.check_ids(declarations, f"graph {name!r}")
        topology, on_paths = check_paths(graph_topology(name, nodes), nodes)
        on_decorators = check_decorators(dict.fromkeys([*members, *declarations]))
        for found in (*on_decorators, *check_edges(name, nodes, self.classes), *on_paths):
            # One decorator can break the same rule in several edges, so the message is in the key.
            self._found[found] = found
        return topology

    def _check_chat(self, name: str, members: Sequence[Member]) -> None:
        for first, again in repeats(members, key=lambda member: member.agent):
            agent = again.agent.ref.name
            self.report(
                rules.REPEATED_MEMBER, again.site, related=first.site, agent=agent, name=name
            )
        if len({member.agent for member in members}) == 1:
            only = members[0]
            self.report(rules.LONE_MEMBER, only.site, name=name, agent=only.agent.ref.name)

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
            return group_chat(name, members)
        case Kind.SEQUENTIAL:
            return pipeline(name, members)
        case Kind.GRAPH:
            return graph_topology(name, declared_nodes(name, agents))
        case Kind.HANDOFF:
            raise ValueError(_NO_MEMBERS)
        case _:
            assert_never(kind)


def members_by_workflow(agents: Iterable[Declaration]) -> dict[tuple[Kind, str], list[Member]]:
    """The members of each named workflow in speaking order, by the workflow's kind and name."""
    workflows: dict[tuple[Kind, str], list[Member]] = {}
    for agent in agents:
        for site, (kind, name, order) in agent.memberships.items():
            workflows.setdefault((kind, name), []).append(Member(agent, order, site))
    for members in workflows.values():
        members.sort(key=lambda each: (each.order, each.agent.ref.name.casefold(), each.site))
    return dict(sorted(workflows.items()))
