"""A node that is called sure has finished, in every run of a small model of the scheduler."""

import random

from hypothesis import given
from hypothesis import strategies as st

from needlr_core.topology.graph.ancestry import Ancestry
from needlr_core.topology.graph.shape import GraphShape
from needlr_core.topology.graph.sure import SureNodes
from needlr_core.topology.graph_terms import EdgeKind, Join
from needlr_core.topology.kinds import Kind
from needlr_core.topology.topology import Edge, Node, Topology

MAX_ROUNDS = 2


def random_graph(rng):
    nodes, edges, mapped = [], [], set()
    for number in range(rng.randint(3, 8)):
        node_id = f"n{number}"
        count = min(number, rng.choice([0, 1, 1, 1, 2, 2, 3]))
        for source in rng.sample([node.id for node in nodes], count):
            kinds = [EdgeKind.ALWAYS] * 3
            if source not in mapped:
                kinds += [EdgeKind.WHEN, EdgeKind.EACH] if count == 1 else [EdgeKind.WHEN]
            edges.append(Edge(source, node_id, kind=rng.choice(kinds)))
            if edges[-1].kind is EdgeKind.EACH:
                mapped.add(node_id)
        join = rng.choice([Join.SETTLED, *Join])
        nodes.append(Node(node_id, node_id, None, join, is_optional=rng.random() < 0.15))
    ancestry = Ancestry(Topology(Kind.GRAPH, "g", tuple(nodes), tuple(edges)))
    edges += [
        Edge(tail.id, head.id, kind=EdgeKind.LOOP)
        for tail in nodes
        for head in nodes
        if tail.id not in mapped
        and ancestry.is_on_every_path(head.id, tail.id)
        and rng.random() < 0.15
    ]
    return Topology(Kind.GRAPH, "g", tuple(nodes), tuple(edges))


class RandomRun:
    """Chooses the timing, the conditions and the failures of optional nodes at random."""

    def __init__(self, topology, shape, rng):
        self.shape, self.rng = shape, rng
        self.nodes = {node.id: node for node in topology.nodes}
        self.finished = set()
        # For each settled edge, whether it was taken.
        self.taken = {}
        # Each visit's node, with the nodes that had finished when it started.
        self.starts = []
        self.sent_back = set()
        self.last_round = {}
        self.run_parts(None)

    def run_parts(self, scope):
        waiting = list(self.shape.parts_in_order(scope))
        over = set()
        while waiting:
            part = self.rng.choice(
                [each for each in waiting if each == scope or self.is_ready(each)]
            )
            waiting.remove(part)
            is_loop = part != scope and part in self.shape.loops
            inside, exits = self.nodes_and_exits(part, scope)
            if part != scope and not self.may_start(part):
                self.taken |= dict.fromkeys(exits, False)
            elif is_loop:
                self.run_loop(part)
            else:
                self.visit(part)
            over |= inside
            self.cancel_unneeded(scope, waiting, over)

    def cancel_unneeded(self, scope, waiting, over):
        for part in reversed(list(waiting)):
            inside, exits = self.nodes_and_exits(part, scope)
            if exits and all(edge.target in over for edge in exits):
                waiting.remove(part)
                over |= inside
                self.taken |= dict.fromkeys(exits, False)

    def nodes_and_exits(self, part, scope):
        inside = {part} if part == scope else self.shape.loops.get(part, {part})
        edges = [edge for node_id in sorted(inside) for edge in self.shape.outgoing[node_id]]
        return inside, [edge for edge in edges if edge.target not in inside]

    def run_loop(self, head):
        for number in range(1, MAX_ROUNDS + 1):
            loop = self.shape.loops[head]
            self.finished -= loop
            self.taken = {
                edge: is_taken for edge, is_taken in self.taken.items() if edge.source not in loop
            }
            self.sent_back -= loop
            self.last_round[head] = number == MAX_ROUNDS
            self.run_parts(head)
            if head not in self.sent_back:
                break
        for node_id in loop:  # What a cancelled or skipped inner loop left unsettled.
            for edge in self.shape.outgoing[node_id]:
                self.taken.setdefault(edge, False)

    def is_ready(self, node_id):
        states = [self.taken.get(edge) for edge in self.shape.incoming[node_id]]
        return None not in states or (self.nodes[node_id].join is Join.RACE and True in states)

    def may_start(self, node_id):
        states = [self.taken.get(edge) for edge in self.shape.incoming[node_id]]
        return not states or (all if self.nodes[node_id].join is Join.ALL else any)(states)

    def visit(self, node_id):
        self.starts.append((node_id, set(self.finished)))
        goes_on = not (self.nodes[node_id].is_optional and self.rng.random() < 0.5)
        if goes_on:
            self.finished.add(node_id)
            for head, tails in self.shape.tails.items():
                if (
                    goes_on
                    and node_id in tails
                    and not self.last_round[head]
                    and self.rng.random() < 0.5
                ):
                    self.sent_back.add(head)
                    goes_on = False
        for edge in self.shape.outgoing[node_id]:
            self.taken[edge] = goes_on and (
                edge.kind is not EdgeKind.WHEN or self.rng.random() < 0.5
            )


@given(st.integers(0, 2**32))
def test_a_sure_node_has_finished_in_every_run(seed):
    # Hypothesis's own choices favour small graphs, in which few of the cases meet.
    rng = random.Random(seed)
    for _ in range(15):
        topology = random_graph(rng)
        shape = GraphShape(topology)
        sure = SureNodes(topology, shape, Ancestry(topology))
        for _ in range(8):
            for node_id, finished in RandomRun(topology, shape, rng).starts:
                promised = {each.id for each in topology.nodes if sure.is_sure(each.id, node_id)}
                assert promised <= finished, (node_id, topology)
