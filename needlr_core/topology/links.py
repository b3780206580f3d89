"""Names the links that coverage counts, in the same way for the scanner and for a run."""

from enum import StrEnum
from typing import NamedTuple, assert_never

from .declarations import ClassRef
from .kinds import Kind
from .topology import Topology


class LinkKind(StrEnum):
    HANDOFF = "handoff"
    DELEGATION = "delegation"
    # In a graph, a pipeline or a group chat.
    EDGE = "edge"
    LOOP = "loop"
    CONDITION = "stop condition"


class Link(NamedTuple):
    """One declared way for a run to go on, or to stop."""

    kind: LinkKind
    # An agent that has no class has no ref, and a stop condition has no target.
    source: ClassRef | None
    target: ClassRef | None = None
    # Empty for what belongs to a class, whichever workflow it is in.
    workflow: str = ""
    # Tells apart the stop conditions of a class, and the stages of a pipeline.
    position: int = 0


taken: set[Link] | None = None
"""What the runs of this process have taken. It is None unless coverage is being measured."""


def take(topology: Topology, kind: LinkKind, source_id: str, target_id: str) -> None:
    """Note that a run went from one node to another, if coverage is being measured."""
    if taken is not None:
        taken.add(link_in(topology, kind, source_id, target_id))


def workflow_name(kind: Kind, name: str) -> str:
    return f"{kind.noun} {name!r}"


def link_in(topology: Topology, kind: LinkKind, source_id: str, target_id: str) -> Link:
    """The link between two nodes. The ids of a delegation are agent ids."""
    refs = {node.id: node.ref for node in (*topology.nodes, *topology.delegates)}
    link = Link(kind, refs[source_id], refs[target_id])
    if kind is LinkKind.DELEGATION:
        return link
    workflow = workflow_name(topology.kind, topology.name)
    match topology.kind:
        case Kind.HANDOFF | Kind.DELEGATION:
            return link._replace(kind=LinkKind.HANDOFF)
        case Kind.GROUP_CHAT | Kind.GRAPH:
            return link._replace(workflow=workflow)
        case Kind.SEQUENTIAL:
            return link._replace(workflow=workflow, position=list(refs).index(target_id))
        case _:
            assert_never(topology.kind)
