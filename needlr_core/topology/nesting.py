"""Work that runs inside a turn: finds what each subworkflow stands for, and refuses cycles."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from . import rules
from .assemble import Assembler
from .declarations import ClassRef, Declaration, Site, Subworkflow
from .diagnostics import suggest
from .kinds import Kind
from .topology import Topology


class InnerWorkflow(NamedTuple):
    """The workflow that a `@subworkflow` class stands for. `output_from` is an agent id."""

    topology: Topology
    output_from: str | None


class Nesting:
    """Checks the work that runs inside turns, and reports broken rules to the assembler."""

    def __init__(self, assembler: Assembler) -> None:
        self._assembler = assembler
        # For each agent that was checked, what can run directly inside its turns.
        self._nested: dict[ClassRef, list[ClassRef]] = {}
        self.inner_workflows: dict[ClassRef, InnerWorkflow] = {}
        """By the class that stands for it. `check` fills this."""

    def check(self, agents: Iterable[ClassRef]) -> None:
        """Check everything that can run inside these agents' turns, at any depth."""
        for start in agents:
            if start in self._nested:
                continue
            # A depth-first search with its own stack, so that a long chain cannot overflow.
            path = {start: self._nested_in(start)}
            self._nested[start] = []
            while path:
                current = next(reversed(path))
                inner, site = next(path[current], (None, None))
                if inner is None:
                    path.popitem()
                    continue
                self._nested[current].append(inner)
                if inner in path:
                    refs = list(path)
                    cycle = " -> ".join(ref.name for ref in [current, *refs[refs.index(inner) :]])
                    self._assembler.report(rules.NESTING_CYCLE, site, cycle=cycle)
                elif inner not in self._nested:
                    path[inner] = self._nested_in(inner)
                    self._nested[inner] = []

    def check_workflow(self, topology: Topology) -> None:
        """Check the nested work. Its turns go into the same result, so its ids must differ too."""
        refs = [node.ref for node in topology.nodes if node.ref]
        self.check(refs)
        if not self.inner_workflows:
            return
        seen = set(refs)
        for ref in refs:  # The loop appends to the list.
            unseen = [inner for inner in self._nested[ref] if inner not in seen]
            seen.update(unseen)
            refs += unseen
        if seen & self.inner_workflows.keys():
            self._assembler.check_ids(
                filter(None, map(self._assembler.classes.declaration, refs)),
                f"{topology.kind.noun} {topology.name!r} and its subworkflows",
            )

    def _nested_in(self, ref: ClassRef) -> Iterator[tuple[ClassRef, Site]]:
        """What can run directly inside the agent's turn, and the decorator that says so."""
        if (agent := self._assembler.classes.declaration(ref)) is None:
            return
        for target, (site, _) in self._assembler.delegates(agent).items():
            yield target, site
        statement, at = agent.subworkflow, agent.agent_site
        if statement and at and (topology := self._workflow_of(statement, at)):
            output_from = self._output_from(statement, topology, at)
            self.inner_workflows[ref] = InnerWorkflow(topology, output_from)
            yield from ((node.ref, at) for node in topology.nodes if node.ref)

    def _workflow_of(self, statement: Subworkflow, site: Site) -> Topology | None:
        assembler = self._assembler
        names = {
            Kind.GROUP_CHAT: statement.group_chat,
            Kind.SEQUENTIAL: statement.pipeline,
            Kind.GRAPH: statement.graph,
        }
        given = [(kind, name) for kind, name in names.items() if name is not None]
        if (count := len(given) + (statement.handoff is not None)) != 1:
            assembler.report(rules.NOT_ONE_WORKFLOW, site, name=site.ref.name, count=count)
            return None
        if statement.handoff is not None:
            initial = self._initial_agent(statement.handoff, site)
            return assembler.handoff(initial) if initial else None
        ((kind, name),) = given
        if members := assembler.members_of(kind, name):
            return assembler.named_workflow(kind, name, members)
        problem, hint = f"no {kind.noun} is named {name!r}", assembler.suggest_workflow(kind, name)
        assembler.report(rules.UNKNOWN_SUBWORKFLOW, site, problem=problem, hint=hint)
        return None

    def _initial_agent(self, target: ClassRef | str, site: Site) -> Declaration | None:
        ref = self._assembler.find_agent(target, site)
        initial = self._assembler.classes.declaration(ref) if ref else None
        if initial and not initial.handoffs:
            self._assembler.report(
                rules.UNKNOWN_SUBWORKFLOW,
                site,
                problem=f"{initial.ref.name} declares no handoff",
                hint="add @handoffs_to, or use that agent in place of the subworkflow",
            )
        return initial

    def _output_from(self, statement: Subworkflow, topology: Topology, site: Site) -> str | None:
        if (wanted := statement.output_from) is None:
            return None
        found = {node.agent_id for node in topology.nodes if wanted in (node.agent_id, node.ref)}
        found = found or {
            node.agent_id
            for node in topology.nodes
            if node.ref and wanted in (node.ref.name, str(node.ref))
        }
        if len(found) == 1:
            return found.pop()
        name = wanted if isinstance(wanted, str) else wanted.name
        known = [node.agent_id for node in topology.nodes]
        self._assembler.report(
            rules.UNKNOWN_OUTPUT,
            site,
            hint=suggest(name, known, self._assembler.classes.searched),
            member=name,
            count="several members" if found else "no member",
            workflow=f"{topology.kind.noun} {topology.name!r}",
        )
        return None
