"""What `show` knows about one workflow."""

from collections.abc import Iterator
from typing import NamedTuple

from needlr_core.topology.naming import helper_name
from needlr_core.topology.topology import Topology


class NodeDetails(NamedTuple):
    """What a diagram says about a node, besides what is in the topology."""

    # The labels of its stop conditions.
    conditions: list[str]
    is_function: bool = False
    # In a graph, as it is written. None if it is not known.
    output_type: str | None = None


class Diagram(NamedTuple):
    """A topology, and the details of its nodes by their ids."""

    topology: Topology
    details: dict[str, NodeDetails]

    @property
    def title(self) -> str:
        return f"{self.topology.name} ({self.topology.kind.noun})"

    @property
    def helper(self) -> str | None:
        return helper_name(self.topology.kind, self.topology.name)

    def arrows(self) -> Iterator[tuple[str, str, str | None]]:
        """Each edge as the ids of its two agents, and its reason."""
        agent_ids = {node.id: node.agent_id for node in self.topology.nodes}
        for edge in self.topology.edges:
            yield agent_ids[edge.source], agent_ids[edge.target], edge.reason
