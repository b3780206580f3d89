"""Finds and checks the topology that a factory asks for, and remembers it."""

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import TypeVar

from ..decorators.wiring import Member
from ..errors import TopologyError
from ..topology import rules
from ..topology.assemble import Assembler, members_by_workflow
from ..topology.declarations import ClassRef, Declaration, Site
from ..topology.diagnostics import Diagnostic, suggest
from ..topology.kinds import Kind
from ..topology.nesting import Nesting
from ..topology.project import check_project
from ..topology.topology import Topology, pipeline
from .classes import LiveClasses
from .live import LiveSubworkflow as LiveSubworkflow
from .live import LiveTopology as LiveTopology
from .live import live_topology, members_of
from .notebook import is_replaced, outdated_uses
from .package import Package
from .reflection import ClassReflector

T = TypeVar("T")
Query = Callable[[Assembler, LiveClasses], T]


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
        # An old definition that is given on purpose is no mistake.
        self._newest_agents = [member for member in agents if not is_replaced(member)]
        # The members in use that a notebook may still define again.
        self._from_notebook: set[Member] = set()
        # Each is kept with the number of modules that were imported when it was found.
        self._topologies: dict[Hashable, tuple[int, LiveTopology]] = {}
        # The spec of each imported module of the packages. Reloading a module replaces its spec.
        self._specs: dict[str, object] = {}

    def handoff(self, initial_agent: type | str) -> LiveTopology:
        return self._find(initial_agent, partial(_handoff, initial_agent))

    def delegation(self, agent: type | str) -> LiveTopology:
        return self._find((Kind.DELEGATION, agent), partial(_delegation, agent))

    def listed_pipeline(self, stages: Sequence[tuple[str, type | None]]) -> LiveTopology:
        """A pipeline of the stages' ids and classes. A ready-made agent has no class.

        It imports the packages only if a delegate or a subworkflow must be looked up in them.
        """
        given = [cls for _, cls in stages if cls is not None]
        query = partial(_with_classes, partial(_listed_pipeline, stages))
        found, errors = self._run(query, given, with_packages=_needs_search(given))
        if errors or found is None:
            raise TopologyError(errors)
        # The refs were needed only to find the delegates. Listed stages are known by their ids.
        nodes = tuple(node._replace(ref=None) for node in found.topology.nodes)
        return found._replace(topology=found.topology._replace(nodes=nodes))

    def named_workflow(self, kind: Kind, name: str) -> LiveTopology:
        return self._find((kind, name), partial(_named_workflow, kind, name))

    def names_of(self, kind: Kind) -> list[str]:
        """The name of every chat, pipeline or graph. This imports every module."""
        workflows, _ = self._run(lambda _, classes: members_by_workflow(classes.everything()))
        return [name for found_kind, name in workflows if found_kind is kind]

    def check_agents(self, agents: Sequence[type]) -> None:
        """Check that a model-backed agent can be built from each class. This imports no package."""
        classes = LiveClasses((), agents)
        assembler = Assembler(classes)
        for agent in _check_given(agents, assembler, classes):
            if agent.is_person or agent.subworkflow:
                role = "a person" if agent.is_person else "a subworkflow"
                hint = f"it is {role}, which takes turns only inside a workflow"
                assembler.report(rules.NOT_AN_AGENT, None, target=agent.ref, hint=hint)
        if assembler.diagnostics:
            raise TopologyError(assembler.diagnostics)

    def check_everything(self) -> tuple[list[type], list[Diagnostic]]:
        """Every class that takes part, and every error."""

        def check(assembler: Assembler, classes: LiveClasses) -> list[type]:
            for declaration in map(classes.reflector.reflect, self._agents):
                if not declaration.is_function:
                    assembler.find_agent(declaration.ref)
            check_project(assembler)
            _report_hidden(assembler, classes, of_any_graph=True)
            return [
                member for member in classes.reflector.classes.values() if isinstance(member, type)
            ]

        return self._run(check)

    @cached_property
    def _packages(self) -> list[Package]:
        return [Package(name, self._exclude) for name in self._package_names]

    def _find(self, key: Hashable, query: Query[Topology | None]) -> LiveTopology:
        self._forget_if_reloaded()
        # A module that was imported since the last time may declare a new member.
        module_count, found = self._topologies.get(key, (0, None))
        if found is None or module_count != len(sys.modules):
            found, errors = self._run(partial(_with_classes, query))
            if errors or found is None:
                raise TopologyError(errors)
            self._topologies[key] = (len(sys.modules), found)
        return found

    def _forget_if_reloaded(self) -> None:
        if any(map(is_replaced, self._from_notebook)):
            self._topologies, self._from_notebook = {}, set()
        modules = sys.modules
        for name, spec in self._specs.items():
            if getattr(modules.get(name), "__spec__", None) is not spec:
                self._topologies, self._specs = {}, {}
                vars(self).pop("_packages", None)
                return

    def _note_specs(self) -> None:
        prefixes = tuple(self._package_names)
        self._specs = {
            name: getattr(module, "__spec__", None)
            for name, module in sys.modules.copy().items()
            if name.startswith(prefixes)
        }

    def _run(
        self, query: Query[T], given: Sequence[type] = (), *, with_packages: bool = True
    ) -> tuple[T, list[Diagnostic]]:
        """The query's answer and errors. If a generated index was stale, run again without it."""
        self._forget_if_reloaded()
        packages, agents = (self._packages, self._agents) if with_packages else ((), ())
        while True:
            indexed = [package for package in packages if package.is_indexed]
            classes = LiveClasses(packages, [*agents, *given])
            assembler = Assembler(classes)
            answer = query(assembler, classes)
            errors = [found for found in assembler.diagnostics if found.is_error]
            for package in indexed:
                if errors:  # A missing agent may be in a module that the index does not list.
                    package.all_modules()
                package.verify(classes.reflector)
            if all(package.is_indexed for package in indexed):
                if packages:
                    self._note_specs()
                # An old definition causes other errors too, which would only mislead.
                return answer, self._outdated_uses(classes.reflector, answer) or errors

    def _outdated_uses(self, reflector: ClassReflector, answer: object) -> list[Diagnostic]:
        """The uses of members that a notebook has defined again, within the topology if any."""
        members = set(members_of(answer) if isinstance(answer, LiveTopology) else reflector.members)
        self._from_notebook = self._from_notebook | {
            member
            for member in members
            if member.__module__ == "__main__" and not is_replaced(member)
        }
        references = [pair for pair in reflector.references if pair[0] in members]
        return list(outdated_uses(references, filter(members.__contains__, self._newest_agents)))


