"""`previous=`: later messages, approvals and retries, always by way of JSON."""

import asyncio
import dataclasses

import pytest
from agent_framework import (
    ChatResponse,
    Content,
    FunctionTool,
    Message,
    MiddlewareFailure,
    chat_middleware,
    function_middleware,
)

from needlr_core import (
    KeywordTerminationCondition,
    StopReason,
    WorkflowFactory,
    WorkflowRunError,
    run_workflow,
)
from needlr_core.testing import ScriptedChatClient, handoff, tool_call
from tests.support.runs import (
    approve_all,
    assert_well_formed,
    build,
    failure_of,
    refund,
    results_in,
    seen,
    speakers,
    stored,
)

LOOKUP = tool_call("find_invoice", number=7)


def script(topology, *billing):
    first = handoff("Billing") if topology == "handoff" else "Over to billing."
    return ScriptedChatClient({"Triage": [first, "t2"], "Billing": billing, "Tech": ["x1", "x2"]})


async def test_a_later_message_goes_to_the_holder_or_the_first_member(desk, topology):
    client = script(topology, "b1", "b2")
    first = await run_workflow(build(desk, topology, client), "One")
    second = await run_workflow(build(desk, topology, client), "Two", previous=stored(first))

    assert speakers(second) == (["Billing"] if topology == "handoff" else speakers(first))
    billing = [request for request in client.requests if request.agent_id == "Billing"][-1]
    assert {("user", "One"), ("assistant", "b1"), ("user", "Two")} <= set(seen(billing))
    assert len(second.history) == len(first.history) + 1 + len(second.turns)
    assert second.usage.total_tokens == sum(turn.usage.total_tokens for turn in second.turns)


@pytest.mark.parametrize(
    ("options", "holder"),
    [
        ({"max_iterations": 1}, "Billing"),
        ({"termination_conditions": [KeywordTerminationCondition("STOP")]}, "Triage"),
    ],
)
async def test_a_last_handoff_holds_unless_a_condition_stopped_it(desk, options, holder):
    client = ScriptedChatClient({"Triage": [["STOP", handoff("Billing")], "t"], "Billing": ["b"]})
    first = await run_workflow(desk.handoff("Triage", client, **options), "One")
    second = await run_workflow(desk.handoff("Triage", client), "Two", previous=stored(first))
    assert speakers(second) == [holder]


async def test_the_holder_may_be_far_away_or_gone(desk):
    client = ScriptedChatClient(
        {"Triage": [handoff("Tech")], "Tech": ["x1", "x2"], "Billing": ["b"]}
    )
    first = await run_workflow(desk.handoff("Triage", client), "One")
    far = await run_workflow(desk.handoff("Billing", client), "Two", previous=first)
    retired = dataclasses.replace(
        first, turns=(dataclasses.replace(first.turns[1], agent_id="Old"),)
    )
    gone = await run_workflow(desk.handoff("Billing", client), "Two", previous=retired)
    assert (speakers(far), speakers(gone)) == (["Tech"], ["Billing"])


async def test_several_approvals_some_denied_then_another_in_the_same_turn(desk, topology, run):
    client = script(topology, ["Wait.", refund(1), LOOKUP, refund(2)], refund(3), "Done.")
    paused = await run(build(desk, topology, client), "Refund")

    assert (paused.stop_reason, speakers(paused)) == (StopReason.AWAITING_APPROVAL, ["Triage"])
    assert [(each.agent_id, each.tool_name, each.arguments) for each in paused.pending] == [
        ("Billing", "refund", {"number": 1}),
        ("Billing", "refund", {"number": 2}),
    ]
    assert desk.module.calls == []

    decisions = {paused.pending[0].id: False, paused.pending[1].id: True}
    again = await run(build(desk, topology, client), previous=stored(paused), decisions=decisions)
    result = await run(build(desk, topology, client), **approve_all(again))

    assert sorted(desk.module.calls) == [("find_invoice", 7), ("refund", 2), ("refund", 3)]
    turn = result.turns[1]
    assert [call.arguments["number"] for call in turn.tool_calls] == [7, 2, 3]
    assert (turn.text, turn.usage.output_tokens, result.pending) == ("Wait.\nDone.", 6, ())
    assert len(result.turns) == (2 if topology == "handoff" else 3)  # The limit counts them all.
    assert ("user", "Refund") in seen(client.requests[-1])
    assert_well_formed(client)


