"""What the graph decorators accept, and which graphs the rules let through."""

import functools
import importlib

import pytest

from needlr_core import TopologyError, agent, edge_from, graph_node, loops_to, output_of, outputs_of
from needlr_core.decorators.marks import graph_node_of, loops_of
from needlr_core.discovery.catalog import Catalog
from needlr_core.topology.graph.shape import GraphShape
from needlr_core.topology.graph_terms import EdgeKind, Join
from needlr_core.topology.kinds import Kind


def node(name, *after, reads=None, loops=(), **options):
    """A function node of graph "g". `reads` is the default of its one parameter."""

    def function(value=reads) -> str: ...

    function.__name__ = name
    for head in loops:
        loops_to("g", head, when=bool, max_rounds=2)(function)
    return graph_node("g", after=after, **options)(function)


def when(source):
    return edge_from(source).when(bool)


def graph(*members, packages=()):
    return Catalog(packages, members, ()).named_workflow(Kind.GRAPH, "g")


def codes(*members):
    try:
        graph(*members)
    except TopologyError as error:
        return list(error.codes)
    return []


def test_the_decorators_return_what_they_were_given():
    def step() -> str: ...

    class Step: ...

    for member in (step, Step):
        assert graph_node("g")(member) is member
        assert loops_to("g", when=bool, max_rounds=2)(member) is member
        assert graph_node_of(member, "g")["after"] == ()
        assert [loop["head"] for loop in loops_of(member, "g")] == [member]
        assert (graph_node_of(member, "other"), loops_of(member, "other")) == ({}, [])


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"after": "Writer"}, TypeError, "after takes a node's class or function, not 'Writer'"),
        ({"after": [[dict]]}, TypeError, "after takes a node's class or function"),
        ({"after": {dict}}, TypeError, "after takes a node's class or function"),
        ({"after": edge_from(dict)}, TypeError, r"edge_from\(dict\) needs .when"),
        ({"sees": ["Writer"]}, TypeError, "sees takes a node's class or function"),
        ({"join": "any"}, ValueError, "join is one of 'settled', 'all', 'race', not 'any'"),
        ({"route": None}, TypeError, "route must be a string"),
        ({"optional": 1}, TypeError, "optional must be True or False"),
        ({"timeout": "5"}, TypeError, "timeout must be a number"),
        ({"timeout": 0}, ValueError, "timeout must be above zero"),
        ({"timeout": float("nan")}, ValueError, "timeout must be above zero"),
    ],
)
def test_graph_node_names_a_bad_argument(arguments, error, text):
    with pytest.raises(error, match=text):
        graph_node("g", **arguments)


async def slow_test(output): ...


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"head": "Writer"}, TypeError, "head takes a node's class or function"),
        ({"when": True}, TypeError, "when takes a function"),
        ({"when": slow_test}, TypeError, "not async"),
        ({"max_rounds": 2.5}, TypeError, "max_rounds must be an integer"),
        ({"max_rounds": 0}, ValueError, "max_rounds must be at least 1"),
    ],
)
def test_loops_to_names_a_bad_argument(arguments, error, text):
    with pytest.raises(error, match=text):
        loops_to("g", **{"when": bool, "max_rounds": 2, **arguments})


def test_only_a_class_or_a_function_is_a_node():
    with pytest.raises(TypeError, match="decorates a class or a function"):
        graph_node("g")(functools.partial(len))


def test_the_topology_keeps_the_order_of_after():
    b, a = node("b"), node("a", optional=True)
    c = node("c", b, when(a), join="race", answer=True, loops=[None])
    live = graph(a, b, c)
    assert live.classes == {"a": a, "b": b, "c": c}
    assert [(e.source, e.target, e.kind) for e in live.topology.edges] == [
        ("b", "c", EdgeKind.ALWAYS),
        ("a", "c", EdgeKind.WHEN),
        ("c", "c", EdgeKind.LOOP),
    ]
    assert [(n.join, n.is_optional, n.is_answer) for n in live.topology.nodes] == [
        (Join.SETTLED, True, False),
        (Join.SETTLED, False, False),
        (Join.RACE, False, True),
    ]


def test_an_edge_brings_its_source_into_the_graph():
    assert list(graph(node("c", node("b", node("a")))).classes) == ["a", "b", "c"]


def test_each_bad_edge_of_a_node_is_reported():
    with pytest.raises(TopologyError, match=r"(?s)dict is not a node.*list is not a node"):
        graph(node("a", dict, list))


def test_nodes_that_break_a_general_rule():
    assert codes(graph_node("g")(type("Plain", (), {}))) == ["NDL107"]
    assert codes(node("a"), agent(name="a")(graph_node("g")(type("A", (), {})))) == ["NDL111"]


def test_a_loop_with_no_node_fails_the_graph_that_it_names():
    stray = agent(loops_to("g", when=bool, max_rounds=2)(type("Stray", (), {})))
    assert codes(node("a"), stray) == ["NDL130"]


def test_what_must_be_upstream():
    a = node("a")
    sibling = node("sibling", a)
    seer = agent(graph_node("g", after=a, sees=sibling)(type("Seer", (), {})))
    assert codes(sibling, seer) == ["NDL123"]
    assert codes(sibling, node("c", a, reads=outputs_of(sibling))) == ["NDL123"]
    assert codes(sibling, node("c", a, loops=[sibling])) == ["NDL123"]
    assert codes(node("c", a, reads=output_of(dict))) == ["NDL123"]
    assert codes(node("c", a, loops=[dict])) == ["NDL119"]


