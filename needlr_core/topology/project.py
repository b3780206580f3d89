"""Assembles every workflow at once, with the rules that only the whole can break."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from . import rules
from .assemble import Assembler, members_by_workflow, repeats
from .declarations import ClassRef, Declaration, Kind, Site
from .naming import helper_name


class Helper(NamedTuple):
    """A workflow as one package sees it."""

    function: str | None
    kind: Kind
    name: str
    site: Site
    # This package's members in order; for a handoff, the initial agent.
    agents: Sequence[Declaration]


def helpers_of(package: Sequence[Declaration]) -> list[Helper]:
    """The helpers that one package's declarations give."""
    workflows = [
        (Kind.HANDOFF, agent.agent_id, min(agent.handoffs), [agent])
        for agent in sorted(package, key=lambda agent: agent.ref)
        if agent.handoffs
    ]
    for (kind, name), members in members_by_workflow(package).items():
        workflows.append((kind, name, members[0].site, [member.agent for member in members]))
    return [
        Helper(helper_name(kind, name), kind, name, site, agents)
        for kind, name, site, agents in workflows
    ]


def check_project(assembler: Assembler) -> None:
    """Apply every rule to every discovered class."""
    agents = sorted(assembler.classes.everything(), key=lambda agent: agent.ref)
    for agent in agents:
        assembler.check_agent(agent)
    targets = {edge.target for agent in agents for edge in assembler.edges(agent)}
    _check_handoffs(assembler, agents, targets)
    for (kind, name), members in members_by_workflow(agents).items():
        assembler.lineup(kind, name, members)

    packages: dict[str, list[Declaration]] = {}
    for agent in agents:
        packages.setdefault(assembler.classes.package_of(agent.ref), []).append(agent)
    for package in packages.values():
        _check_helpers(assembler, helpers_of(package))

    _warn_of_case_variants(assembler, agents)
    _warn_of_idleness(assembler, agents, targets)


def _check_handoffs(
    assembler: Assembler, agents: Sequence[Declaration], targets: set[ClassRef]
) -> None:
    # A workflow holds every workflow that starts inside it, so the outermost ones are enough.
    covered: set[Declaration] = set()
    for agent in sorted(agents, key=lambda agent: agent.ref in targets):
        if agent.handoffs and agent not in covered:
            covered.update(assembler.handoff(agent))


def _check_helpers(assembler: Assembler, helpers: Sequence[Helper]) -> None:
    for helper in helpers:
        if helper.function is None and helper.name.strip():
            assembler.report(rules.IMPOSSIBLE_HELPER, helper.site, name=helper.name)
    named = [helper for helper in helpers if helper.function]
    for first, again in repeats(named, key=lambda helper: helper.function):
        assembler.report(
            rules.HELPER_COLLISION,
            again.site,
            related=first.site,
            name=again.name,
            other=first.name,
            helper=again.function,
        )


def _warn_of_case_variants(assembler: Assembler, agents: Sequence[Declaration]) -> None:
    names: dict[tuple[str, str], Site] = {}
    for agent in agents:
        if agent.agent_site:
            names.setdefault(("agent", agent.agent_id), agent.agent_site)
        for site, membership in agent.memberships.items():
            names.setdefault((membership.kind.noun, membership.name), site)
    for first, again in repeats(names, key=lambda entry: (entry[0], entry[1].casefold())):
        thing, name = again
        assembler.report(
            rules.CASE_VARIANT,
            names[again],
            related=names[first],
            thing=thing,
            name=name,
            other=first[1],
        )


def _warn_of_idleness(
    assembler: Assembler, agents: Iterable[Declaration], targets: set[ClassRef]
) -> None:
    for agent in agents:
        name = agent.ref.name
        if agent.is_agent and not (agent.handoffs or agent.memberships or agent.ref in targets):
            assembler.report(rules.UNUSED_AGENT, agent.agent_site, agent=name)
        if not any(each.kind is Kind.GROUP_CHAT for each in agent.memberships.values()):
            for site, condition in agent.conditions.items():
                if condition.chat_only:
                    assembler.report(rules.IDLE_CONDITION, site, agent=name)
