"""What is recorded of a tool call, where a sync tool runs, and the limits on a reply's calls."""

import asyncio
import json
import os
import sys
import threading
from typing import Any

import pytest
from agent_framework import (
    BaseChatClient,
    ChatResponse,
    Content,
    FunctionInvocationLayer,
    Message,
    tool,
)
from click.testing import CliRunner

from needlr_codegen.cli.commands import main
from needlr_codegen.run.display import tool_line
from needlr_core import (
    IncompleteReplyError,
    Limits,
    ToolCalled,
    ToolCallTerminationCondition,
    WorkflowFactory,
    WorkflowRunError,
    agent,
    delegates_to,
    edge_from,
    graph_node,
    run_workflow,
    stream_workflow,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.support.runs import approve_all, give_one_id, results_in, run_streamed, stored

whole_and_streamed = pytest.mark.parametrize("run", [run_workflow, run_streamed])


def clerk(tools, replies, middleware=(), **options):
    @agent(tools=tools, middleware=middleware)
    class Clerk: ...

    client = ScriptedChatClient(replies if callable(replies) else {Clerk: replies})
    return WorkflowFactory(client).create_sequential_workflow(Clerk, **options)


def divide(by: int) -> str:
    return str(6 // by)


CALLS = [
    tool_call("divide", by=2),
    tool_call("divide", by=0),
    tool_call("divide", by="many"),
    tool_call("multiply"),
]


@whole_and_streamed
async def test_a_call_says_whether_it_failed(run):
    calls = stored(await run(clerk([divide], [CALLS, "Done."]), "Go.")).turns[0].tool_calls
    assert [call.failed for call in calls] == [False, True, True, True]
    assert len({call.id for call in calls} - {""}) == 4


@whole_and_streamed
@pytest.mark.parametrize(("task", "failed"), [("Help.", False), ("Argue.", True), (" ", True)])
async def test_a_delegation_that_gives_no_answer_has_failed(run, task, failed):
    @graph_node("work")
    def read(task: str) -> str:
        return task

    @graph_node("work", after=edge_from(read).when(lambda task: task == "Help."))
    def answer(task: str) -> str:
        return "Here."

    @subworkflow(graph="work")
    class Team: ...

    @agent
    @delegates_to(Team)
    class Boss: ...

    client = ScriptedChatClient({Boss: [delegate(Team, task), "Done."]})
    factory = WorkflowFactory(client, agents=[read, answer, Team, Boss])
    result = await run(factory.create_delegation_workflow(Boss), "Go.")
    assert [call.failed for call in result.turns[-1].tool_calls] == [failed]


async def test_a_trace_and_a_live_run_mark_a_failed_call(tmp_path):
    result = await run_workflow(clerk([divide], [CALLS[:2], "Done."]), "Go.")
    (path := tmp_path / "run.json").write_text(result.to_json())
    shown = [
        CliRunner().invoke(main, ["trace", str(path), "--format", style]).stdout
        for style in ("text", "html")
    ]
    shown.append("\n".join(map(tool_line, result.turns[0].tool_calls)))
    assert [text.count("failed: Error") for text in shown] == [1, 1, 1]


async def test_events_have_the_id_and_the_failure():
    events = [event async for event in stream_workflow(clerk([divide], [CALLS, "Done."]), "Go.")]
    shown = [
        event.to_dict(private=True)["tool_call"]
        for event in events
        if isinstance(event, ToolCalled)
    ]
    calls = events[-1].result.turns[0].tool_calls
    assert [(call["id"], call["failed"]) for call in shown] == [(c.id, c.failed) for c in calls]


@whole_and_streamed
async def test_a_failure_is_still_one_after_its_reply_is_replayed(run):
    reply = [tool_call("divide", by=0), tool_call("divide", by=2)]
    held = await run(clerk([divide], [reply], limits=Limits(tool_calls=1)), "Go.")
    result = await run(clerk([divide], ["Done."]), previous=stored(held))
    assert [call.failed for call in result.turns[0].tool_calls] == [True, False]


async def test_calls_with_one_provider_id_keep_their_own_results_when_resumed():
    async def wait(steps: int) -> str:
        for _ in range(steps):
            await asyncio.sleep(0)
        return f"waited {steps}"

    reply = [tool_call("wait", steps=steps) for steps in (50, 0, 7)]
    first = clerk([wait], [reply], [give_one_id], limits=Limits(tool_calls=2))
    held = stored(await run_workflow(first, "Go."))
    result = await run_workflow(clerk([wait], ["Done."]), previous=held)
    calls = result.turns[0].tool_calls
    assert [call.result for call in calls] == ["waited 50", "waited 0", "waited 7"]


@pytest.mark.parametrize(("by", "reason"), [(0, "completed"), (2, "condition")])
async def test_a_failed_call_does_not_match_a_stop_condition(by, reason):
    stop = [ToolCallTerminationCondition("divide")]
    workflow = clerk([divide], [tool_call("divide", by=by), "Ok."], termination_conditions=stop)
    assert (await run_workflow(workflow, "Go.")).stop_reason == reason


async def test_a_sync_tool_whose_search_finds_nothing_does_not_hang_the_run():
    def find_order(number: int) -> str:
        return next(name for key, name in [(1, "lamp")] if key == number)

    replies = [tool_call("find_order", number=2), "No such order."]
    result = await run_workflow(clerk([find_order], replies, limits=Limits(seconds=20)), "Go.")
    assert (result.text, result.turns[0].tool_calls[0].failed) == ("No such order.", True)


async def test_sync_tools_do_not_lower_the_limit_of_a_map():
    everyone = threading.Barrier(40, timeout=20)

    def fetch() -> str:
        everyone.wait()
        return "page"

    @graph_node("g")
    def pages() -> list[int]:
        return list(range(40))

    @agent(tools=[fetch])
    @graph_node("g", after=edge_from(pages).each(lambda found: found, limit=40))
    class Reader: ...

    client = ScriptedChatClient(lambda seen: "Read." if seen.messages[1:] else tool_call("fetch"))
    workflow = WorkflowFactory(client, agents=[pages, Reader]).create_graph_workflow("g")
    result = await run_workflow(workflow, "Go.")
    assert {call.result for turn in result.turns for call in turn.tool_calls} == {"page"}


async def test_abandoned_sync_tools_do_not_starve_later_runs():
    release, hanging = threading.Event(), []

    def hang() -> str:
        hanging.append(True)
        release.wait(60)
        return "Late."

    pool_size = min(32, os.cpu_count() + 4)
    try:
        abandoned = clerk([hang], [[tool_call("hang")] * pool_size])
        running = asyncio.create_task(run_workflow(abandoned, "Go."))
        while len(hanging) < pool_size and not running.done():
            await asyncio.sleep(0.01)
        running.cancel()
        later = clerk([divide], [tool_call("divide", by=2), "Done."], limits=Limits(seconds=20))
        assert (await run_workflow(later, "Go.")).stop_reason == "completed"
    finally:
        release.set()


def nested(levels):
    """Arguments with this many levels, of which the object itself is the first."""
    return {"data": json.loads("[" * (levels - 1) + "]" * (levels - 1))}


@tool(approval_mode="always_require")
def keep(data: Any) -> str:
    return "Kept."


@whole_and_streamed
async def test_arguments_may_have_100_levels(run):
    paused = await run(clerk([keep], [tool_call("keep", **nested(100))]), "Go.")
    result = stored(await run(clerk([keep], ["Done."]), **approve_all(paused)))
    assert result.turns[0].tool_calls[0].arguments == nested(100)


@whole_and_streamed
@pytest.mark.parametrize("levels", [101, 600])
async def test_deeper_arguments_are_malformed_and_leave_a_result_that_can_be_stored(run, levels):
    def answer(request):
        return results_in(request)[0] if request.messages[1:] else tool_call("keep", **deep)

    deep = nested(levels)
    result = await run(clerk([keep], answer), "Go.")
    assert (stored(result), result.text) == (result, "Error: Argument parsing failed.")


@whole_and_streamed
async def test_a_reply_with_too_many_calls_fails_before_any_is_made(run):
    made = []

    async def look() -> None:
        made.append(True)

    with pytest.raises(WorkflowRunError, match="1,001 tool calls") as caught:
        await run(clerk([look], [[tool_call("look")] * 1001]), "Go.")
    assert (type(caught.value.__cause__), made) == (IncompleteReplyError, [])


async def lines_run(running):
    """How many lines of the library run. Unlike a time, it does not depend on the machine."""
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        return count if "needlr_core" in frame.f_code.co_filename else None

    tracer = sys.gettrace()
    sys.settrace(count)
    try:
        await running
    finally:
        sys.settrace(tracer)
    return lines


@whole_and_streamed
@pytest.mark.parametrize("call", [tool_call("look"), delegate("Helper", "Help.")], ids=str)
async def test_the_calls_of_one_reply_take_linear_work(run, call):
    async def look() -> str:
        return "Found."

    @agent
    class Helper: ...

    @agent(tools=[look])
    @delegates_to(Helper)
    class Caller: ...

    def running(calls):
        client = ScriptedChatClient({Caller: [[call] * calls, "Done."], Helper: lambda _: "Ok."})
        return run(WorkflowFactory(client).create_delegation_workflow(Caller), "Go.")

    await running(1)
    few, many = [await lines_run(running(calls)) for calls in (20, 200)]
    assert many < 10.5 * few


class BareClient(FunctionInvocationLayer, BaseChatClient):
    """Takes no chat middleware. It calls the tool `note` once for each of `arguments`."""

    def __init__(self, arguments):
        super().__init__()
        self._arguments = arguments

    async def _inner_get_response(self, *, messages, **_):
        calls = [
            Content.from_function_call(str(number), "note", arguments=arguments)
            for number, arguments in enumerate(self._arguments)
        ]
        reply = ["Done."] if messages[-1].role == "tool" else calls
        return ChatResponse(messages=Message("assistant", reply))


def bare_workflow(arguments, notes):
    def note(items: list) -> None:
        notes.append(items)

    @agent(tools=[note])
    class Writer: ...

    return WorkflowFactory(BareClient(arguments), agents=[]).create_sequential_workflow(Writer)


async def test_a_client_without_chat_middleware_has_the_limit_on_calls():
    notes = []
    with pytest.raises(WorkflowRunError, match="1,001 tool calls"):
        await run_workflow(bare_workflow(['{"items": []}'] * 1001, notes), "Go.")
    assert notes == []


async def test_a_client_without_chat_middleware_has_the_limit_on_levels():
    notes, deep = [], '{"items": ' + "[" * 101 + "]" * 101 + "}"
    result = await run_workflow(bare_workflow([deep, '{"items": [1]}'], notes), "Go.")
    assert (result.text, notes) == ("Done.", [[1]])


def test_a_client_without_chat_middleware_cannot_delegate():
    @agent
    class Helper: ...

    @agent
    @delegates_to(Helper)
    class Boss: ...

    with pytest.raises(TypeError, match="Boss delegates, so its client must have ChatMiddleware"):
        WorkflowFactory(BareClient([]), agents=[Boss, Helper]).create_delegation_workflow(Boss)