def test_a_mapped_node_cannot_loop_or_be_mapped_over():
    each = edge_from(node("a")).each(list)
    assert codes(node("b", each, loops=[None])) == ["NDL127"]
    assert codes(node("c", edge_from(node("b", each)).each(list))) == ["NDL127"]


def test_a_first_parameter_needs_a_source_that_gives_something():
    @graph_node("g")
    def log() -> None: ...

    def reader(text: str) -> str: ...

    def gatherer(texts: list[str | None]) -> str: ...

    assert codes(graph_node("g", after=log)(reader)) == ["NDL135"]
    assert codes(graph_node("g", after=[log, node("a")])(gatherer)) == []


@pytest.mark.parametrize(
    ("arm", "join", "is_sure"),
    [
        (lambda a: node("x", a), "settled", True),
        (lambda a: node("x", a), "race", False),
        (lambda a: node("x", a, optional=True), "settled", False),
        (lambda a: node("x", when(a)), "settled", False),
        (lambda a: node("x", when(a), optional=True), "all", True),
        (lambda a: node("x", a, when(node("b")), join="all"), "settled", False),
        (lambda a: node("x", a, when(node("b")), join="race"), "settled", True),
        (lambda a: node("x", node("map", edge_from(a).each(list))), "settled", True),
        (lambda a: node("x", node("tail", a, loops=[a])), "settled", True),
    ],
)
def test_whether_one_arm_of_a_diamond_is_sure(arm, join, is_sure):
    a = node("a")
    x = arm(a)
    end = node("end", x, node("y", a), join=join, reads=output_of(x))
    assert codes(end) == ([] if is_sure else ["NDL124"])


def test_a_node_after_a_tail_is_not_sure_inside_that_loop():
    a = node("a")
    x = node("x", node("tail", a, loops=[a]))
    assert codes(node("end", x, a, reads=output_of(x), loops=[a])) == ["NDL124"]


def test_a_wide_and_long_graph_needs_no_recursion():
    first = node("first")
    arms = [node(f"arm{number}", first) for number in range(1000)]
    last = node("join", *arms)
    for number in range(1500):
        last = node(f"step{number}", last, reads=output_of(arms[0]))
    topology = graph(node("tail", last, loops=[first])).topology
    assert len(GraphShape(topology).loops["first"]) == len(topology.nodes) == 2503


WRITER = """
@agent
@graph_node("g")
class Writer: ...
"""
CRITIC = """
@agent
@graph_node("g", after=Writer)
@loops_to("g", Writer, when=bool, max_rounds=2)
class Critic: ...
"""


def after_writer(name, returns):
    return f'@graph_node("g", after=Writer)\ndef {name}() -> {returns}: ...\n'


def ends(*edges, route="all"):
    """A router after Writer, and a function for each of these values of `after`."""
    router = f'@graph_node("g", after=Writer, route="{route}")\ndef pick() -> str: ...\n'
    return router + "".join(
        f'@graph_node("g", after={after})\ndef n{number}() -> str: ...\n'
        for number, after in enumerate(edges)
    )


WHEN, OTHERWISE = "edge_from(pick).when(bool)", "edge_from(pick).otherwise()"


@pytest.mark.parametrize(
    ("source", "warnings"),
    [
        (after_writer("a", "str") + after_writer("b", "int"), ["NDL304"]),
        (after_writer("a", "str") + after_writer("b", "None"), []),
        (CRITIC + after_writer("a", "str"), []),
        (CRITIC + CRITIC.replace("Critic", "Lawyer"), ["NDL304"]),
        (ends(WHEN, OTHERWISE), []),
        (ends(WHEN, WHEN, OTHERWISE, route="one"), []),
        (ends(WHEN, WHEN, OTHERWISE, "[n0, n1]"), []),
        (ends(WHEN, WHEN), ["NDL304"]),
        (ends(WHEN, OTHERWISE, OTHERWISE), ["NDL304"]),
        (ends(WHEN, OTHERWISE, "[n0, Writer]"), ["NDL304"]),
    ],
)
def test_which_end_nodes_need_an_answer(project, source, warnings):
    project.declare(WRITER + source).generate()
    assert [each["code"] for each in project.problems()] == warnings


@pytest.mark.parametrize(("other", "problems"), [("Writer", []), ("Critic", ["NDL128"])])
def test_a_loop_may_have_otherwise_alone_but_not_beside_a_plain_edge(project, other, problems):
    exits = (
        '@graph_node("g", after=edge_from(Critic).otherwise())\ndef send() -> str: ...\n'
        f'@graph_node("g", after={other})\ndef log() -> None: ...\n'
    )
    project.declare(WRITER + CRITIC + exits)
    assert [each["code"] for each in project.problems() if each["code"] == "NDL128"] == problems


@pytest.mark.parametrize("is_generated", [False, True])
def test_module_level_functions_are_discovered_once(project, is_generated):
    project.declare(
        WRITER
        + "import functools\n@functools.cache\n"
        + after_writer("publish", "str")
        + "logged = functools.wraps(publish)(lambda: publish())\n"
    )
    if is_generated:
        project.generate()
        assert "NEEDLR_FORMAT = 2" in project.read()
    module = importlib.import_module("shop.agents")
    assert graph(packages=["shop"]).classes == {"Writer": module.Writer, "publish": module.publish}
