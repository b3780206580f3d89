"""Turns declarations into single workflows: resolves targets, orders members, applies the rules."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from . import rules
from .declarations import Classes, ClassRef, Declaration, Kind, Site
from .diagnostics import Diagnostic, diagnose, suggest

T = TypeVar("T")


class Edge(NamedTuple):
    target: ClassRef
    reason: str | None


class Member(NamedTuple):
    agent: Declaration
    order: int
    site: Site


class Assembler:
    """Assembles workflows from what a reader sees, and collects every rule that they break."""

    def __init__(self, classes: Classes) -> None:
        self.classes = classes
        # Keyed, so that a mistake in several workflows is reported once.
        self._found: dict[Hashable, Diagnostic] = {}
        self._edges: dict[ClassRef, tuple[Edge, ...]] = {}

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
        if not agent.is_agent:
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

    def edges(self, agent: Declaration) -> tuple[Edge, ...]:
        """The agent's valid handoffs, in the order declared."""
        if agent.ref not in self._edges:
            self._edges[agent.ref] = tuple(self._resolve_edges(agent))
        return self._edges[agent.ref]

    def _resolve_edges(self, agent: Declaration) -> Iterator[Edge]:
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
                yield Edge(target, handoff.reason)

    def handoff(self, initial: Declaration) -> list[Declaration]:
        """Every agent that can be reached from `initial`, nearest first."""
        agents = [initial]
        seen = {initial.ref}
        for agent in agents:  # Grows as it is walked.
            self.check_agent(agent)
            for target, _ in self.edges(agent):
                if target not in seen and (declaration := self.classes.declaration(target)):
                    seen.add(target)
                    agents.append(declaration)
        self.check_ids(agents, f"the handoff from {initial.ref.name}")
        return agents

    def lineup(self, kind: Kind, name: str, members: Sequence[Member]) -> list[Declaration]:
        """The speakers of a chat or the stages of a pipeline, from `members_by_workflow`."""
        for member in members:
            self.check_agent(member.agent)
            if not name.strip():
                self.report(rules.BLANK_NAME, member.site, thing=kind.noun)
        agents = [member.agent for member in members]
        if name.strip():
            check = self._check_chat if kind is Kind.GROUP_CHAT else self._check_pipeline
            check(name, members)
            self.check_ids(agents, f"{kind.noun} {name!r}")
        return list(dict.fromkeys(agents)) if kind is Kind.GROUP_CHAT else agents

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


def members_by_workflow(agents: Iterable[Declaration]) -> dict[tuple[Kind, str], list[Member]]:
    """The members of each chat and pipeline in speaking order, whatever order they came in."""
    workflows: dict[tuple[Kind, str], list[Member]] = {}
    for agent in agents:
        for site, (kind, name, order) in agent.memberships.items():
            workflows.setdefault((kind, name), []).append(Member(agent, order, site))
    for members in workflows.values():
        members.sort(key=lambda each: (each.order, each.agent.ref.name.casefold(), each.site))
    return dict(sorted(workflows.items()))


def repeats(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[tuple[T, T]]:
    """Each item whose key came before, paired after the first item with that key."""
    firsts: dict[Hashable, T] = {}
    for item in items:
        if (found := key(item)) in firsts:
            yield firsts[found], item
        else:
            firsts[found] = item