@pytest.mark.parametrize("approved", [True, False])
async def test_a_handoff_beside_an_approval_waits_for_it(desk, run, approved):
    client = ScriptedChatClient({"Billing": [[refund(1), handoff("Triage")]], "Triage": ["Bye."]})
    paused = await run(desk.handoff("Billing", client), "Refund")
    (request,) = paused.pending
    result = await run(
        desk.handoff("Billing", client), previous=stored(paused), decisions={request.id: approved}
    )
    assert speakers(result) == ["Billing", "Triage"]
    assert len(result.turns[0].tool_calls) == len(desk.module.calls) == approved


async def test_a_call_of_an_unknown_tool_is_not_put_to_a_person(desk, run):
    client = ScriptedChatClient({"Billing": [[refund(1), tool_call("made_up")], "Done.", "Bye."]})
    paused = await run(desk.handoff("Billing", client), "Refund")
    assert [request.tool_name for request in paused.pending] == ["refund"]
    result = await run(desk.handoff("Billing", client), **approve_all(paused))
    await run(desk.handoff("Billing", client), "Thanks", previous=result)
    assert_well_formed(client)


async def test_a_new_message_denies_what_is_pending(desk, topology, run):
    client = script(topology, LOOKUP, refund(1), "As you wish.")
    paused = await run(build(desk, topology, client), "Refund")
    result = await run(build(desk, topology, client), "Never mind", previous=stored(paused))

    assert desk.module.calls == [("find_invoice", 7)]
    billing = [request for request in client.requests if request.agent_id == "Billing"][-1]
    assert results_in(billing)[0] == "invoice 7: 49 EUR"
    assert "not approved" in results_in(billing)[1]
    assert all(turn.tool_calls == () for turn in result.turns)
    assert_well_formed(client)


async def test_wrong_decisions_are_refused_and_lose_nothing(desk):
    client = script("handoff", refund(1), "Done.")
    workflow = desk.handoff("Triage", client)
    paused = await run_workflow(workflow, "Refund")
    key = paused.pending[0].id
    for arguments, problem in [
        ({"decisions": {key: True, "other": True}}, "Unknown approval ids"),
        ({"decisions": {}}, "missing"),
        ({}, "missing"),
        ({"decisions": {key: "no"}}, "True or False"),
        ({"decisions": {key: True}, "message": "Hi"}, "either a message or decisions"),
    ]:
        with pytest.raises(ValueError, match=problem):
            await run_workflow(workflow, previous=paused, **arguments)
    with pytest.raises(TypeError, match="from_json"):
        await run_workflow(workflow, "Hi", previous=paused.to_json())

    done = await run_workflow(workflow, previous=paused, decisions={key: True})
    with pytest.raises(ValueError, match="that run is over"):
        await run_workflow(workflow, previous=done, decisions={key: True})
    assert desk.module.calls == [("refund", 1)]


async def test_a_paused_run_needs_a_workflow_with_its_agent(desk):
    client = script("handoff", refund(1))
    paused = await run_workflow(desk.handoff("Triage", client), "Refund")
    other = WorkflowFactory(client).create_sequential_workflow(desk.module.Tech)
    with pytest.raises(ValueError, match="stopped at Billing"):
        await run_workflow(other, **approve_all(paused))


async def test_a_retry_repeats_no_turn_and_no_tool(desk, topology, run):
    down = ConnectionError("down")
    client = script(topology, LOOKUP, refund(1), down, down, "Done.")
    paused = await run(build(desk, topology, client), "Refund")
    with pytest.raises(WorkflowRunError, match="Billing failed with ConnectionError") as caught:
        await run(build(desk, topology, client), **approve_all(paused))
    assert caught.value.__cause__ is down

    failed = await failure_of(
        run(build(desk, topology, client), previous=stored(caught.value.result))
    )
    result = await run(build(desk, topology, client), previous=failed)

    assert desk.module.calls == [("find_invoice", 7), ("refund", 1)]
    assert [call.name for call in result.turns[1].tool_calls] == ["find_invoice", "refund"]
    assert result.turns[1].usage.output_tokens == 3
    assert [request.agent_id for request in client.requests].count("Triage") == 1
    assert_well_formed(client)


