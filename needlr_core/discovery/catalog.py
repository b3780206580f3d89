"""Answers a factory's questions with checked plans, in terms of live classes."""

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

from ..errors import TopologyError
from ..topology import rules
from ..topology.assemble import Assembler, members_by_workflow
from ..topology.declarations import ClassRef, Declaration, Kind, Site
from ..topology.diagnostics import Diagnostic, suggest
from ..topology.project import check_project
from .classes import LiveClasses
from .package import Package

T = TypeVar("T")
Question = Callable[[Assembler, LiveClasses], T]


class Plan(NamedTuple):
    # In speaking order; for a handoff, the initial agent first.
    agents: Sequence[type]
    # Each agent's targets, with the reasons.
    handoffs: Mapping[type, Mapping[type, str | None]]


class Catalog:
    """All that one factory knows.

    It takes no lock, which could deadlock with Python's import locks. Threads that race only
    repeat work.
    """

    def __init__(
        self, packages: Sequence[str], agents: Sequence[type], exclude: Sequence[str]
    ) -> None:
        self._package_names = packages
        self._agents = agents
        self._exclude = exclude
        self._plans: dict[Hashable, tuple[int, Plan]] = {}

    def handoff(self, initial_agent: type | str) -> Plan:
        return self._plan(initial_agent, partial(_handoff, initial_agent))

    def lineup(self, kind: Kind, name: str) -> Plan:
        return self._plan((kind, name), partial(_lineup, kind, name))

    def check_agents(self, agents: Sequence[type]) -> None:
        """Check classes that were handed over, which needs no discovery."""
        classes = LiveClasses((), agents)
        assembler = Assembler(classes)
        for cls in agents:
            if ref := assembler.find_agent(classes.mirror.ref(cls)):
                assembler.check_agent(classes.declaration(ref))
        assembler.check_ids(map(classes.mirror.reflect, agents), "this pipeline")
        if assembler.diagnostics:
            raise TopologyError(assembler.diagnostics)

    def check_everything(self) -> tuple[list[type], list[Diagnostic]]:
        """Every class that takes part, and every error."""

        def check(assembler: Assembler, classes: LiveClasses) -> list[type]:
            for cls in self._agents:
                assembler.find_agent(classes.mirror.ref(cls))
            check_project(assembler)
            return list(classes.mirror.classes.values())

        return self._ask(check)

    @cached_property
    def _packages(self) -> list[Package]:
        return [Package(name, self._exclude) for name in self._package_names]

    def _plan(self, key: Hashable, question: Question[Plan]) -> Plan:
        # A plan holds until another module is imported, which may bring a new member.
        module_count, plan = self._plans.get(key, (0, None))
        if plan is None or module_count != len(sys.modules):
            plan, errors = self._ask(question)
            if errors:
                raise TopologyError(errors)
            self._plans[key] = (len(sys.modules), plan)
        return plan

    def _ask(self, question: Question[T]) -> tuple[T, list[Diagnostic]]:
        """Ask again whenever an index that shaped the answer proves stale."""
        while True:
            indexed = [package for package in self._packages if package.is_indexed]
            classes = LiveClasses(self._packages, self._agents)
            assembler = Assembler(classes)
            answer = question(assembler, classes)
            errors = [found for found in assembler.diagnostics if found.is_error]
            for package in indexed:
                if errors:  # What is missing may be in a module that the index does not know.
                    package.all_modules()
                package.verify(classes.mirror)
            if all(package.is_indexed for package in indexed):
                return answer, errors


def _handoff(initial_agent: type | str, assembler: Assembler, classes: LiveClasses) -> Plan:
    initial = _find_initial(assembler, classes, initial_agent)
    if initial is None:
        return Plan([], {})
    if not initial.handoffs:
        assembler.report(
            rules.UNKNOWN_WORKFLOW,
            Site(initial.ref),
            problem=f"{initial.ref.name} declares no handoff",
            hint="add @handoffs_to, or run it alone with create_agent()",
        )
    live = classes.mirror.classes
    handoffs = {
        live[agent.ref]: {live[target]: reason for target, reason in assembler.edges(agent)}
        for agent in assembler.handoff(initial)
    }
    return Plan(list(handoffs), handoffs)


def _find_initial(
    assembler: Assembler, classes: LiveClasses, initial_agent: type | str
) -> Declaration | None:
    target: ClassRef | str
    if isinstance(initial_agent, type):
        target = classes.mirror.ref(initial_agent)
    else:
        target = classes.follow_move(initial_agent)
        if (module := target.rpartition(".")[0]) and not classes.holds(module):
            # The name may come from a request, so it must not import whatever it likes.
            known = [str(each.ref) for each in classes.everything() if each.handoffs]
            hint = suggest(target, known, classes.searched)
            assembler.report(rules.UNKNOWN_TARGET, None, target=target, hint=hint)
            return None
    ref = assembler.find_agent(target)
    return None if ref is None else classes.declaration(ref)


def _lineup(kind: Kind, name: str, assembler: Assembler, classes: LiveClasses) -> Plan:
    members = members_by_workflow(classes.maybe_in(kind, name)).get((kind, name), [])
    if not members:
        workflows = members_by_workflow(classes.everything())
        known = [other for other_kind, other in workflows if other_kind is kind]
        assembler.report(
            rules.UNKNOWN_WORKFLOW,
            None,
            problem=f"no {kind.noun} is named {name!r}",
            hint=suggest(name, known, classes.searched),
        )
    agents = assembler.lineup(kind, name, members)
    return Plan([classes.mirror.classes[agent.ref] for agent in agents], {})
