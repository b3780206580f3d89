"""The ready-made plan, execute, observe and recover loop."""

from .graph import FlowGraph, Node
from .records import NodeOutcome, S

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
    """A graph that starts at `plan`. Its nodes have the names of these arguments."""
    nodes = {"plan": plan, "execute": execute, "observe": observe, "recover": recover, "done": done}
    graph = FlowGraph[S]("plan")
    for node_id, node in nodes.items():
        graph.add_node(node_id, node)
    for source, targets in _TARGETS.items():
        for outcome, target in zip(NodeOutcome, targets, strict=True):
            if target is not None:
                graph.add_transition(source, target, outcome)
    return graph
