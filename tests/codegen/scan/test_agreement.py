"""Over random projects, import styles and mistakes, both readers give the same topology."""

import json
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import event, given
from hypothesis import strategies as st

from needlr_core import TopologyError, WorkflowFactory
from needlr_core.discovery.catalog import Catalog
from needlr_core.testing import ScriptedChatClient
from needlr_core.topology.kinds import Kind
from tests.support.projects import Project

DECORATORS = [
    "agent",
    "handoffs_to",
    "group_chat_member",
    "sequence_member",
    "delegates_to",
    "human",
    "subworkflow",
    "group_chat_moderator",
]
MODULES = ["shop.first", "shop.inner.second", "shop.third", "audit.fourth"]
CLASSES = ["Alpha", "beta", "Gamma", "Delta", "AlphaAgent", "Omega"]
NAMES = ["review", "news", "News", "daily-news", "daily_news", " ", "!!!"]
INNER = ["handoff", "group_chat", "pipeline", "graph", "output_from"]
RARELY = st.sampled_from([False, False, False, True])
OUTER = """\
from needlr_core import *
@subworkflow(group_chat="review", output_from={output!r})
@sequence_member("outer", 2)
@group_chat_member("outer", 2)
class Review: ...
@agent
@delegates_to(Review)
@handoffs_to(Review)
@sequence_member("outer", 1)
@group_chat_member("outer", 1)
class Boss: ...
"""
LISTED = ", ".join(DECORATORS)

# How to import the decorators, and how to spell one afterwards.
STYLES = [
    (f"from needlr_core import {LISTED}", "{}"),
    ("from needlr_core import *", "{}"),
    ("import needlr_core", "needlr_core.{}"),
    ("import needlr_core as n", "n.{}"),
    ("from shop.kit import *", "my_{}"),
    ("from shop import kit", "kit.my_{}"),
    ("import shop.relay", "shop.relay.far_{}"),
    ("from shop.relay import *\n" + "\n".join(f"_{d} = far_{d}" for d in DECORATORS), "_{}"),
]
SHARED = {
    "shop/__init__.py": "",
    "shop/kit.py": "\n".join(f"from needlr_core import {d} as my_{d}" for d in DECORATORS),
    "shop/relay.py": "from . import kit\n" + "\n".join(f"far_{d} = kit.my_{d}" for d in DECORATORS),
    "shop/names.py": "from enum import StrEnum\n"
    + "".join(f"N{number} = {name!r}\n" for number, name in enumerate(NAMES))
    + "class Name(StrEnum):\n"
    + "".join(f"    M{number} = N{number}\n" for number in range(len(NAMES))),
}


@st.composite
def projects(draw):
    careless = draw(st.booleans())
    places = st.tuples(st.sampled_from(MODULES), st.sampled_from(CLASSES))
    unique_by = (
        (lambda place: place) if careless else (lambda place: place[1].removesuffix("Agent"))
    )
    classes = draw(st.lists(places, min_size=2, max_size=6, unique_by=unique_by))
    classes.sort(key=lambda place: MODULES.index(place[0]))
    styles = {module: draw(st.sampled_from(STYLES)) for module in MODULES}
    sources = {module: f"{styles[module][0]}\nfrom shop import names\n" for module in MODULES}
    for position, (module, name) in enumerate(classes):
        calls = draw(decorators(classes, position, careless))
        lines = [f"@{styles[module][1].format(decorator)}{rest}" for decorator, rest in calls]
        earlier = {other for other, _ in classes[:position]} - {module}
        sources[module] += "".join(f"import {other}\n" for other in sorted(earlier))
        sources[module] += "\n".join([*lines, f"class {name}: ...\n"])
    if draw(st.booleans()):
        module, name = classes[0]
        output = draw(st.sampled_from([None, f"{module}.{name}"]))
        sources["shop.outer"] = OUTER.format(output=output)
    return SHARED | {f"{module.replace('.', '/')}.py": text for module, text in sources.items()}


