"""When each tool call began, and how long it took."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

from agent_framework import tool

from needlr_core import (
    Limits,
    ToolCall,
    WorkflowFactory,
    WorkflowResult,
    agent,
    delegates_to,
    run_workflow,
    stream_workflow,
)
from needlr_core.store import Store
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.support.projects import REPOSITORY
from tests.support.runs import approve_all

NAP = 0.02


async def nap(seconds: float = NAP) -> str:
    await asyncio.sleep(seconds)
    return "Rested."


async def fail() -> str:
    await nap()
    raise OSError("Broken.")


@tool(approval_mode="always_require")
async def pay() -> str:
    return await nap()


@agent(tools=[nap, fail, pay])
class Clerk: ...


@agent
@delegates_to(Clerk)
class Boss: ...


def clerk(*replies, **options):
    client = ScriptedChatClient({Clerk: replies})
    return WorkflowFactory(client).create_sequential_workflow(Clerk, **options)


def times(calls):
    return [(call.started_at, call.duration) for call in calls]


def end_of(call):
    return call.started_at + timedelta(seconds=call.duration)


async def test_each_call_has_its_own_time_and_equality_ignores_it(run):
    result = await run(clerk(tool_call("nap"), tool_call("fail"), tool_call("gone"), "Done."), "Go")
    (turn,) = WorkflowResult.from_json(result.to_json()).turns
    napped, failed, unknown = turn.tool_calls
    assert turn.started_at <= napped.started_at < end_of(napped) <= failed.started_at
    assert end_of(failed) <= end_of(turn)
    assert min(napped.duration, failed.duration) >= NAP
    assert times([unknown]) == [(None, None)]
    assert napped == ToolCall(name="nap", result="Rested.")


async def test_events_have_the_times_of_the_result():
    events = [event async for event in stream_workflow(clerk(tool_call("nap"), "Done."), "Go")]
    (call,) = [event.tool_call for event in events if hasattr(event, "tool_call")]
    assert times([call]) == times(events[-1].result.turns[0].tool_calls)
    assert call.duration >= NAP


async def test_the_store_keeps_times_across_a_pause_and_no_model_sees_them(tmp_path):
    client = ScriptedChatClient({Clerk: [tool_call("nap"), tool_call("pay"), "Done."]})
    workflow = WorkflowFactory(client).create_sequential_workflow(Clerk)
    async with Store(tmp_path / "desk.db") as store:
        paused = await run_workflow(workflow, "Go", conversation=store.conversation("c"))
        decided_at, decisions = datetime.now(UTC), {paused.pending[0].id: True}
        await run_workflow(workflow, decisions=decisions, conversation=store.conversation("c"))
        napped, paid = (await store.conversation("c").result()).turns[0].tool_calls
    assert end_of(napped) <= decided_at <= paid.started_at
    assert min(napped.duration, paid.duration) >= NAP
    sent = json.dumps([message.to_dict() for message in client.requests[-1].messages])
    assert "Rested." in sent
    assert "duration" not in sent
    assert decided_at.date().isoformat() not in sent


async def test_a_delegation_adds_up_its_parts_without_the_wait(run):
    script = {
        Boss: [delegate(Clerk, "Pay."), "Done."],
        Clerk: [tool_call("nap"), tool_call("pay"), "Paid."],
    }
    workflow = WorkflowFactory(ScriptedChatClient(script)).create_sequential_workflow(Boss)
    paused = await run(workflow, "Go")
    paused_at = datetime.now(UTC)
    await asyncio.sleep(0.2)
    waited = datetime.now(UTC) - paused_at
    (call,) = (await run(workflow, **approve_all(paused))).turns[-1].tool_calls
    assert call.started_at < paused_at
    assert call.duration >= 2 * NAP
    assert end_of(call) + waited <= datetime.now(UTC)


async def test_an_interrupted_call_has_the_time_until_the_deadline(run):
    workflow = clerk(tool_call("nap", seconds=60), limits=Limits(seconds=0.5))
    stopped = await run(workflow, "Go")
    resumed = await run(clerk("Done."), previous=WorkflowResult.from_json(stopped.to_json()))
    (call,) = resumed.turns[0].tool_calls
    assert call.failed
    assert 0 < call.duration < 60


def test_an_old_result_has_no_times():
    stored = (REPOSITORY / "tests/fixtures/result_v1/condition.json").read_text()
    calls = [call for turn in WorkflowResult.from_json(stored).turns for call in turn.tool_calls]
    assert set(times(calls)) == {(None, None)}
