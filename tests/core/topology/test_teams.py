"""What the catalog makes of delegates, people, moderators and subworkflows."""

import importlib
import sys
from graphlib import CycleError, TopologicalSorter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needlr_core import (
    StaleGeneratedCodeWarning,
    TopologyError,
    WorkflowFactory,
    agent,
    delegates_to,
    graph_node,
    group_chat_member,
    group_chat_moderator,
    handoffs_to,
    human,
    sequence_member,
    subworkflow,
)
from needlr_core.discovery.catalog import Catalog
from needlr_core.testing import ScriptedChatClient
from needlr_core.topology.kinds import Kind


def declare(name, *decorators):
    cls = type(name, (), {})
    for decorator in reversed(decorators):
        decorator(cls)
    return cls


def catalog(*members, packages=(), exclude=()):
    return Catalog(packages, members, exclude)


def ids(nodes):
    return [node.agent_id for node in nodes]


def pairs(edges):
    return [(edge.source, edge.target) for edge in edges]


def error_of(function, *arguments):
    with pytest.raises(TopologyError) as caught:
        function(*arguments)
    return caught.value


def validate(*members):
    WorkflowFactory(ScriptedChatClient({}), agents=members).validate()


def test_delegates_are_followed_but_their_handoffs_are_not():
    customer = declare("Customer", human(name="Caller"))
    expert = declare("Expert", agent, delegates_to(customer), handoffs_to(declare("Other", agent)))
    lead = declare("Lead", agent, delegates_to(expert, "Tax"))
    topology, classes, _ = catalog().delegation(lead)
    assert (topology.kind, topology.name, ids(topology.nodes)) == (
        Kind.DELEGATION,
        "Lead",
        ["Lead"],
    )
    assert ids(topology.delegates) == ["Expert", "Caller"]
    assert [edge[:3] for edge in topology.delegations] == [
        ("Lead", "Expert", "Tax"),
        ("Expert", "Caller", None),
    ]
    assert classes == {"Lead": lead, "Expert": expert, "Caller": customer}


def test_a_node_can_be_a_delegate_too():
    expert = declare("Expert", agent)
    lead = declare("Lead", agent, handoffs_to(expert, with_note=True), delegates_to(expert))
    topology = catalog().handoff(lead).topology
    assert (topology.delegates, pairs(topology.delegations)) == ((), [("Lead", "Expert")])
    assert [edge.with_note for edge in topology.edges] == [True]


def test_a_moderator_comes_first_and_needs_only_one_member():
    chair = declare("Chair", agent, group_chat_moderator("panel"))
    author = declare("Author", human, group_chat_member("panel", -1))
    topology = catalog(author, chair).named_workflow(Kind.GROUP_CHAT, "panel").topology
    assert [(node.id, node.is_moderator) for node in topology.nodes] == [
        ("Chair", True),
        ("Author", False),
    ]
    assert pairs(topology.edges) == [("Chair", "Author"), ("Author", "Chair")]


@pytest.mark.parametrize("naming", ["class", "id", "class name"])
def test_subworkflows_nest(naming):
    writer = declare("Writer", agent(name="Pen"), sequence_member("news", 1))
    output_from = {"class": writer, "id": "Pen", "class name": "Writer"}[naming]
    news = declare(
        "News", subworkflow(pipeline="news", output_from=output_from), graph_node("desk")
    )
    desk = declare("Desk", subworkflow(graph="desk", max_iterations=3))
    lead = declare("Lead", agent, delegates_to(desk))
    outer = catalog(writer, news).delegation(lead).subworkflows["Desk"]
    inner = outer.live.subworkflows["News"]
    assert (outer.output_from, outer.max_iterations) == (None, 3)
    assert (inner.output_from, inner.live.classes) == ("Pen", {"Pen": writer})


def test_a_cycle_can_pass_through_a_subworkflow_and_a_handoff():
    team = declare("Team", subworkflow(handoff="Triage"))
    billing = declare("Billing", agent, delegates_to(team))
    triage = declare("Triage", agent, handoffs_to(billing))
    for error in (
        error_of(validate, team, billing, triage),
        error_of(catalog(triage).handoff, triage),
    ):
        assert list(error.codes) == ["NDL136"]
        assert "Billing -> Team" in str(error)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.fixed_dictionaries({name: st.sets(st.sampled_from("ABCD"), max_size=1) for name in "ABCD"})
)
def test_delegations_are_refused_exactly_when_they_form_a_cycle(targets):
    members = [declare(name, agent, *map(delegates_to, targets[name])) for name in targets]
    try:
        TopologicalSorter(targets).prepare()
    except CycleError:
        assert set(error_of(validate, *members).codes) == {"NDL136"}
    else:
        validate(*members)