def _with_classes(
    query: Query[Topology | None], assembler: Assembler, classes: LiveClasses
) -> LiveTopology | None:
    topology = query(assembler, classes)
    live = None if topology is None else live_topology(topology, assembler, classes)
    _report_hidden(assembler, classes, of_any_graph=False)
    return live


def _report_hidden(assembler: Assembler, classes: LiveClasses, *, of_any_graph: bool) -> None:
    for module, (mark, node, line) in classes.hidden_nodes(of_any_graph=of_any_graph):
        name = mark.arguments["graph_name"]
        assembler.report(rules.HIDDEN_NODE, None, node=node, name=name, module=module, line=line)


def _handoff(
    initial_agent: type | str, assembler: Assembler, classes: LiveClasses
) -> Topology | None:
    initial = _find_initial(assembler, classes, initial_agent, lambda agent: agent.handoffs)
    if initial is None:
        return None
    if not initial.handoffs:
        _report_undeclared(assembler, initial, Kind.HANDOFF, "@handoffs_to")
    return assembler.handoff(initial)


def _delegation(agent: type | str, assembler: Assembler, classes: LiveClasses) -> Topology | None:
    initial = _find_initial(assembler, classes, agent, lambda agent: agent.delegations)
    if initial is None:
        return None
    if not initial.delegations:
        _report_undeclared(assembler, initial, Kind.DELEGATION, "@delegates_to")
    return assembler.delegation(initial)


