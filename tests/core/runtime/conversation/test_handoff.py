import re

import pytest
from agent_framework import function_middleware

from needlr_core import KeywordTerminationCondition, StopReason, ToolCall, run_workflow
from needlr_core.testing import ScriptedChatClient, handoff, tool_call
from tests.support.runs import assert_well_formed, results_in, seen, speakers


async def test_the_target_is_called_once_and_its_answer_is_the_text(desk, run):
    client = ScriptedChatClient({"Triage": [handoff("Billing")], "Billing": ["Refunded."]})
    result = await run(desk.handoff("Triage", client), "I was charged twice.")

    assert [(turn.agent_id, turn.handoff_to) for turn in result.turns] == [
        ("Triage", "Billing"),
        ("Billing", None),
    ]
    assert (result.text, result.stop_reason) == ("Refunded.", StopReason.COMPLETED)
    assert [request.agent_id for request in client.requests] == ["Triage", "Billing"]
    assert seen(client.requests[1]) == [("user", "I was charged twice.")]


async def test_a_tool_and_a_hand_back(desk, run):
    client = ScriptedChatClient(
        {
            "Triage": [handoff("Billing"), handoff("Tech")],
            "Billing": [
                ["Looking.", tool_call("find_invoice", number=7)],
                ["Settled.", handoff("Triage")],
            ],
            "Tech": ["Reset it."],
        }
    )
    result = await run(desk.handoff("Triage", client), "Help")

    assert speakers(result) == ["Triage", "Billing", "Triage", "Tech"]
    assert result.turns[0].tool_calls == ()
    assert result.turns[1].text == "Looking.\nSettled."
    assert result.turns[1].tool_calls == (
        ToolCall(name="find_invoice", arguments={"number": 7}, result="invoice 7: 49 EUR"),
    )
    assert seen(client.requests[-1]) == [
        ("user", "Help"),
        ("user", "Billing: Looking."),
        ("user", "Billing: Settled."),
    ]
    assert results_in(client.requests[-2]) == ["Passed the conversation to Billing."]
    assert result.usage.total_tokens == sum(turn.usage.total_tokens for turn in result.turns) > 0
    assert_well_formed(client)


async def test_an_agent_is_offered_its_own_tools_and_targets_with_reasons(desk):
    client = ScriptedChatClient({"Triage": [handoff("Billing")], "Billing": ["Done."]})
    await run_workflow(desk.handoff("Triage", client), "Help")

    triage, billing = client.requests
    assert {tool.name: tool.description for tool in triage.options["tools"]} == {
        "handoff_to_billing": "Pass the conversation to Billing. Money matters",
        "handoff_to_tech": "Pass the conversation to Tech. Logins and outages.",
    }
    assert billing.tool_names == ("find_invoice", "refund", "handoff_to_triage")
    assert (triage.instructions, billing.instructions) == ("Triage.", "Billing.")


async def test_endless_handoffs_stop_at_the_limit(desk, run):
    client = ScriptedChatClient(
        {"Triage": [handoff("Billing")] * 9, "Billing": [handoff("Triage")] * 9}
    )
    result = await run(desk.handoff("Triage", client, max_iterations=4), "Go")

    assert speakers(result) == ["Triage", "Billing"] * 2
    assert (result.stop_reason, len(client.requests)) == (StopReason.MAX_ITERATIONS, 4)
    assert_well_formed(client)


async def test_an_answer_on_the_last_allowed_turn_is_complete(desk):
    workflow = desk.handoff("Triage", ScriptedChatClient({"Triage": ["Hi."]}), max_iterations=1)
    assert (await run_workflow(workflow, "Hi")).stop_reason is StopReason.COMPLETED


async def test_of_two_handoffs_the_first_wins_and_both_get_results(desk, run):
    client = ScriptedChatClient(
        {
            "Triage": [[handoff("Billing"), handoff("Tech")], "Bye."],
            "Billing": [handoff("Triage")],
        }
    )
    result = await run(desk.handoff("Triage", client), "Go")

    assert speakers(result) == ["Triage", "Billing", "Triage"]
    assert results_in(client.requests[-1]) == [
        "Passed the conversation to Billing.",
        "Ignored: only the first handoff counts.",
    ]
    assert_well_formed(client)


async def test_a_tool_beside_a_handoff_still_runs(desk, run):
    both = [handoff("Triage"), tool_call("find_invoice", number=1)]
    client = ScriptedChatClient({"Billing": [both], "Triage": ["Bye."]})
    result = await run(desk.handoff("Billing", client), "Go")

    assert [call.name for call in result.turns[0].tool_calls] == ["find_invoice"]
    assert speakers(result) == ["Billing", "Triage"]


@pytest.mark.parametrize(
    "names", [("請求", "技術"), ("Résumé", "Rèsumè"), ("x" * 70 + "a", "x" * 70 + "b")]
)
async def test_similar_targets_get_valid_distinct_tools(declare, names):
    app = declare(f"""
        @agent
        @handoffs_to("First")
        @handoffs_to("Second")
        class Triage: ...
        @agent(name={names[0]!r})
        class First: ...
        @agent(name={names[1]!r})
        class Second: ...
    """)
    client = ScriptedChatClient({"Triage": [handoff(names[1])], names[1]: ["Here."]})
    result = await run_workflow(app.handoff("Triage", client), "Go")

    offered = client.requests[0].tool_names
    assert len(set(offered)) == 2
    assert all(re.fullmatch("handoff_to_[a-z0-9_]{1,53}", name) for name in offered)
    assert speakers(result) == ["Triage", names[1]]


async def test_middleware_can_veto_a_handoff(desk):
    @function_middleware
    async def veto(context, call_next):
        context.result = "Not allowed."

    client = ScriptedChatClient({"Triage": [handoff("Billing"), "I will help you myself."]})
    workflow = desk.handoff("Triage", client, configure=lambda cls: {"middleware": [veto]})
    assert speakers(await run_workflow(workflow, "Go")) == ["Triage"]


async def test_a_condition_beats_a_handoff_in_the_same_turn(desk):
    client = ScriptedChatClient({"Triage": [["STOP", handoff("Billing")]]})
    stop = [KeywordTerminationCondition("STOP")]
    result = await run_workflow(desk.handoff("Triage", client, termination_conditions=stop), "Go")

    assert (result.stop_reason, result.turns[0].handoff_to) == (StopReason.CONDITION, "Billing")
    assert len(client.requests) == 1
