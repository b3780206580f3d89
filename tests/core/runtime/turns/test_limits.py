"""`Limits` stop a run before a call, and the run goes on later with nothing repeated."""

from contextlib import suppress

import pytest
from agent_framework import chat_middleware, function_middleware
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from needlr_core import (
    Approve,
    Deny,
    Limits,
    StopReason,
    run_workflow,
)
from needlr_core.flow import FlowGraph, FlowRunner, NodeOutcome, workflow_node
from needlr_core.testing import ScriptedChatClient, handoff, tool_call
from tests.support.graphs import agent_node, graph
from tests.support.payments import (
    PLACES,
    Office,
    look,
    pay,
)
from tests.support.runs import (
    approve_all,
    build,
    failure_of,
    limit_of,
    results_in,
    run_streamed,
    speakers,
    stored,
)

pytestmark = pytest.mark.reflected_only


@pytest.fixture(params=PLACES)
def office(request):
    return Office(request.param)


async def test_model_calls_stop_no_tool(office, run):
    office.play([look(1), look(2)], "Found.")
    limits = Limits(model_calls=office.overhead + 1)
    held = await run(office.workflow(limits=limits), "Go.")
    assert limit_of(held) == f"Limits(model_calls={limits.model_calls})"
    assert (held.stopped_by.agent_id, len(office.ran), len(office.requests)) == ("Clerk", 2, 1)

    again = await run(office.workflow(limits=limits), previous=stored(held))
    assert (limit_of(again), again.usage, len(office.requests)) == (limit_of(held), held.usage, 1)
    result = await run(office.workflow(), previous=stored(again))
    assert (result.stop_reason, len(office.ran)) == (StopReason.COMPLETED, 2)
    assert office.told == ["found 1", "found 2"]


async def test_tool_calls_hold_back_part_of_a_reply_and_stop_no_model_call(office, run):
    def workflow(allowed):
        return office.workflow(limits=Limits(tool_calls=office.overhead + allowed))

    office.play(["Looking.", look(1), look(2), look(3)], "Found.")
    result = await run(workflow(0), "Go.")
    for allowed in (1, 1, 2, 3):
        assert "tool_calls" in limit_of(result)
        result = await run(workflow(allowed), previous=stored(result))
        assert office.ran == [("look", number + 1) for number in range(allowed)]
    assert result.stop_reason is StopReason.COMPLETED
    assert (len(office.requests), office.told) == (2, ["found 1", "found 2", "found 3"])


async def test_a_budget_of_100_tokens_stops_a_tool_loop(office, run):
    office.play(*[["word " * 60, look(number)] for number in range(20)])
    held = await run(office.workflow(limits=Limits(tokens=100)), "Go.")
    assert limit_of(held) == "Limits(tokens=100)"
    assert 100 <= held.usage.total_tokens < 200
    assert (len(office.requests), office.ran) == (2, [("look", 0)])


async def test_a_call_that_a_limit_held_back_does_not_lift_the_need_for_approval(office, run):
    office.play(pay(1), pay(2), "Paid.")
    paused = await run(office.workflow(), "Go.")
    limits = Limits(tool_calls=office.overhead)
    held = await run(office.workflow(limits=limits), **approve_all(paused))
    paused = await run(office.workflow(), previous=stored(held))
    assert office.ran == [("pay", 1, "Ann")]
    assert [each.arguments["amount"] for each in paused.pending] == [2]


async def test_user_middleware_cannot_swallow_a_limit(office, run):
    async def swallow(context, call_next):
        with suppress(Exception):
            await call_next()

    async def swallow_too(context, call_next):
        await swallow(context, call_next)

    middleware = [chat_middleware(swallow), function_middleware(swallow_too)]
    for name in ("model_calls", "tool_calls"):
        office.play(look(), look(), "Found.")
        limits = Limits(**{name: office.overhead + 1})
        assert name in limit_of(await run(office.workflow(middleware, limits=limits), "Go."))


async def test_a_failed_model_call_counts(office, run):
    office.play(OSError("down"), "Hello.")
    limits = Limits(model_calls=office.overhead + 1)
    failed = await failure_of(run(office.workflow(limits=limits), "Go."))
    assert "model_calls" in limit_of(await run(office.workflow(limits=limits), previous=failed))


async def test_a_new_message_has_fresh_counts_and_drops_what_was_held_back(run):
    office = Office("pipeline")
    office.play([look(1), look(2)], look(3), "Found.")
    workflow = office.workflow(limits=Limits(tool_calls=1))
    result = await run(workflow, "Never mind.", previous=stored(await run(workflow, "Go.")))
    assert (result.text, office.ran) == ("Found.", [("look", 1), ("look", 3)])
    assert office.told[0] == "found 1"
    assert "was not made" in office.told[1]


async def test_a_delegation_is_a_tool_call(run):
    office = Office("delegate")
    office.play("Paid.")
    held = await run(office.workflow(limits=Limits(tool_calls=0)), "Go.")
    assert (limit_of(held), office.requests) == ("Limits(tool_calls=0)", [])
    result = await run(office.workflow(limits=Limits(tool_calls=1)), previous=stored(held))
    assert (speakers(result), result.text) == (["Clerk", "Boss"], "Done.")


async def test_a_handoff_is_no_tool_call_and_waits_for_the_calls_beside_it(desk, run):
    def workflow(allowed):
        return desk.handoff("Triage", client, limits=Limits(tool_calls=allowed))

    billing = [[handoff("Triage"), tool_call("find_invoice", number=7)]]
    client = ScriptedChatClient({"Triage": [handoff("Billing"), "Done."], "Billing": billing})
    held = await run(workflow(0), "Go.")
    assert (limit_of(held), speakers(held)) == ("Limits(tool_calls=0)", ["Triage"])
    result = await run(workflow(1), previous=stored(held))
    assert (speakers(result), result.text) == (["Triage", "Billing", "Triage"], "Done.")
    assert desk.module.calls == [("find_invoice", 7)]


