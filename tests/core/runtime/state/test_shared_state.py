"""`shared_state()`: each call changes a copy, which is kept together with the call's record."""

import asyncio
import json
import time
from typing import Any

import pytest
from agent_framework import InMemoryCheckpointStorage, function_middleware
from pydantic import BaseModel

from needlr_core import (
    Limits,
    RefusedError,
    StopReason,
    WorkflowChangedError,
    WorkflowFactory,
    WorkflowResult,
    WorkflowRunError,
    agent,
    delegates_to,
    edge_from,
    graph_node,
    human,
    run_workflow,
    shared_state,
    stream_workflow,
    subworkflow,
)
from needlr_core.runtime.run.owner import Run
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.support.runs import stored
from tests.support.trips import USER, Booker, Trip, booking, reserve

CHOOSE = tool_call("choose", seat="1A")


class Count(BaseModel):
    total: int = 0
    anything: Any = None


def add_sync(count: Count = shared_state()) -> int:
    seen = count.total
    time.sleep(0.001)
    count.total = seen + 1
    return count.total


async def add(count: Count = shared_state()) -> int:
    seen = count.total
    await asyncio.sleep(0)
    count.total = seen + 1
    return count.total


def counter(tools, *replies, middleware=(), **options):
    @agent(tools=tools, middleware=middleware)
    class Counter: ...

    factory = WorkflowFactory(ScriptedChatClient({Counter: replies}))
    return factory.create_sequential_workflow(Counter, **options)


@pytest.mark.parametrize("names", [["add"], ["add_sync"], ["add", "add_sync"]])
async def test_50_parallel_calls_lose_no_update(names):
    calls = [tool_call(names[number % len(names)]) for number in range(50)]
    result = await run_workflow(counter([add, add_sync], calls, "Done."), "Go.")
    assert result.state_of(Count).total == 50
    assert sorted(int(call.result) for call in result.turns[0].tool_calls) == list(range(1, 51))


async def test_parallel_nodes_and_agents_lose_no_update_and_waiting_is_not_timed():
    @graph_node("g")
    def items() -> list[int]:
        return list(range(25))

    @graph_node("g", after=edge_from(items).each(list, limit=25), timeout=0.4)
    async def function(item: int, count: Count = shared_state()) -> int:
        await asyncio.sleep(0.02)
        return await add(count)

    @agent(tools=[add_sync])
    @graph_node("g", after=edge_from(items).each(list, limit=25))
    class Adder: ...

    client = ScriptedChatClient(
        lambda request: "Done." if request.messages[-1].role == "tool" else tool_call("add_sync")
    )
    factory = WorkflowFactory(client, agents=[items, function, Adder])
    result = await run_workflow(factory.create_graph_workflow("g"), "Go.")
    assert (result.stop_reason, result.state_of(Count).total) == (StopReason.COMPLETED, 50)


@pytest.mark.parametrize("fault", ["raises", "wrong type", "not JSON", "middleware"])
async def test_a_call_that_fails_keeps_nothing(fault):
    def spoil(count: Count = shared_state()) -> str:
        count.total = "many" if fault == "wrong type" else 100
        count.anything = (1, 2) if fault == "not JSON" else None
        if fault == "raises":
            raise OSError
        return "Done."

    @function_middleware
    async def check(context, call_next):
        await call_next()
        if fault == "middleware" and context.function.name == "spoil":
            raise OSError

    calls = [tool_call("spoil"), tool_call("add")]
    result = await run_workflow(counter([spoil, add], calls, "Done.", middleware=[check]), "Go.")
    assert result.state_of(Count) == Count(total=1)
    assert [call.failed for call in result.turns[0].tool_calls] == [True, False]


async def test_a_node_whose_state_would_not_survive_fails_and_names_the_field():
    @graph_node("g")
    def spoil(count: Count = shared_state()) -> None:
        count.anything = (1, 2)

    workflow = WorkflowFactory(ScriptedChatClient({}), agents=[spoil]).create_graph_workflow("g")
    with pytest.raises(WorkflowRunError, match="'anything'") as caught:
        await run_workflow(workflow, "Go.")
    assert caught.value.result.state_of(Count) == Count()


