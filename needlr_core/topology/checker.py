"""Checks single declarations, finds the classes that they name, and collects the broken rules."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

from . import rules
from .declarations import Classes, ClassRef, Declaration, Delegation, Handoff, Site
from .diagnostics import Diagnostic, diagnose, repeats, suggest

LinkT = TypeVar("LinkT", Handoff, Delegation)
Targets = dict[ClassRef, tuple[Site, LinkT]]
"""Each target of an agent, with the decorator that names it, in the order declared."""


class Checker:
    """Applies the rules about one declaration. A broken one is added to `diagnostics`."""

    def __init__(self, classes: Classes) -> None:
        self.classes = classes
        # Keyed, so that a mistake in several workflows is reported once.
        self._found: dict[Hashable, Diagnostic] = {}
        self._targets: dict[ClassRef, Targets[Handoff]] = {}
        self._delegates: dict[ClassRef, Targets[Delegation]] = {}

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return list(self._found.values())

    @property
    def has_errors(self) -> bool:
        return any(found.is_error for found in self._found.values())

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
        for site in list(agent.roles)[1:]:
            self.report(rules.TWO_ROLES, site, related=agent.agent_site, name=agent.ref.name)
        if agent.is_person or agent.subworkflow:
            self._check_without_model(agent)

    def _check_without_model(self, agent: Declaration) -> None:
        actions = dict.fromkeys(agent.handoffs, "hand off")
        actions |= dict.fromkeys(agent.delegations, "delegate")
        for site, membership in agent.memberships.items():
            if membership.is_moderator:
                actions[site] = "moderate a chat"
        role = "a person" if agent.is_person else "a subworkflow"
        for site, action in actions.items():
            self.report(rules.NO_MODEL, site, name=agent.ref.name, role=role, action=action)

    def check_ids(self, agents: Iterable[Declaration], workflow: str) -> None:
        distinct = sorted(set(agents), key=lambda agent: agent.ref)
        for first, again in repeats(distinct, key=lambda agent: agent.agent_id):
            has_function = first.is_function or again.is_function
            self.report(
                rules.REPEATED_ID,
                again.agent_site or Site(again.ref),
                related=first.agent_site or Site(first.ref),
                hint="rename one of them; a function's id is its name" if has_function else None,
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
        candidates = sorted(namesake.ref for namesake in namesakes if namesake.is_agent)
        if not dot and len(candidates) > 1:
            paths = " or ".join(map(str, candidates))
            self.report(rules.AMBIGUOUS_TARGET, site, target=target, candidates=paths)
            return None
        if not dot and namesakes:
            return min(candidates or [namesake.ref for namesake in namesakes])
        known = [
            str(agent.ref) if dot else agent.ref.name
            for agent in self.classes.everything()
            if agent.is_agent
        ]
        hint = suggest(target, known, self.classes.searched)
        self.report(rules.UNKNOWN_TARGET, site, target=target, hint=hint)
        return None

    def targets(self, agent: Declaration) -> Targets[Handoff]:
        """The agents that this one hands off to."""
        if agent.ref not in self._targets:
            self._targets[agent.ref] = found = {}
            name = agent.ref.name
            for target, site in self._find_targets(agent.handoffs, rules.REPEATED_HANDOFF):
                if target == agent.ref:
                    self.report(rules.SELF_HANDOFF, site, agent=name)
                    continue
                found[target] = site, agent.handoffs[site]
        return self._targets[agent.ref]

    def delegates(self, agent: Declaration) -> Targets[Delegation]:
        """The agents that this one delegates to."""
        if agent.ref not in self._delegates:
            found = self._find_targets(agent.delegations, rules.REPEATED_DELEGATION)
            self._delegates[agent.ref] = {
                target: (site, agent.delegations[site]) for target, site in found
            }
        return self._delegates[agent.ref]

    def _find_targets(
        self, links: Mapping[Site, Handoff | Delegation], if_repeated: rules.Rule
    ) -> Iterator[tuple[ClassRef, Site]]:
        seen: dict[ClassRef, Site] = {}
        for site, link in links.items():
            target = self.find_agent(link.target, site)
            if target in seen and target != site.ref:
                self.report(
                    if_repeated, site, related=seen[target], agent=site.ref.name, target=target.name
                )
            elif target is not None:
                seen[target] = site
                yield target, site
