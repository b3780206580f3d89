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
