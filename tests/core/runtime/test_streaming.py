import asyncio
import json

import pytest
from agent_framework import chat_middleware
from agent_framework.exceptions import WorkflowException

from needlr_core import TextDelta, WorkflowRunError, run_workflow, stream_workflow
from needlr_core.testing import ScriptedChatClient, handoff, tool_call
from tests.support.runs import build, speakers


def script():
    return ScriptedChatClient(
        {
            "Triage": [handoff("Billing")],
            "Billing": [["One moment.", tool_call("find_invoice", number=7)], "Found it."],
        }
    )


async def test_the_events_of_a_run(desk):
    events = [event async for event in stream_workflow(desk.handoff("Triage", script()), "Help")]

    assert [(event.type, event.agent_id, event.turn_id) for event in events[:-1]] == [
        ("turn_started", "Triage", 1),
        ("handed_off", "Triage", 1),
        ("turn_completed", "Triage", 1),
        ("turn_started", "Billing", 2),
        *[("text_delta", "Billing", 2)] * 2,
        ("tool_called", "Billing", 2),
        *[("text_delta", "Billing", 2)] * 2,
        ("turn_completed", "Billing", 2),
    ]
    result = events[-1].result
    assert "".join(event.text for event in events if isinstance(event, TextDelta)) == result.text
    assert (events[1].target, events[6].tool_call) == ("Billing", result.turns[1].tool_calls[0])
    for event in events:
        assert json.loads(json.dumps(event.to_dict())) == event.to_dict()
        assert event.to_dict()["type"] == event.type
    assert events[-1].to_dict()["result"]["stop_reason"] == "completed"


async def test_a_resumed_turn_reports_only_what_is_new(desk):
    replies = [
        ["Wait.", tool_call("find_invoice", number=7)],
        tool_call("refund", number=7),
        "Done.",
    ]
    workflow = desk.handoff("Billing", ScriptedChatClient({"Billing": replies}))
    events = [event async for event in stream_workflow(workflow, "Refund")]
    paused = events[-1].result
    resumed = stream_workflow(workflow, previous=paused, decisions={paused.pending[0].id: True})
    events += [event async for event in resumed]

    calls = [event.tool_call.name for event in events if event.type == "tool_called"]
    assert calls == ["find_invoice", "refund"]
    assert "".join(event.text for event in events if event.type == "text_delta") == "Wait.\nDone."
    assert {event.turn_id for event in events if event.type != "run_finished"} == {1}


async def test_a_failure_raises_after_the_events_so_far(desk):
    client = ScriptedChatClient({"Triage": ["Hi."], "Billing": [ConnectionError()]})
    stream = stream_workflow(desk.pipeline("desk", client), "Go")
    types = [(await anext(stream)).type for _ in range(4)]
    with pytest.raises(WorkflowRunError):
        await anext(stream)
    assert types == ["turn_started", "text_delta", "turn_completed", "turn_started"]


@pytest.mark.parametrize("events_read", range(1, 10))
async def test_closing_the_stream_leaves_no_task_and_starts_no_call(desk, events_read):
    client = script()
    tasks = asyncio.all_tasks()
    stream = stream_workflow(desk.handoff("Triage", client), "Help")
    for _ in range(events_read):
        await anext(stream)
    await stream.aclose()

    calls = len(client.requests)
    assert asyncio.all_tasks() == tasks
    await asyncio.sleep(0.01)
    assert len(client.requests) == calls
    assert calls == 1 or events_read > 3


async def test_cancelling_reaches_the_model_call(desk, topology, run):
    started, cancelled = asyncio.Event(), asyncio.Event()

    @chat_middleware
    async def hang(context, call_next):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    tasks = asyncio.all_tasks()
    workflow = build(desk, topology, script(), configure=lambda cls: {"middleware": [hang]})
    task = asyncio.create_task(run(workflow, "Go"))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert cancelled.is_set()
    assert asyncio.all_tasks() == tasks


async def test_a_second_run_at_once_is_refused_and_harms_nothing(desk):
    workflow = desk.handoff("Triage", script())
    stream = stream_workflow(workflow, "First")
    await anext(stream)
    with pytest.raises(WorkflowException, match="already running"):
        await run_workflow(workflow, "Second")
    events = [event async for event in stream]
    assert speakers(events[-1].result) == ["Triage", "Billing"]