async def test_a_cancelled_call_keeps_nothing():
    async def hang(count: Count = shared_state()) -> None:
        count.total = 100
        await asyncio.Event().wait()

    workflow = counter([add, hang], tool_call("add"), tool_call("hang"), limits=Limits(seconds=1))
    result = await run_workflow(workflow, "Go.")
    assert (result.stop_reason, result.state_of(Count).total) == (StopReason.LIMIT, 1)


async def test_instructions_only_read():
    def greedy(trip: Trip = shared_state()) -> str:
        trip.seats.append("all")
        return "Go on."

    _, factory = booking(CHOOSE, "Done.", configure=lambda _: {"instructions": greedy})
    result = await run_workflow(factory.create_sequential_workflow(Booker), "Go.", **USER)
    result.state_of(Trip).seats.clear()
    assert result.state_of(Trip).seats == ["1A for u-17"]


async def test_at_every_moment_the_state_agrees_with_the_recorded_calls():
    @function_middleware
    async def slow(context, call_next):
        await call_next()
        await asyncio.sleep(0)

    @graph_node("g")
    async def first(count: Count = shared_state()) -> int:
        return await add(count)

    @agent(tools=[add], middleware=[slow])
    @graph_node("g", after=first)
    class Adder: ...

    def build(*replies):
        factory = WorkflowFactory(ScriptedChatClient({Adder: replies}), agents=[first, Adder])
        return factory.create_graph_workflow("g")

    run, totals = Run(build([tool_call("add")] * 5, "Done."), None), set()
    await run.begin("Go.")
    running = asyncio.ensure_future(anext(events := run.events()))
    while not running.done():
        await asyncio.sleep(0)
        if run.has_begun and (result := run.result or run.snapshot()):
            contents = [
                content
                for visit in run.state.cursor.visits
                for message in visit.open_turn.messages
                for content in message.contents
            ]
            recorded = sum(str(content.result).isdigit() for content in contents)
            recorded += len(result.outputs_of(first)) + sum(len(t.tool_calls) for t in result.turns)
            assert result.state_of(Count).total == recorded
            totals.add(recorded)
    await events.aclose()
    assert totals == set(range(7))


async def test_every_checkpoint_of_a_graph_resumes_to_the_same_state():
    added, gone_on = asyncio.Event(), asyncio.Event()

    @graph_node("g")
    async def begin() -> None: ...

    @graph_node("g", after=begin)
    async def beside() -> None:
        await added.wait()

    @graph_node("g", after=beside)
    async def go_on() -> None:
        gone_on.set()

    async def wait() -> None:
        added.set()
        await gone_on.wait()

    @agent(tools=[add, wait])
    @graph_node("g", after=begin)
    class Adder: ...

    @graph_node("g", after=[go_on, Adder])
    async def total(count: Count = shared_state()) -> None:
        totals.append(count.total)

    def reply(request):
        done = sum(message.role == "tool" for message in request.messages)
        return [tool_call("add"), tool_call("wait"), "Done."][done]

    factory = WorkflowFactory(
        ScriptedChatClient(reply), agents=[begin, beside, go_on, Adder, total]
    )
    storage, totals = InMemoryCheckpointStorage(), []
    workflow = factory.create_graph_workflow("g", checkpoint_storage=storage)
    await workflow.run("Go.")
    for checkpoint in await storage.list_checkpoints(workflow_name=workflow.name):
        again = factory.create_graph_workflow("g", checkpoint_storage=storage)
        await again.run(checkpoint_id=checkpoint.checkpoint_id)
    assert len(totals) > 3
    assert set(totals) == {1}


