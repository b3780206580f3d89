"""Nodes, and the transitions between them."""

from collections.abc import Awaitable, Callable
from typing import Generic, NamedTuple, Self, TypeAlias

from .. import escaping
from ..errors import NeedlrError
from .records import NodeOutcome, NodeResult, S

Node: TypeAlias = Callable[[S], NodeOutcome | NodeResult | Awaitable[NodeOutcome | NodeResult]]
Guard: TypeAlias = Callable[[S, NodeOutcome], bool | Awaitable[bool]]


class FlowGraphError(NeedlrError, ValueError):
    """The graph repeats a node, or lacks one that a transition or a snapshot names."""


class _Transition(NamedTuple, Generic[S]):
    source: str
    target: str
    when: NodeOutcome | Guard[S]


# A node, and its transitions in order: when each is taken, and where it leads.
Station: TypeAlias = tuple[Node[S], list[tuple[NodeOutcome | Guard[S], str]]]


class FlowGraph(Generic[S]):
    """A flow over a state of type `S`. Nodes and transitions may be added in any order."""

    def __init__(self, start_node_id: str) -> None:
        self.start_node_id = start_node_id
        self._nodes: dict[str, Node[S]] = {}
        self._transitions: list[_Transition[S]] = []

    def add_node(self, node_id: str, node: Node[S]) -> Self:
        """Add a function, sync or async, that takes the state and returns an outcome."""
        if not isinstance(node_id, str) or not node_id.strip():
            raise FlowGraphError(f"A node's id must be a string that is not blank, not {node_id!r}")
        if node_id in self._nodes:
            raise FlowGraphError(f"The graph already has a node {node_id!r}.")
        if not callable(node):
            raise FlowGraphError(f"The node {node_id!r} must be a function, not {node!r}")
        self._nodes[node_id] = node
        return self

    def add_transition(
        self, source: str, target: str, when: NodeOutcome | Guard[S] = NodeOutcome.SUCCESS
    ) -> Self:
        """Go on to `target` on that outcome, or if the guard says so. The first match wins."""
        if not isinstance(when, NodeOutcome) and not callable(when):
            raise FlowGraphError(
                f"The transition from {source!r} to {target!r} needs a NodeOutcome "
                f"or a guard (state, outcome), not {when!r}"
            )
        self._transitions.append(_Transition(source, target, when))
        return self

    def to_mermaid(self) -> str:
        """A flowchart. The start node is rounded, and guards are dotted."""
        names = {node_id: f"n{number}" for number, node_id in enumerate(self._stations())}
        lines = ["flowchart LR"]
        for node_id, name in names.items():
            box = f'["{escaping.mermaid(node_id)}"]'
            lines.append(f"  {name}({box})" if node_id == self.start_node_id else f"  {name}{box}")
        labels: dict[tuple[str, str, str], list[str]] = {}
        for source, target, when in self._transitions:
            arrow = "-->" if isinstance(when, NodeOutcome) else "-.->"
            labels.setdefault((names[source], arrow, names[target]), []).append(_label(when))
        for (source, arrow, target), words in labels.items():
            lines.append(f'  {source} {arrow}|"{escaping.mermaid(", ".join(words))}"| {target}')
        return "\n".join(lines)

    def _stations(self) -> dict[str, Station[S]]:
        """A checked copy of the graph, arranged for running."""
        self._require(self.start_node_id, "The flow starts at")
        stations: dict[str, Station[S]] = {key: (node, []) for key, node in self._nodes.items()}
        for source, target, when in self._transitions:
            self._require(source, f"A transition to {target!r} leaves")
            self._require(target, f"A transition from {source!r} leads to")
            stations[source][1].append((when, target))
        return stations

    def _require(self, node_id: str, subject: str) -> None:
        if node_id not in self._nodes:
            raise FlowGraphError(
                f"{subject} the unknown node {node_id!r}; the nodes are {list(self._nodes)}."
            )


def _label(when: NodeOutcome | Guard[S]) -> str:
    if isinstance(when, NodeOutcome):
        return when.value
    name: str = getattr(when, "__name__", "")
    return name if name.isidentifier() else "guard"
