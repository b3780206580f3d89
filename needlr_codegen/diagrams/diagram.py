"""What `show` knows about one workflow."""

from collections.abc import Iterator
from typing import NamedTuple

from needlr_core.topology.naming import helper_name
from needlr_core.topology.nesting import InnerWorkflow
from needlr_core.topology.topology import Edge, Node, Topology


class NodeDetails(NamedTuple):
    """What a diagram says about a node, besides what is in the topology."""

    # The labels of its stop conditions.
    conditions: list[str]
    is_function: bool = False
    # In a graph, as it is written. None if it is not known.
    output_type: str | None = None
    is_person: bool = False
    is_user: bool = False
    is_subworkflow: bool = False
    # What a subworkflow stands for. None if that starts outside the project.
    inner: InnerWorkflow | None = None
    # A person's question, if it is a literal.
    asks: str | None = None

    @property
    def role(self) -> str | None:
        """What takes the node's turns, if that is a person or a workflow."""
        if self.is_person:
            person = "the user" if self.is_user else "a person"
            return f"{person}, who is asked: {self.asks}" if self.asks else person
        if self.inner is None:
            return "a subworkflow" if self.is_subworkflow else None
        topology, output_from = self.inner
        output = f", with the output of {output_from}" if output_from else ""
        return f"the {topology.kind.noun} {topology.name}{output}"


class Diagram(NamedTuple):
    """A topology, and the details of its nodes and delegates by their ids."""

    topology: Topology
    details: dict[str, NodeDetails]

    @property
    def title(self) -> str:
        return f"{self.topology.name} ({self.topology.kind.noun})"

    @property
    def helper(self) -> str | None:
        return helper_name(self.topology.kind, self.topology.name)

    @property
    def everyone(self) -> tuple[Node, ...]:
        return self.topology.nodes + self.topology.delegates

    def arrows(self) -> Iterator[Edge]:
        """Each edge, with the ids of its two agents in place of those of their nodes."""
        agent_ids = {node.id: node.agent_id for node in self.topology.nodes}
        for edge in self.topology.edges:
            yield edge._replace(source=agent_ids[edge.source], target=agent_ids[edge.target])
