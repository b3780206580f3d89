"""Failures, approvals, stop conditions and cancellation."""

import asyncio
import json
from contextlib import aclosing
from itertools import count

import pytest
from agent_framework import tool

from needlr_core import (
    FormatError,
    StopReason,
    WorkflowResult,
    WorkflowRunError,
    edge_from,
    run_workflow,
    stream_workflow,
)
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.support.graphs import AnsweringClient, agent_node, broken, forever, graph, node, step
from tests.support.runs import approve_all, failure_of, speakers


@tool(approval_mode="always_require")
def pay() -> str:
    return "paid"


async def payer(_, messages):
    return "Paid." if messages[-1].role == "tool" else tool_call("pay")


async def test_two_branches_ask_for_the_same_tool_and_hold_up_only_what_follows(run):
    a, b, free = agent_node("A", tools=[pay]), agent_node("B", tools=[pay]), step("free")
    members = a, b, free, step("join", after=[a, b, free]), step("next", after=free)
    paused = await run(graph(*members, client=AnsweringClient(payer)), "Go.")
    assert (speakers(paused), len({each.id for each in paused.pending})) == (["free", "next"], 2)

    decisions = {each.id: each.agent_id == "A" for each in paused.pending}
    workflow = graph(*members, client=AnsweringClient(payer))
    result = await run(workflow, **{**approve_all(paused), "decisions": decisions})
    assert speakers(result) == ["A", "B", "free", "join", "next"]
    assert [len(turn.tool_calls) for turn in result.turns[:2]] == [1, 0]


async def test_a_failure_outranks_waiting_which_comes_back_after_the_retry(run):
    a, b = agent_node("A", tools=[pay]), agent_node("B")
    client = ScriptedChatClient({a: [tool_call("pay"), "Paid."], b: [OSError("down"), "Up."]})
    failed = await failure_of(run(graph(a, b, client=client), "Go."))
    assert (failed.stop_reason, failed.pending) == (StopReason.FAILED, ())
    paused = await run(graph(a, b, client=client), previous=failed)
    assert speakers(await run(graph(a, b, client=client), **approve_all(paused))) == ["A", "B"]
    assert len(client.requests) == 4


async def test_a_node_that_fails_at_once_is_stored_with_its_start_time():
    a = agent_node("A")
    client = ScriptedChatClient({a: [OSError("down")]})
    failed = await failure_of(run_workflow(graph(a, client=client), "Go."))
    assert '"started_at"' in failed.to_json()


async def test_what_is_no_exception_passes_through_a_graph():
    class Quit(BaseException): ...

    async def quits() -> str:
        raise Quit

    with pytest.raises(Quit):
        await run_workflow(graph(node()(quits)), "Go.")


async def test_a_new_message_drops_a_paused_run(run):
    a = agent_node("A", tools=[pay])
    client = ScriptedChatClient({a: [tool_call("pay"), "Fine."]})
    paused = await run(graph(a, client=client), "Pay.")
    result = await run(graph(a, client=client), "Never mind.", previous=paused)
    assert [each.text for each in result.history] == ["Pay.", "Never mind.", "Fine."]
    assert result.turns[0].tool_calls == ()


async def test_a_client_that_raises_cancelled_error_is_a_failure(run):
    a = agent_node("A")
    client = ScriptedChatClient({a: [asyncio.CancelledError()]})
    with pytest.raises(WorkflowRunError, match=r"A failed.*cancelled"):
        await run(graph(a, step("b", after=a), client=client), "Go.")


async def test_a_timeout_and_a_wrong_return_value_fail_their_nodes(run):
    @node(optional=True)
    def wrong() -> int:
        return "seven"

    slow = step("slow", forever, timeout=0.01, optional=True)
    result = await run(graph(slow, wrong, step("next", after=[slow, wrong])), "Go.")
    assert speakers(result) == ["slow", "wrong"]
    assert "0.01 seconds" in result.turns[0].error
    assert "valid integer" in result.turns[1].error


async def test_a_stop_condition_cancels_the_turns_under_way():
    class AtOnce:
        def should_terminate(self, context):
            return context.output == "fast"

    fast = step("fast")
    workflow = graph(
        step("busy", forever), fast, step("z", after=fast), termination_conditions=[AtOnce()]
    )
    *events, last = [event async for event in stream_workflow(workflow, "Go.")]
    assert (last.result.stop_reason, speakers(last.result)) == (StopReason.CONDITION, ["fast"])
    assert [each.agent_id for each in events if each.type == "turn_cancelled"] == ["busy"]


def endless_graph():
    async def answer(*_):
        return "Some words."

    root = agent_node("Root")
    each = agent_node("Each", after=edge_from(root).each(str.split))
    loser = step("loser", forever)
    race = step("race", after=[each, loser], join="race")
    return graph(
        root, each, loser, race, step("end", forever, after=race), client=AnsweringClient(answer)
    )


async def test_closing_a_stream_at_any_event_leaves_no_task():
    for length in count(1):
        async with aclosing(stream_workflow(endless_graph(), "Go.")) as events:
            last = [await anext(events) for _ in range(length)][-1]
        assert asyncio.all_tasks() == {asyncio.current_task()}
        if last.agent_id == "end":
            break


@pytest.mark.parametrize("is_plain", [False, True])
async def test_cancelling_a_run_at_any_step_leaves_no_task(is_plain):
    async def start():
        workflow = endless_graph()
        await (workflow.run("Go.") if is_plain else run_workflow(workflow, "Go."))

    for steps in range(1, 60):
        task = asyncio.create_task(start())
        for _ in range(steps):
            await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert asyncio.all_tasks() == {asyncio.current_task()}, steps


def with_first_visit(**changes):
    return lambda ledger: ledger["visits"][0].update(changes)


DAMAGE = {
    "no visits list": lambda ledger: ledger.update(visits=7),
    "no prompt": lambda ledger: ledger.pop("prompt"),
    "another graph": lambda ledger: ledger.update(graph="other"),
    "a visit twice": lambda ledger: ledger["visits"].append(ledger["visits"][0]),
    "unknown winner": lambda ledger: ledger["winners"].update(
        dict.fromkeys(ledger["winners"], "x")
    ),
    "unknown node": with_first_visit(node_id="gone"),
    "a round outside any loop": with_first_visit(rounds=[1]),
    "an item outside any map": with_first_visit(item=0),
    "a choice with no turn": with_first_visit(turns=[]),
    "unknown target": with_first_visit(choice={"targets": ["gone"]}),
    "unknown head": with_first_visit(choice={"targets": [], "back_to": "gone"}),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
async def test_a_damaged_ledger_is_refused(damage):
    a, b = step("a"), step("b", forever)
    members = a, b, step("race", broken, after=[a, b], join="race")
    data = json.loads((await failure_of(run_workflow(graph(*members), "Go."))).to_json())
    damage(data["cursor"])
    with pytest.raises((FormatError, ValueError), match=r"damaged|That run"):
        await run_workflow(graph(*members), previous=WorkflowResult.from_json(json.dumps(data)))
