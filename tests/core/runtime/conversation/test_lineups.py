"""Group chats and pipelines."""

import pytest
from agent_framework import Agent, Content, Message

from needlr_core import StopReason, TopologyError, WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient, handoff, tool_call
from tests.support.runs import assert_well_formed, build, results_in, seen, speakers


def chatty(*agent_ids, replies=3):
    return ScriptedChatClient({key: [f"{key} {n}" for n in range(replies)] for key in agent_ids})


async def test_a_chat_goes_by_order_and_then_by_class_name_ignoring_case(declare, run):
    app = declare("""
        @agent
        @group_chat_member("room")
        class Beta: ...
        @group_chat_member("room")
        @agent(name="Zed")
        class alpha: ...
        @agent
        @group_chat_member("room", order=-1)
        class Omega: ...
    """)
    result = await run(app.chat("room", chatty("Beta", "Zed", "Omega"), max_iterations=4), "Go")
    assert speakers(result) == ["Omega", "Zed", "Beta", "Omega"]
    assert result.stop_reason is StopReason.MAX_ITERATIONS


async def test_an_agent_sees_its_own_tool_calls_and_only_the_text_of_others(desk):
    client = ScriptedChatClient(
        {
            "Triage": ["t1", "t2"],
            "Billing": [tool_call("find_invoice", number=7), "b1", "b2"],
            "Tech": ["x1"],
        }
    )
    await run_workflow(desk.chat("desk", client, max_iterations=5), "Go")

    triage, billing = client.requests[-2:]
    assert seen(triage) == [
        ("user", "Go"),
        ("assistant", "t1"),
        ("user", "Billing: b1"),
        ("user", "Tech: x1"),
    ]
    assert results_in(billing) == ["invoice 7: 49 EUR"]
    assert "handoff_to_triage" not in billing.tool_names


async def test_silent_agents_never_leave_an_input_that_ends_on_an_answer(desk, run):
    client = ScriptedChatClient({"Triage": ["one", "two"], "Billing": ["", ""], "Tech": [" "]})
    result = await run(desk.chat("desk", client, max_iterations=5), "Go")
    assert result.text == "two"
    assert_well_formed(client)


async def test_a_call_from_an_agent_with_no_tools_is_not_sent_again(desk, run):
    client = ScriptedChatClient(
        {"Triage": [tool_call("made_up"), "Sorry."], "Billing": ["b"], "Tech": ["x"]}
    )
    await run(desk.chat("desk", client, max_iterations=4), "Go")
    assert_well_formed(client)


async def test_a_chat_of_200_turns(desk):
    client = chatty("Triage", "Billing", "Tech", replies=70)
    result = await run_workflow(desk.chat("desk", client, max_iterations=200), "Go")
    assert (len(result.turns), result.text) == (200, "Billing 66")


async def test_a_pipeline_of_150_stages(declare):
    stage = "@agent\n@sequence_member('long', {0} * 10)\nclass Stage{0}: ...\n"
    app = declare("".join(map(stage.format, reversed(range(150)))))
    stages = [f"Stage{number}" for number in range(150)]
    result = await run_workflow(app.pipeline("long", chatty(*stages)), "Go")
    assert (speakers(result), result.stop_reason) == (stages, StopReason.COMPLETED)


async def test_one_agent_may_hold_two_stages(declare):
    app = declare("""
        @agent
        @sequence_member("twice", 1)
        @sequence_member("twice", 2)
        class Editor: ...
    """)
    client = chatty("Editor")
    assert speakers(await run_workflow(app.pipeline("twice", client), "Go")) == ["Editor"] * 2
    assert_well_formed(client)


async def test_previous_only_shows_each_stage_just_what_came_last(desk):
    client = chatty("Triage", "Billing", "Tech")
    first = await run_workflow(desk.pipeline("desk", client, previous_only=True), "Old")
    await run_workflow(desk.pipeline("desk", client, previous_only=True), "New", previous=first)

    assert list(map(seen, client.requests[3:])) == [
        [("user", "New")],
        [("user", "Triage 1")],
        [("user", "Billing 1")],
    ]


async def test_a_pipeline_of_given_agents_and_classes(desk):
    client = chatty("Plain", "Tech", "Inner")
    factory = WorkflowFactory(client)
    nested = factory.create_sequential_workflow(Agent(client, name="Inner")).as_agent("Nested")
    workflow = factory.create_sequential_workflow(
        Agent(client, name="Plain"), desk.module.Tech, nested
    )
    result = await run_workflow(workflow, "Go")
    assert (speakers(result), result.text) == (["Plain", "Tech", "Nested"], "Inner 0")


def test_given_stages_are_checked(desk):
    client = chatty()
    factory = WorkflowFactory(client)
    with pytest.raises(ValueError, match="at least one"):
        factory.create_sequential_workflow()
    with pytest.raises(TypeError, match="a stage must be"):
        factory.create_sequential_workflow("desk", desk.module.Tech)
    with pytest.raises(TopologyError, match="NDL103"):
        factory.create_sequential_workflow(int)
    with pytest.raises(TopologyError, match="stage 1 and stage 2 both have the id 'Tech'"):
        factory.create_sequential_workflow(desk.module.Tech, Agent(client, name="Tech"))


async def test_a_workflow_keeps_nothing_from_a_finished_run(desk, topology):
    first = handoff("Billing") if topology == "handoff" else "t"
    client = ScriptedChatClient({"Triage": [first] * 2, "Billing": ["b"] * 2, "Tech": ["x"] * 2})
    workflow = build(desk, topology, client)
    one = await run_workflow(workflow, "secret")
    client.requests.clear()
    two = await run_workflow(workflow, "hello")

    assert speakers(two) == speakers(one)
    assert not any("secret" in text for request in client.requests for _, text in seen(request))


async def test_messages_may_be_several_and_need_not_be_text(desk):
    client = chatty("Triage")
    picture = Message("user", [Content.from_data(b"png", "image/png")])
    messages = [Message("system", ["Be brief."]), picture]
    await run_workflow(desk.handoff("Triage", client), messages)
    assert [each.contents[0].type for each in client.requests[0].messages] == ["text", "data"]


@pytest.mark.parametrize("message", [None, "", " \n", [], [Message("user", [" "])]])
async def test_nothing_to_say_is_refused(desk, message):
    with pytest.raises(ValueError, match=r"blank|Nothing to do"):
        await run_workflow(desk.chat("desk", chatty()), message)


@pytest.mark.parametrize("limit", [0, -1])
def test_the_limit_is_at_least_one(desk, topology, limit):
    with pytest.raises(TypeError if topology == "pipeline" else ValueError, match="max_iterations"):
        build(desk, topology, chatty(), max_iterations=limit)