def _report_undeclared(
    assembler: Assembler, agent: Declaration, kind: Kind, decorator: str
) -> None:
    assembler.report(
        rules.UNKNOWN_WORKFLOW,
        Site(agent.ref),
        problem=f"{agent.ref.name} declares no {kind.noun}",
        hint=f"add {decorator}, or run it alone with create_agent()",
    )


def _find_initial(
    assembler: Assembler,
    classes: LiveClasses,
    initial_agent: type | str,
    can_start: Callable[[Declaration], object],
) -> Declaration | None:
    target: ClassRef | str
    if isinstance(initial_agent, type):
        target = classes.reflector.ref(initial_agent)
    else:
        target = classes.path_at_run_time(initial_agent)
        if (module := target.rpartition(".")[0]) and not classes.holds(module):
            # The name may come from a web request, so import nothing outside `packages`.
            known = [str(agent.ref) for agent in classes.everything() if can_start(agent)]
            hint = suggest(target, known, classes.searched)
            assembler.report(rules.UNKNOWN_TARGET, None, target=target, hint=hint)
            return None
    ref = assembler.find_agent(target)
    return None if ref is None else classes.declaration(ref)


def _named_workflow(kind: Kind, name: str, assembler: Assembler, _: LiveClasses) -> Topology:
    if not (members := assembler.members_of(kind, name)):
        assembler.report(
            rules.UNKNOWN_WORKFLOW,
            None,
            problem=f"no {kind.noun} is named {name!r}",
            hint=assembler.suggest_workflow(kind, name),
        )
    return assembler.named_workflow(kind, name, members)


def _listed_pipeline(
    stages: Sequence[tuple[str, type | None]], assembler: Assembler, classes: LiveClasses
) -> Topology:
    _check_given([cls for _, cls in stages if cls is not None], assembler, classes)
    refs = [(key, None if cls is None else classes.reflector.ref(cls)) for key, cls in stages]
    listed = pipeline(", ".join(agent_id for agent_id, _ in stages), refs)
    topology = assembler.with_delegates(listed, "this pipeline")
    ready_made = {key: number for number, (key, cls) in enumerate(stages, 1) if cls is None}
    nesting = Nesting(assembler)
    nesting.check(ref for _, ref in refs if ref)
    inner = [workflow.topology for workflow in nesting.inner_workflows.values()]
    nested = [node for workflow in inner for node in (*workflow.nodes, *workflow.delegates)]
    for node in (*topology.delegates, *nested):
        if number := ready_made.get(node.agent_id):
            assembler.report(
                rules.REPEATED_ID,
                None,
                agent=node.ref,
                other=f"stage {number}",
                id=node.agent_id,
                workflow="this pipeline",
            )
    return topology


def _check_given(
    given: Sequence[type], assembler: Assembler, classes: LiveClasses
) -> list[Declaration]:
    agents = list(map(classes.reflector.reflect, given))
    for agent in agents:
        if assembler.find_agent(agent.ref):
            assembler.check_agent(agent)
    assembler.check_ids(agents, "this pipeline")
    return agents


def _needs_search(given: Sequence[type]) -> bool:
    """Whether a class, or a delegate at any depth, is a subworkflow or is named by a string."""
    reflector = ClassReflector()
    unvisited = list(map(reflector.reflect, given))
    seen: set[ClassRef] = set()
    while unvisited:
        if (agent := unvisited.pop()).subworkflow:
            return True
        for target, _ in agent.delegations.values():
            if isinstance(target, str):
                return True
            if target not in seen:
                seen.add(target)
                unvisited.append(reflector.reflect(reflector.classes[target]))
    return False