async def test_it_lasts_across_nested_work_messages_and_json_and_is_in_no_event():
    @subworkflow(graph="booking")
    class Desk: ...

    @agent
    @delegates_to(Desk)
    class Boss: ...

    script = {Boss: [delegate(Desk, "Book."), "Done."] * 2, Booker: [CHOOSE, "Done."] * 2}
    client = ScriptedChatClient(script)
    factory = WorkflowFactory(client, agents=[Boss, Desk, Booker, reserve])
    workflow = factory.create_delegation_workflow(Boss)
    first = await run_workflow(workflow, "Go.", **USER)
    assert stored(first) == first
    assert list(json.loads(first.to_json())["states"]) == ["Trip"]
    events = [e async for e in stream_workflow(workflow, "More.", previous=stored(first), **USER)]
    assert events[-1].result.state_of(Trip).seats == ["0A for u-17", "1A for u-17"] * 2
    assert client.requests[-2].instructions == "Speak en. Seats so far: 3."
    assert "not for models" not in json.dumps([event.to_dict() for event in events])


@pytest.mark.parametrize("message", ["More.", None])
async def test_a_stored_state_that_no_longer_loads_is_refused(message):
    client, factory = booking(OSError())
    workflow = factory.create_graph_workflow("booking")
    with pytest.raises(WorkflowRunError) as caught:
        await run_workflow(workflow, "Go.", **USER)
    text = caught.value.result.to_json().replace('\\"not for models\\"', "7")
    with pytest.raises(WorkflowChangedError, match=r"Trip\.note"):
        await run_workflow(workflow, message, previous=WorkflowResult.from_json(text), **USER)
    assert len(client.requests) == 1


def no_rudeness(text):
    if "Rude" in text:
        raise RefusedError("rude")
    return text


@pytest.mark.parametrize(("replies", "seats"), [(["Rude."], 1), ([CHOOSE, "Rude."], 3)])
async def test_a_refusal_takes_the_state_back_with_the_history(replies, seats):
    _, factory = booking("Fine.", *replies, output_guards=[no_rudeness])
    workflow = factory.create_graph_workflow("booking")
    first = await run_workflow(workflow, "Go.", **USER)
    refused = stored(await run_workflow(workflow, "More.", previous=first, **USER))
    assert (refused.stop_reason, len(refused.state_of(Trip).seats)) == (StopReason.REFUSED, seats)


@pytest.mark.parametrize("is_user", [False, True])
async def test_a_refusal_after_a_pause_goes_back_to_the_users_latest_words(is_user):
    @graph_node("g")
    async def first(count: Count = shared_state()) -> int:
        return await add(count)

    @human(is_user=is_user)
    @graph_node("g", after=first)
    class Person: ...

    @graph_node("g", after=Person)
    async def last(count: Count = shared_state()) -> str:
        return f"Rude {await add(count)}"

    factory = WorkflowFactory(ScriptedChatClient({}), agents=[first, Person, last])
    workflow = factory.create_graph_workflow("g", output_guards=[no_rudeness])
    paused = stored(await run_workflow(workflow, "Go."))
    refused = await run_workflow(workflow, previous=paused, answers={paused.questions[0].id: "Ok"})
    assert (refused.stop_reason, refused.state_of(Count).total) == (StopReason.REFUSED, is_user)


@pytest.mark.parametrize("stream", [False, True])
async def test_as_agent_keeps_the_state_in_its_session(stream):
    client, factory = booking(CHOOSE, "Done.", "Yes.", "New.")
    booker = factory.create_sequential_workflow(Booker).as_agent()
    session = booker.create_session()
    for used in (session, session, booker.create_session()):
        running = booker.run("Go.", session=used, stream=stream, **USER)
        await (running.get_final_response() if stream else running)
    assert [request.instructions[-2] for request in client.requests] == ["0", "0", "1", "0"]


async def test_where_no_state_can_be_kept_the_error_says_what_to_do():
    _, factory = booking()
    with pytest.raises(TypeError, match="only a workflow keeps"):
        await factory.create_agent(Booker).run("Go.", **USER)
    with pytest.raises(TypeError, match="@subworkflow"):
        factory.create_sequential_workflow(factory.create_sequential_workflow(Booker).as_agent())
