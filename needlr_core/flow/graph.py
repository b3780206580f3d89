"""Nodes, the transitions between them, and the ready-made graph of a plan/execute loop."""

from collections.abc import Awaitable, Callable
from typing import Generic, NamedTuple, Self, TypeAlias

from .. import escaping
from ..errors import NeedlrError
from .records import NodeOutcome, NodeResult, S

Node: TypeAlias = Callable[[S], NodeOutcome | NodeResult | Awaitable[NodeOutcome | NodeResult]]
"""One step of a flow: a function, sync or async, that takes the state and returns an outcome."""

Guard: TypeAlias = Callable[[S, NodeOutcome], bool | Awaitable[bool]]
"""A function, sync or async, of the state and the outcome. True means: take this transition."""


class FlowGraphError(NeedlrError, ValueError):
    """The graph is wrong: a node is invalid, is added twice, or is named but never added."""


class _Transition(NamedTuple, Generic[S]):
    source: str
    target: str
    when: NodeOutcome | Guard[S]


# A node with its outgoing transitions, in order, as pairs of a condition and a target node id.
CompiledNode: TypeAlias = tuple[Node[S], list[tuple[NodeOutcome | Guard[S], str]]]


class FlowGraph(Generic[S]):
    """The nodes and transitions of a flow over a state of type `S`. Add them in any order.

    Args:
        start_node_id: The id of the node that runs first.

    Example:
        ```python
        graph = (
            FlowGraph[Draft]("revise")
            .add_node("revise", revise)
            .add_node("publish", publish)
            .add_transition("revise", "revise", NodeOutcome.CONTINUE)
            .add_transition("revise", "publish")
        )
        ```
    """

    def __init__(self, start_node_id: str) -> None:
        self.start_node_id = start_node_id
        """The id of the node that runs first."""
        self._nodes: dict[str, Node[S]] = {}
        self._transitions: list[_Transition[S]] = []

    def add_node(self, node_id: str, node: Node[S]) -> Self:
        """Add a node, and return the graph.

        Args:
            node_id: A name that no other node of this graph has.
            node: A function, sync or async, that takes the state and returns a `NodeOutcome` or
                a `NodeResult`.

        Raises:
            FlowGraphError: The id is blank or already used, or `node` is not a function.
        """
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
        """Add a transition, and return the graph. Of those that match, the first added is taken.

        Args:
            source: The id of the node that has just run.
            target: The id of the node to run next.
            when: The outcome that `source` must return, or a guard `(state, outcome) -> bool`.

        Raises:
            FlowGraphError: `when` is neither an outcome nor a function.
        """
        if not isinstance(when, NodeOutcome) and not callable(when):
            raise FlowGraphError(
                f"The transition from {source!r} to {target!r} needs a NodeOutcome "
                f"or a guard (state, outcome), not {when!r}"
            )
        self._transitions.append(_Transition(source, target, when))
        return self

    def to_mermaid(self) -> str:
        """Draw the graph as a Mermaid flowchart. The start node is rounded, and guards are dotted.

        Raises:
            FlowGraphError: The start or a transition names an unknown node.
        """
        names = {node_id: f"n{number}" for number, node_id in enumerate(self._compile())}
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

    def _compile(self) -> dict[str, CompiledNode[S]]:
        """Check that every named node exists, and group the transitions by their source."""
        self._require(self.start_node_id, "The flow starts at")
        compiled: dict[str, CompiledNode[S]] = {
            key: (node, []) for key, node in self._nodes.items()
        }
        for source, target, when in self._transitions:
            self._require(source, f"A transition to {target!r} leaves")
            self._require(target, f"A transition from {source!r} leads to")
            compiled[source][1].append((when, target))
        return compiled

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


# Where each node leads on SUCCESS, CONTINUE, RETRY, FAILED and HALT. None ends the flow.
_TARGETS = {
    "plan": ("execute", "execute", "recover", "recover", "done"),
    "execute": ("observe", "observe", "recover", "recover", "done"),
    "observe": ("execute", "plan", "recover", "recover", "done"),
    "recover": ("plan", "plan", None, None, "done"),
}


def embodied_agent_flow(
    *, plan: Node[S], execute: Node[S], observe: Node[S], recover: Node[S], done: Node[S]
) -> FlowGraph[S]:
    """Build the graph of a loop that plans, executes, observes and recovers.

    The nodes have the names of these arguments. `HALT` from any of the first four leads to `done`.
    `RETRY` or `FAILED` from any of the first three leads to `recover`.

    Args:
        plan: The start. `SUCCESS` and `CONTINUE` lead to `execute`.
        execute: Takes one action. `SUCCESS` and `CONTINUE` lead to `observe`.
        observe: Checks the effect. `SUCCESS` leads to `execute`, and `CONTINUE` to `plan`.
        recover: `SUCCESS` and `CONTINUE` lead to `plan`. `RETRY` and `FAILED` end the flow.
        done: The last node. Its outcome decides the flow's status.

    Raises:
        FlowGraphError: An argument is not a function.
    """
    nodes = {"plan": plan, "execute": execute, "observe": observe, "recover": recover, "done": done}
    graph = FlowGraph[S]("plan")
    for node_id, node in nodes.items():
        graph.add_node(node_id, node)
    for source, targets in _TARGETS.items():
        for outcome, target in zip(NodeOutcome, targets, strict=True):
            if target is not None:
                graph.add_transition(source, target, outcome)
    return graph