@st.composite
def decorators(draw, classes, position, careless):
    def name(index):
        return draw(
            st.sampled_from([repr(NAMES[index]), f"names.N{index}", f"names.Name.M{index}"])
        )

    def target(index):
        module, cls = classes[index]
        spellings = [repr(cls), repr(f"{module}.{cls}")] + ["'Nobody'"] * careless
        if index < position:
            spellings.append(cls if module == classes[position][0] else f"{module}.{cls}")
        return draw(st.sampled_from(spellings))

    indexes = [index for index in range(len(classes)) if careless or index != position]
    targets = draw(st.lists(st.sampled_from(indexes), max_size=2, unique=not careless))
    calls = [
        ("handoffs_to", f"({target(index)}, with_note={draw(st.booleans())})") for index in targets
    ]
    # A careful project delegates only to earlier classes, so it has no cycle.
    helpers = [index for index in indexes if careless or index < position]
    if helpers:
        asked = draw(st.lists(st.sampled_from(helpers), max_size=2, unique=not careless))
        calls += [("delegates_to", f"({target(index)})") for index in asked]
    any_name = st.integers(0, len(NAMES) - 1)
    order = st.integers(-1, 1)
    if careless:
        ids = ["", "()", "(name='Alpha')", "(name='')"]
        roles = draw(st.sets(st.sampled_from(["agent", "human"])) | st.just({"agent"}))
        calls += [(role, draw(st.sampled_from(ids))) for role in sorted(roles)]
        calls += [("group_chat_moderator", f"({name(draw(any_name))})")] * draw(RARELY)
        if draw(RARELY):
            keywords = draw(st.lists(st.sampled_from(INNER), max_size=2, unique=True))
            values = {
                each: target(draw(st.sampled_from(indexes)))
                if each in ("handoff", "output_from")
                else name(draw(any_name))
                for each in keywords
            }
            calls.append(("subworkflow", f"({', '.join(map('='.join, values.items()))})"))
        groups, pipelines = (
            draw(st.lists(any_name, max_size=2)),
            draw(st.lists(any_name, max_size=2)),
        )
    else:
        role = "agent" if calls else draw(st.sampled_from(["human", "agent"]))
        calls.append((role, draw(st.sampled_from(["", f"(name='Id{position}')"]))))
        groups, pipelines = [0] * (position < 2 or draw(st.booleans())), [1] * draw(st.booleans())
        if position == 2 and role == "agent" and not groups:
            calls.append(("group_chat_moderator", f"({name(0)})"))
    calls += [("group_chat_member", f"({name(index)}, order={draw(order)})") for index in groups]
    for index in pipelines:
        calls.append(
            ("sequence_member", f"({name(index)}, {draw(order) if careless else -position})")
        )
    return draw(st.permutations(calls))


def shape(workflow):
    edges = [edge for group in workflow.edge_groups for edge in group.edges]
    declared = [edge for edge in edges if edge.source_id in workflow.executors]
    agent_at = {seat: seat.partition(" #")[0] for seat in workflow.executors}  # Of two stages.
    links = {(agent_at[edge.source_id], agent_at[edge.target_id]) for edge in declared}
    return set(agent_at.values()), links


def assert_the_same_team(expected, live):
    """Delegates and roles are inside a workflow's executors, so this reads the topology."""
    topology, _, subworkflows = live
    everyone = expected["agents"] + expected.get("delegates", [])
    assert [(each["id"], each["class"], "moderator" in each) for each in everyone] == [
        (node.agent_id, str(node.ref), node.is_moderator)
        for node in topology.nodes + topology.delegates
    ]
    assert [(each["source"], each["target"]) for each in expected.get("delegations", [])] == [
        edge[:2] for edge in topology.delegations
    ]
    assert ["with_note" in each for each in expected["edges"]] == [
        edge.with_note for edge in topology.edges
    ]
    assert {each["id"]: each["subworkflow"] for each in everyone if "subworkflow" in each} == {
        agent_id: {"kind": inner.topology.kind, "name": inner.topology.name, "output_from": output}
        for agent_id, (inner, output, _) in subworkflows.items()
    }


def assert_the_factory_builds(shown):
    catalog = Catalog(["shop", "audit"], (), ())
    factory = WorkflowFactory(ScriptedChatClient({}), packages=["shop", "audit"])
    for expected in shown:
        kind, agents = expected["kind"], expected["agents"]
        if kind in ("handoff", "delegation"):
            key = agents[0]["class"]
            assert_the_same_team(expected, getattr(catalog, kind)(key))
        else:
            key = expected["name"]
            assert_the_same_team(expected, catalog.named_workflow(Kind(kind), key))
        workflow = getattr(factory, f"create_{kind}_workflow")(key)
        assert workflow.start_executor_id == agents[0]["id"]
        assert shape(workflow) == (
            {agent["id"] for agent in agents},
            {(edge["source"], edge["target"]) for edge in expected["edges"]},
        )
    factory.validate()  # With generated modules, any class that the scanner missed is a warning.


@given(projects())
def test_scanning_and_reflection_agree(files):
    with tempfile.TemporaryDirectory() as folder, Project(Path(folder)).importable() as project:
        project.write(files)
        scanned = Counter(code for code, _, _ in project.errors() if code != "NDL006")
        try:
            WorkflowFactory(ScriptedChatClient({}), packages=["shop", "audit"]).validate()
            reflected = Counter()
        except TopologyError as error:
            reflected = Counter(error.codes)
        assert scanned == reflected

        for code in scanned or ["no mistake"]:
            event(code)
        if not scanned:
            shown = json.loads(project.gen("show", "--format=json").stdout)["workflows"]
            assert_the_factory_builds(shown)
            project.generate()
            project.forget_modules()
            assert_the_factory_builds(shown)
