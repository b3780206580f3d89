"""Finds and checks the topology that a factory asks for, and remembers it."""

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

from ..errors import TopologyError
from ..topology import rules
from ..topology.assemble import Assembler, members_by_workflow
from ..topology.declarations import ClassRef, Declaration, Site
from ..topology.diagnostics import Diagnostic, suggest
from ..topology.kinds import Kind
from ..topology.project import check_project
from ..topology.topology import Topology
from ..wiring import Member
from .classes import LiveClasses
from .package import Package

T = TypeVar("T")
Query = Callable[[Assembler, LiveClasses], T]


class LiveTopology(NamedTuple):
    """A topology that breaks no rule, with the imported class or function for each id."""

    topology: Topology
    classes: Mapping[str, Any]


class Catalog:
    """The agents that one factory can use, and the topologies that it has found so far.

    It takes no lock, because a lock could deadlock with Python's import locks. At worst, two
    threads do the same work twice.
    """

    def __init__(
        self, packages: Sequence[str], agents: Sequence[Member], exclude: Sequence[str]
    ) -> None:
        self._package_names = packages
        self._agents = agents
        self._exclude = exclude
        # Each is kept with the number of modules that were imported when it was found.
        self._topologies: dict[Hashable, tuple[int, LiveTopology]] = {}

    def handoff(self, initial_agent: type | str) -> LiveTopology:
        return self._find(initial_agent, partial(_handoff, initial_agent))

    def named_workflow(self, kind: Kind, name: str) -> LiveTopology:
        return self._find((kind, name), partial(_named_workflow, kind, name))

    def names_of(self, kind: Kind) -> list[str]:
        """The name of every chat, pipeline or graph. This imports every module."""
        workflows, _ = self._run(lambda _, classes: members_by_workflow(classes.everything()))
        return [name for each, name in workflows if each is kind]

    def check_agents(self, agents: Sequence[type]) -> None:
        """Check the classes that a caller passed in. This imports no package."""
        classes = LiveClasses((), agents)
        assembler = Assembler(classes)
        for cls in agents:
            if ref := assembler.find_agent(classes.reflector.ref(cls)):
                assembler.check_agent(classes.declaration(ref))
        assembler.check_ids(map(classes.reflector.reflect, agents), "this pipeline")
        if assembler.diagnostics:
            raise TopologyError(assembler.diagnostics)

    def check_everything(self) -> tuple[list[type], list[Diagnostic]]:
        """Every class that takes part, and every error."""

        def check(assembler: Assembler, classes: LiveClasses) -> list[type]:
            for declaration in map(classes.reflector.reflect, self._agents):
                if not declaration.is_function:
                    assembler.find_agent(declaration.ref)
            check_project(assembler)
            return [each for each in classes.reflector.classes.values() if isinstance(each, type)]

        return self._run(check)

    @cached_property
    def _packages(self) -> list[Package]:
        return [Package(name, self._exclude) for name in self._package_names]

    def _find(self, key: Hashable, query: Query[Topology | None]) -> LiveTopology:
        # A module that was imported since the last time may declare a new member.
        module_count, found = self._topologies.get(key, (0, None))
        if found is None or module_count != len(sys.modules):
            found, errors = self._run(partial(_with_classes, query))
            if errors or found is None:
                raise TopologyError(errors)
            self._topologies[key] = (len(sys.modules), found)
        return found

    def _run(self, query: Query[T]) -> tuple[T, list[Diagnostic]]:
        """The query's answer and errors. If a generated index was stale, run again without it."""
        while True:
            indexed = [package for package in self._packages if package.is_indexed]
            classes = LiveClasses(self._packages, self._agents)
            assembler = Assembler(classes)
            answer = query(assembler, classes)
            errors = [found for found in assembler.diagnostics if found.is_error]
            for package in indexed:
                if errors:  # A missing agent may be in a module that the index does not list.
                    package.all_modules()
                package.verify(classes.reflector)
            if all(package.is_indexed for package in indexed):
                return answer, errors


def _with_classes(
    query: Query[Topology | None], assembler: Assembler, classes: LiveClasses
) -> LiveTopology | None:
    if (topology := query(assembler, classes)) is None:
        return None
    live = classes.reflector.classes
    by_id = {node.agent_id: live[node.ref] for node in topology.nodes if node.ref}
    return LiveTopology(topology, by_id)


def _handoff(
    initial_agent: type | str, assembler: Assembler, classes: LiveClasses
) -> Topology | None:
    initial = _find_initial(assembler, classes, initial_agent)
    if initial is None:
        return None
    if not initial.handoffs:
        assembler.report(
            rules.UNKNOWN_WORKFLOW,
            Site(initial.ref),
            problem=f"{initial.ref.name} declares no handoff",
            hint="add @handoffs_to, or run it alone with create_agent()",
        )
    return assembler.handoff(initial)


def _find_initial(
    assembler: Assembler, classes: LiveClasses, initial_agent: type | str
) -> Declaration | None:
    target: ClassRef | str
    if isinstance(initial_agent, type):
        target = classes.reflector.ref(initial_agent)
    else:
        target = classes.follow_move(initial_agent)
        if (module := target.rpartition(".")[0]) and not classes.holds(module):
            # The name may come from a web request, so import nothing outside `packages`.
            known = [str(each.ref) for each in classes.everything() if each.handoffs]
            hint = suggest(target, known, classes.searched)
            assembler.report(rules.UNKNOWN_TARGET, None, target=target, hint=hint)
            return None
    ref = assembler.find_agent(target)
    return None if ref is None else classes.declaration(ref)


def _named_workflow(kind: Kind, name: str, assembler: Assembler, classes: LiveClasses) -> Topology:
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
    return assembler.named_workflow(kind, name, members)
