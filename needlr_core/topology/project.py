"""Checks a whole project: each workflow, and then the rules that compare workflows."""

from collections.abc import Iterable, Iterator, Sequence

from . import rules
from .assemble import Assembler, members_by_workflow
from .declarations import ClassRef, Declaration, Site
from .diagnostics import repeats
from .helpers import Helper, helpers_of
from .nesting import Nesting
from .spelling import warn_of_misspelt_pipelines
from .topology import Topology


def check_project(assembler: Assembler) -> list[Topology]:
    """Apply every rule to every discovered class. Return workflows that cover them all."""
    agents = sorted(assembler.classes.everything(), key=lambda agent: agent.ref)
    for agent in agents:
        assembler.check_agent(agent)
    targets = {target for agent in agents for target in assembler.targets(agent)}
    delegates = {target for agent in agents for target in assembler.delegates(agent)}
    workflows = [
        *_handoffs(assembler, agents, targets),
        *_delegations(assembler, agents, delegates),
    ]
    for (kind, name), members in members_by_workflow(agents).items():
        workflows.append(assembler.named_workflow(kind, name, members))
    nesting = Nesting(assembler)
    nesting.check(agent.ref for agent in agents)
    for topology in workflows:
        nesting.check_workflow(topology)

    packages: dict[str, list[Declaration]] = {}
    for agent in agents:
        packages.setdefault(assembler.classes.package_of(agent.ref), []).append(agent)
    for package in packages.values():
        _check_helpers(assembler, helpers_of(package))

    _warn_of_case_variants(assembler, agents)
    warn_of_misspelt_pipelines(assembler, agents)
    _warn_of_unused(assembler, agents, targets | delegates)
    return workflows


def _handoffs(
    assembler: Assembler, agents: Sequence[Declaration], targets: set[ClassRef]
) -> Iterator[Topology]:
    # Checking a handoff checks every agent that it reaches. So start with the agents that are
    # nobody's target, and skip those that were reached.
    covered: set[ClassRef | None] = set()
    for agent in sorted(agents, key=lambda agent: agent.ref in targets):
        if agent.handoffs and agent.ref not in covered:
            topology = assembler.handoff(agent)
            covered.update(node.ref for node in topology.nodes)
            yield topology


def _delegations(
    assembler: Assembler, agents: Sequence[Declaration], delegates: set[ClassRef]
) -> Iterator[Topology]:
    covered: set[ClassRef | None] = set()  # As for handoffs.
    for agent in sorted(agents, key=lambda agent: agent.ref in delegates):
        if agent.delegations and agent.ref not in covered:
            topology = assembler.delegation(agent)
            covered.update(node.ref for node in topology.delegates)
            yield topology


def _check_helpers(assembler: Assembler, helpers: Sequence[Helper]) -> None:
    for helper in helpers:
        if helper.name is None and helper.topology.name.strip():
            assembler.report(rules.IMPOSSIBLE_HELPER, helper.site, name=helper.topology.name)
    named = [helper for helper in helpers if helper.name]
    for first, again in repeats(named, key=lambda helper: helper.name):
        assembler.report(
            rules.HELPER_COLLISION,
            again.site,
            related=first.site,
            name=again.topology.name,
            other=first.topology.name,
            helper=again.name,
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


def _warn_of_unused(
    assembler: Assembler, agents: Iterable[Declaration], targets: set[ClassRef]
) -> None:
    for agent in agents:
        name = agent.ref.name
        is_used = agent.handoffs or agent.delegations or agent.memberships or agent.ref in targets
        if agent.is_agent and not is_used:
            assembler.report(rules.UNUSED_AGENT, agent.agent_site, agent=name)
        if not any(
            membership.kind.uses_chat_conditions for membership in agent.memberships.values()
        ):
            for site, condition in agent.conditions.items():
                if condition.chat_only:
                    assembler.report(rules.IDLE_CONDITION, site, agent=name)