async def test_a_client_that_raises_cancelled_error_fails_the_run(desk, run):
    replies = [tool_call("find_invoice", number=7), asyncio.CancelledError(), "Found."]
    client = ScriptedChatClient({"Billing": replies})
    failed = await failure_of(run(desk.handoff("Billing", client), "Go"))
    result = await run(desk.handoff("Billing", client), previous=failed)
    assert (result.text, desk.module.calls) == ("Found.", [("find_invoice", 7)])


async def test_a_new_message_after_a_failure_remembers_the_tools_that_ran(desk):
    client = script("handoff", LOOKUP, ConnectionError(), "Yes.")
    failed = await failure_of(run_workflow(desk.handoff("Triage", client), "Look"))
    result = await run_workflow(desk.handoff("Triage", client), "Hello?", previous=failed)
    assert speakers(result) == ["Billing"]
    assert results_in(client.requests[-1]) == ["invoice 7: 49 EUR"]


async def test_a_failure_among_parallel_tools_keeps_those_that_finished(desk, run):
    first_is_done = asyncio.Event()

    @function_middleware
    async def fail_second(context, call_next):
        if context.arguments["number"] == 2:
            await first_is_done.wait()
            raise MiddlewareFailure("policy store is down")
        await call_next()
        first_is_done.set()

    both = [tool_call("find_invoice", number=number) for number in (1, 2)]
    client = ScriptedChatClient({"Billing": [both, "Done."]})
    guarded = desk.handoff("Billing", client, configure=lambda cls: {"middleware": [fail_second]})
    failed = await failure_of(run(guarded, "Look"))
    await run(desk.handoff("Billing", client), previous=failed)

    assert results_in(client.requests[-1]) == ["invoice 1: 49 EUR"]
    assert_well_formed(client)


async def test_a_tool_is_remembered_even_if_middleware_stood_in_for_the_model(desk):
    @chat_middleware
    async def from_cache(context, call_next):
        if len(context.messages) > 1:
            return await call_next()
        call = Content.from_function_call("1", "find_invoice", arguments={"number": 7})
        context.result = ChatResponse(messages=Message("assistant", [call]))
        return None

    client = ScriptedChatClient({"Billing": [ConnectionError(), "Done."]})
    options = {"configure": lambda cls: {"middleware": [from_cache]}}
    failed = await failure_of(run_workflow(desk.handoff("Billing", client, **options), "Look"))
    await run_workflow(desk.handoff("Billing", client, **options), previous=failed)
    assert desk.module.calls == [("find_invoice", 7)]


async def test_a_failed_condition_is_asked_again_and_its_turn_is_kept(desk, topology):
    class Flaky:
        asked = 0

        def should_terminate(self, context):
            self.asked += 1
            return 1 / (self.asked - 1) < 1

    options = {"termination_conditions": [Flaky()]}
    client = script(topology, "b")
    failed = await failure_of(run_workflow(build(desk, topology, client, **options), "Go"))
    assert speakers(failed) == ["Triage"]

    result = await run_workflow(build(desk, topology, client, **options), previous=failed)
    assert (speakers(result), len(client.requests)) == (["Triage", "Billing"], 2)
    assert result.stop_reason is StopReason.CONDITION


def test_a_tool_with_no_function_is_refused_when_the_workflow_is_built(desk):
    client = ScriptedChatClient({"Triage": [tool_call("ask_user")]})
    tools = [FunctionTool(name="ask_user", input_model={"type": "object", "properties": {}})]
    with pytest.raises(TypeError, match="'ask_user' of Triage has no function"):
        desk.handoff("Triage", client, configure=lambda cls: {"tools": tools})