@pytest.mark.parametrize("limits", [Limits(model_calls=1), Limits(tokens=1)], ids=repr)
async def test_a_conversation_stops_between_turns(desk, topology, run, limits):
    triage = handoff("Billing") if topology == "handoff" else "One."
    client = ScriptedChatClient({"Triage": [triage], "Billing": ["Two."], "Tech": ["Three."]})
    held = await run(build(desk, topology, client, limits=limits), "Go.")
    assert (held.stop_reason, speakers(held)) == (StopReason.LIMIT, ["Triage"])
    result = await run(build(desk, topology, client), previous=stored(held))
    assert [each.agent_id for each in client.requests] == speakers(result)
    assert result.turns[1].text == "Two."


async def test_the_branches_of_a_graph_share_the_count(run):
    nodes = [agent_node(name) for name in "ABCDE"]
    client = ScriptedChatClient(lambda request: request.agent_id)
    held = await run(graph(*nodes, client=client, limits=Limits(model_calls=3)), "Go.")
    assert (limit_of(held), len(client.requests)) == ("Limits(model_calls=3)", 3)
    workflow = graph(*nodes, client=client, limits=Limits(model_calls=5))
    result = await run(workflow, previous=stored(held))
    assert (speakers(result), len(client.requests)) == (list("ABCDE"), 5)


async def test_a_correction_is_a_model_call(run):
    class Count(BaseModel):
        count: int

    counter = agent_node("Counter", returns=Count)
    client = ScriptedChatClient({counter: ["Many.", Count(count=3)]})
    held = await run(graph(counter, client=client, limits=Limits(model_calls=1)), "Go.")
    assert "model_calls" in limit_of(held)
    result = await run(graph(counter, client=client), previous=stored(held))
    assert (result.output_of(counter).count, len(client.requests[-1].messages)) == (3, 3)


async def test_a_failure_outranks_a_limit_which_outranks_waiting(desk, run):
    nodes = [
        agent_node("Asks", tools=[desk.module.refund]),
        agent_node("Fails"),
        agent_node("Looks", tools=[desk.module.find_invoice]),
    ]
    client = ScriptedChatClient(
        {
            "Asks": [tool_call("refund", number=1)],
            "Fails": [OSError("down"), "Up."],
            "Looks": [tool_call("find_invoice", number=2), lambda request: results_in(request)[0]],
        }
    )
    workflow = graph(*nodes, client=client, limits=Limits(tool_calls=0))
    held = await run(workflow, previous=await failure_of(run(workflow, "Go.")))
    assert (limit_of(held), held.pending) == ("Limits(tool_calls=0)", ())
    paused = await run(graph(*nodes, client=client), previous=stored(held))
    assert [each.tool_name for each in paused.pending] == ["refund"]
    assert [turn.text for turn in paused.turns] == ["Up.", "invoice 2: 49 EUR"]


@settings(max_examples=25)
@given(
    place=st.sampled_from(PLACES),
    run=st.sampled_from([run_workflow, run_streamed]),
    replies=st.lists(st.lists(st.sampled_from([look, pay]), min_size=1, max_size=3), max_size=3),
    name=st.sampled_from(["model_calls", "tool_calls", "tokens"]),
)
async def test_a_limit_that_grows_by_one_gives_the_result_of_no_limit(place, run, replies, name):
    def decide(amount):
        return [True, Approve(arguments={"amount": amount * 10}), Deny("No."), False][amount % 4]

    async def finish(limits_at):
        office, numbers = Office(place), iter(range(1, 10))
        office.play(*[[make(next(numbers)) for make in reply] for reply in replies], "Paid.")
        result = await run(office.workflow(limits=limits_at(0)), "Go.")
        for allowed in range(1, 40):
            if result.stop_reason is not StopReason.COMPLETED:
                workflow = office.workflow(limits=limits_at(allowed))
                decisions = {each.id: decide(each.arguments["amount"]) for each in result.pending}
                result = await run(workflow, previous=stored(result), decisions=decisions)
        return result.turns, result.usage, sorted(office.ran), sorted(office.told)

    unbroken = await finish(lambda allowed: None)
    assert await finish(lambda allowed: Limits(**{name: allowed})) == unbroken


async def test_a_plain_run_is_held_to_the_limits_too(office):
    office.play(look(1), look(2), "Found.")
    await office.workflow(limits=Limits(tool_calls=office.overhead + 1)).run("Go.")
    assert office.ran == [("look", 1)]


async def test_in_a_flow_a_limit_is_a_retry():
    office = Office("pipeline")
    office.play("Hello.")
    ask = workflow_node(
        lambda _: office.workflow(limits=Limits(model_calls=0)),
        None,
        message_selector=lambda state: "Go.",
        result_writer=list.append,
    )
    flow = await FlowRunner(FlowGraph("ask").add_node("ask", ask)).run([], max_steps=1)
    assert flow.trace[0].outcome is NodeOutcome.RETRY


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("seconds", 0, ValueError),
        ("seconds", float("nan"), ValueError),
        ("seconds", "5", TypeError),
        ("tokens", -1, ValueError),
        ("model_calls", 1.5, TypeError),
        ("tool_calls", True, TypeError),
    ],
)
def test_a_bad_limit_is_named(name, value, error):
    with pytest.raises(error, match=f"{name} must be"):
        Limits(**{name: value})


def test_limits_must_be_a_limits():
    with pytest.raises(TypeError, match="limits must be"):
        graph(agent_node("A"), limits={"tokens": 100})
