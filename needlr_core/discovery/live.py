"""Topologies together with their imported classes, as the factory needs them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..decorators.marks import role_arguments_of
from ..topology.assemble import Assembler
from ..topology.declarations import ClassRef
from ..topology.nesting import Nesting
from ..topology.topology import Topology
from .classes import LiveClasses


class LiveTopology(NamedTuple):
    """A topology that breaks no rule. Both mappings are by agent id, and cover the delegates."""

    topology: Topology
    classes: Mapping[str, Any]
    subworkflows: Mapping[str, "LiveSubworkflow"]


class LiveSubworkflow(NamedTuple):
    """What a `@subworkflow` class stands for. `output_from` is an agent id."""

    live: LiveTopology
    output_from: str | None
    max_iterations: int


def live_topology(
    topology: Topology, assembler: Assembler, classes: LiveClasses
) -> LiveTopology | None:
    """Check the nested work too. None if the assembler has found any error."""
    nesting = Nesting(assembler)
    if not assembler.has_errors:
        nesting.check_workflow(topology)
    if assembler.has_errors:
        return None
    members = classes.reflector.classes
    subworkflows: dict[ClassRef, LiveSubworkflow] = {}

    def subworkflow(ref: ClassRef) -> LiveSubworkflow:
        if ref not in subworkflows:
            inner, output_from = nesting.inner_workflows[ref]
            max_iterations = role_arguments_of(members[ref])["max_iterations"]
            subworkflows[ref] = LiveSubworkflow(live(inner), output_from, max_iterations)
        return subworkflows[ref]

    def live(each: Topology) -> LiveTopology:
        refs = _refs_of(each).items()
        return LiveTopology(
            each,
            {agent_id: members[ref] for agent_id, ref in refs},
            {
                agent_id: subworkflow(ref)
                for agent_id, ref in refs
                if ref in nesting.inner_workflows
            },
        )

    return live(topology)


def _refs_of(topology: Topology) -> dict[str, ClassRef]:
    return {node.agent_id: node.ref for node in (*topology.nodes, *topology.delegates) if node.ref}


def members_of(live: LiveTopology) -> list[Any]:
    """Its classes and functions, and those of its subworkflows at any depth."""
    found = {id(live): live}
    pending = [live]
    while pending:
        inner = {id(nested.live): nested.live for nested in pending.pop().subworkflows.values()}
        pending += [inner[key] for key in inner.keys() - found.keys()]
        found |= inner
    return [member for topology in found.values() for member in topology.classes.values()]
