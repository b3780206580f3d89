"""A project can ignore a rule, so even a broken graph must be safe to index and to draw."""

from hypothesis import given
from hypothesis import strategies as st

from needlr_core import edge_from, graph_node, loops_to, output_of
from needlr_core.discovery.classes import LiveClasses
from needlr_core.topology.assemble import Assembler, members_by_workflow
from needlr_core.topology.graph.shape import GraphShape
from needlr_core.topology.kinds import Kind

EDGES = [
    lambda source: source,
    lambda source: edge_from(source).when(bool),
    lambda source: edge_from(source).otherwise(),
    lambda source: edge_from(source).each(list),
]


def function_named(name):
    def function(value=None) -> str: ...

    function.__name__ = name
    return function


@st.composite
def any_graphs(draw):
    members = [function_named(f"n{number}") for number in range(draw(st.integers(1, 6)))]
    anything = st.sampled_from([*members, dict])
    for position, member in enumerate(members):
        # Mostly earlier members, or nearly every graph would stop at its cycle.
        sources = st.sampled_from([*members[:position] * 20, *members, dict])
        chosen = draw(st.lists(sources, max_size=min(position + 1, 3)))
        after = [draw(st.sampled_from(EDGES))(source) for source in chosen]
        member.__defaults__ = (output_of(draw(anything)),)
        graph_node("g", after=after, join=draw(st.sampled_from(["settled", "all", "race"])))(member)
        for head in draw(st.lists(anything, max_size=2)):
            loops_to("g", head, when=bool, max_rounds=2)(member)
    return members


def nodes_in_order(shape, scope=None):
    for part in shape.parts_in_order(scope):
        yield from nodes_in_order(shape, part) if part != scope and part in shape.loops else [part]


@given(any_graphs())
def test_any_graph_gives_a_topology_whose_nodes_have_an_order(members):
    classes = LiveClasses((), members)
    declared = members_by_workflow(classes.everything())[Kind.GRAPH, "g"]
    topology = Assembler(classes).named_workflow(Kind.GRAPH, "g", declared)
    assert sorted(nodes_in_order(GraphShape(topology))) == sorted(n.id for n in topology.nodes)