def test_a_long_chain_of_delegates_does_not_overflow():
    lead = declare("Last", agent)
    for number in range(1500):
        lead = declare(f"Agent{number}", agent, delegates_to(lead))
    assert len(catalog().delegation(lead).topology.delegates) == 1500


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_id_is_unique_in_the_nested_work_too(is_nested):
    namesake = declare("Writer", agent(name="Lead"), sequence_member("news", 1))
    news = declare("News", subworkflow(pipeline="news"))
    lead = declare("Lead", agent, delegates_to(news if is_nested else namesake))
    assert list(error_of(validate, lead, namesake).codes) == ["NDL111"]
    assert list(error_of(catalog(namesake).delegation, lead).codes) == ["NDL111"]


@pytest.mark.parametrize(
    ("decorator", "code"),
    [
        (delegates_to("Writer"), "NDL139"),
        (handoffs_to("Writer"), "NDL139"),
        (group_chat_moderator("panel"), "NDL139"),
        (human, "NDL138"),
    ],
)
def test_what_a_subworkflow_cannot_do(decorator, code):
    writer = declare("Writer", agent, sequence_member("news", 1), group_chat_member("panel"))
    news = declare("News", subworkflow(pipeline="news"), decorator)
    assert code in error_of(validate, writer, news).codes


def test_a_listed_pipeline_takes_people_and_imports_no_package():
    customer = declare("Customer", human)
    lead = declare("Lead", agent, delegates_to(declare("Expert", agent)))
    stages = [("Lead", lead), ("Ready", None), ("Customer", customer)]
    listed = catalog(packages=["not_installed"]).listed_pipeline
    topology, classes, _ = listed(stages)
    assert (topology.name, ids(topology.delegates)) == ("Lead, Ready, Customer", ["Expert"])
    assert list(classes) == ["Lead", "Customer", "Expert"]
    assert list(error_of(listed, [*stages, ("Expert", None)]).codes) == ["NDL111"]


@pytest.mark.parametrize("role", [human, subworkflow(graph="desk")])
def test_only_an_agent_can_be_built_alone(role):
    factory = WorkflowFactory(ScriptedChatClient({}))
    assert "only inside a workflow" in str(error_of(factory.create_agent, declare("Solo", role)))


@pytest.mark.parametrize(
    ("decorator", "arguments", "error"),
    [
        (subworkflow, {"handoff": 1}, TypeError),
        (subworkflow, {"output_from": 1}, TypeError),
        (subworkflow, {"max_iterations": 0}, ValueError),
        (agent, {"shares_tool_results": "no"}, TypeError),
        (handoffs_to, {"with_note": "Say why.", "target": "Billing"}, TypeError),
    ],
)
def test_a_bad_argument_is_named(decorator, arguments, error):
    with pytest.raises(error, match=next(iter(arguments))):
        decorator(**arguments)


@pytest.fixture
def shop(project):
    project.write({"shop/__init__.py": ""})
    for name, decorators in {
        "Lead": "@agent\n@delegates_to('Panel')",
        "Panel": "@subworkflow(group_chat='panel')",
        "Chair": "@agent\n@group_chat_moderator('panel')",
        "Critic": "@human\n@group_chat_member('panel')",
        "Other": "@agent\n@sequence_member('news', 1)",
    }.items():
        project.declare(f"{decorators}\nclass {name}: ...", f"shop/{name.lower()}.py")
    assert "NDL303" not in project.generate().output
    return project


def panel(**options):
    live = catalog(packages=["shop"], **options).delegation("shop.lead.Lead")
    return ids(live.subworkflows["Panel"].live.topology.nodes)


@pytest.mark.filterwarnings("error::needlr_core.StaleGeneratedCodeWarning")
def test_the_index_imports_only_the_nested_work(shop):
    assert panel() == ["Chair", "Critic"]
    lead = importlib.import_module("shop.lead").Lead
    assert "Panel" in catalog(packages=["shop"]).listed_pipeline([("Lead", lead)]).subworkflows
    assert "shop.other" not in sys.modules
    assert "NEEDLR_FORMAT = 2" in shop.read()
    assert "def create_lead_delegation_workflow(" in shop.read()


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("shop/lead.py", "@agent", "@agent\n@delegates_to('Other')"),
        ("shop/critic.py", "@human", "@agent"),
        ("shop/chair.py", "_moderator", "_member"),
    ],
)
def test_a_changed_declaration_makes_the_index_stale(shop, path, old, new):
    shop.edit(path, old, new)
    with pytest.warns(StaleGeneratedCodeWarning):
        assert panel() == ["Chair", "Critic"]


def test_an_excluded_delegate_is_not_found(shop):
    assert list(error_of(lambda: panel(exclude=["shop.panel"])).codes) == ["NDL101"]
