"""A conversation is kept, continued, cancelled and deleted."""

import asyncio
from contextlib import aclosing

import pytest
from agent_framework import chat_middleware

from needlr_core import (
    ConflictError,
    Limits,
    StopReason,
    WorkflowChangedError,
    WorkflowFactory,
    WorkflowRunError,
    agent,
    run_workflow,
    stream_workflow,
)
from needlr_core.store import Store
from tests.core.store.support import Basket, calls_in, contents_of, status_of
from tests.support.graphs import forever, graph, step


async def test_a_new_message_continues_in_another_store(store_url, desk, run):
    async with Store(store_url) as store:
        ticket = store.conversation("ticket")
        assert await ticket.result() is None
        await run(desk.workflow(), "add:1", conversation=ticket)
    async with Store(store_url) as store:
        ticket = store.conversation("ticket")
        result = await run(desk.workflow(), "add:2", conversation=ticket)
        assert await ticket.result() == result
        assert await status_of(store) == "ended"
    assert [m.text for m in result.history if m.role == "user"] == ["add:1", "add:2"]
    assert len(result.turns) == 1
    assert result.state_of(Basket).items == [1, 2]


async def test_a_stored_result_has_its_answer(ticket, desk):
    await desk.run(ticket, "Hello")
    assert (await ticket.result()).answer == "Echo: Hello"


async def test_with_no_input_a_waiting_run_is_returned_as_it_is(store, ticket, desk, run):
    paused = await run(desk.workflow(), "pay:1", conversation=ticket)
    assert await run(desk.workflow(), conversation=ticket) == paused
    assert (len(desk.client.requests), desk.effects) == (1, [])
    assert await status_of(store) == "waiting"


@pytest.mark.parametrize("arguments", [{}, {"decisions": {"x": True}}, {"answers": {"x": "Yes"}}])
async def test_an_unknown_or_ended_run_cannot_go_on(store, ticket, desk, run, arguments):
    with pytest.raises(ConflictError):
        await run(desk.workflow(), conversation=ticket, **arguments)
    assert await store.conversations() == []
    ended = await desk.run(ticket, "Hello")
    listed = await store.conversations()
    with pytest.raises(ConflictError):
        await run(desk.workflow(), conversation=ticket, **arguments)
    assert (await ticket.result(), await store.conversations()) == (ended, listed)


async def test_previous_and_conversation_exclude_each_other(ticket, desk, run):
    previous = await run(desk.workflow(), "Hello")
    with pytest.raises((TypeError, ValueError), match="previous"):
        await run(desk.workflow(), "Again", previous=previous, conversation=ticket)
    assert await ticket.result() is None


async def test_a_failed_run_is_stopped_and_goes_on(store, ticket, desk, run):
    with pytest.raises(WorkflowRunError) as caught:
        await run(desk.workflow(), "look:1 fail:1", conversation=ticket)
    assert await status_of(store) == "stopped"
    assert await ticket.result() == caught.value.result
    desk.client = type(desk.client)(lambda request: "Back.")
    result = await run(desk.workflow(), conversation=ticket)
    assert (result.text, calls_in(result), desk.effects) == ("Back.", [("look", False)], ["look:1"])


@pytest.mark.parametrize("message", [None, "Hello"])
async def test_a_run_at_its_limit_is_stopped_and_goes_on(store, ticket, desk, message):
    workflow = desk.workflow(limits=Limits(model_calls=1))
    result = await run_workflow(workflow, "look:1", conversation=ticket)
    assert (result.stop_reason, await status_of(store)) == (StopReason.LIMIT, "stopped")
    assert (await desk.run(ticket, message)).text == ("Echo: Hello" if message else "Done.")
    assert desk.effects == ["look:1"]


async def test_a_running_result_is_failed_and_has_the_work_so_far(store, ticket, desk):
    task = await desk.start(ticket, "look:1 hold:1")
    so_far = await ticket.result()
    assert (so_far.stop_reason, await status_of(store)) == (StopReason.FAILED, "running")
    assert "found 1" in so_far.to_json()
    desk.let_go()
    assert calls_in(await task) == [("look", False), ("hold", False)]


async def test_the_message_is_saved_before_the_first_model_call(ticket, desk):
    async def read(context, call_next):
        seen.append(await ticket.result())
        await call_next()

    seen = []

    @agent(middleware=[chat_middleware(read)])
    class Reader: ...

    workflow = WorkflowFactory(desk.client).create_sequential_workflow(Reader)
    await run_workflow(workflow, "Hello", conversation=ticket)
    assert [message.text for message in seen[0].history] == ["Hello"]


async def test_a_cancelled_task_goes_on_and_repeats_no_tool(store, ticket, desk, run):
    await desk.interrupt(ticket, "look:1 hold:1 look:2")
    assert await status_of(store) == "interrupted"
    assert (await ticket.result()).stop_reason is StopReason.FAILED
    with pytest.raises(ConflictError):
        await run(desk.workflow(), "Hello", conversation=ticket)
    result = await run(desk.workflow(), conversation=ticket)
    assert calls_in(result) == [("look", False), ("hold", True), ("look", False)]
    assert desk.effects == ["look:1", "hold:1", "look:2"]


async def test_an_approval_is_not_asked_for_again_after_an_interruption(ticket, desk):
    (request,) = (await desk.run(ticket, "pay:1 hold:1")).pending
    task = await desk.start(ticket, None, decisions={request.id: True})
    task.cancel()
    await asyncio.wait([task])
    with pytest.raises(ConflictError):
        await desk.run(ticket, decisions={request.id: True})
    assert (await desk.run(ticket)).text == "Done."
    assert desk.effects == ["pay:1", "hold:1"]


async def test_a_stream_may_be_closed_after_any_event(store, desk):
    message = "look:1 look:2"
    count = len([event async for event in stream_workflow(desk.workflow(), message)])
    for last in range(count):
        before, ticket = len(desk.effects), store.conversation(str(last), owner=str(last))
        events = stream_workflow(desk.workflow(), message, conversation=ticket)
        async with aclosing(events):
            for _ in range(last + 1):
                await anext(events)
        (info,) = await store.conversations(owner=str(last))
        assert info.status in ("interrupted", "ended")
        result = await (ticket.result() if info.status == "ended" else desk.run(ticket))
        effects = desk.effects[before:]
        assert (result.text, len(calls_in(result))) == ("Done.", 2)
        assert len(effects) == len(set(effects)) >= calls_in(result).count(("look", False))


async def test_a_task_may_be_cancelled_at_any_moment_and_leaves_no_claim(store, desk):
    for number in range(15):
        ticket = store.conversation(str(number))
        task = asyncio.create_task(desk.run(ticket, f"look:{number}"))
        await asyncio.sleep(number / 1000)
        while not task.done():  # As anyio does, which cancels each await of the clean-up too.
            task.cancel()
            await asyncio.sleep(0.001)
    async with asyncio.timeout(10):
        while await store.conversations(status="running"):
            await asyncio.sleep(0.01)
    for info in await store.conversations(status="interrupted"):
        assert (await desk.run(store.conversation(info.id))).text == "Done."
    assert len(desk.effects) == len(set(desk.effects))


async def test_the_conversation_is_free_when_the_last_event_arrives(ticket, desk):
    async for event in stream_workflow(desk.workflow(), "pay:1", conversation=ticket):
        if type(event).__name__ == "RunFinished":
            await desk.run(ticket, decisions={event.result.pending[0].id: True})
    assert (await ticket.result()).text == "Done."


async def test_each_interruption_of_a_function_is_a_new_request(ticket):
    started = asyncio.Queue()

    async def ship():
        started.put_nowait(None)
        await forever()

    async def interrupt(*message, **arguments):
        workflow = graph(step("ship", ship))
        running = run_workflow(workflow, *message, conversation=ticket, **arguments)
        task = asyncio.create_task(running)
        await asyncio.wait_for(started.get(), 30)
        task.cancel()
        await asyncio.wait([task])
        (request,) = (await run_workflow(graph(step("ship", ship)), conversation=ticket)).pending
        return request

    first = await interrupt("Go")
    second = await interrupt(decisions={first.id: True})
    with pytest.raises(ConflictError):  # A second click must not run it a third time.
        await run_workflow(graph(step("ship")), decisions={first.id: True}, conversation=ticket)
    done = await run_workflow(graph(step("ship")), decisions={second.id: True}, conversation=ticket)
    assert done.text == "ship"


async def test_a_changed_workflow_leaves_the_conversation_as_it_was(store, ticket, desk):
    @agent()
    class Stranger: ...

    paused = await desk.run(ticket, "pay:1")
    decisions = {paused.pending[0].id: True}
    changed = WorkflowFactory(desk.client).create_sequential_workflow(Stranger)
    with pytest.raises(WorkflowChangedError):
        await run_workflow(changed, decisions=decisions, conversation=ticket)
    assert (await ticket.result(), await status_of(store)) == (paused, "waiting")
    assert (await desk.run(ticket, decisions=decisions)).text == "Done."


@pytest.mark.parametrize("state", ["waiting", "interrupted", "failed"])
async def test_after_cancel_only_a_new_message_is_accepted(store, ticket, desk, state):
    pending = ()
    if state == "waiting":
        pending = (await desk.run(ticket, "look:1 pay:1,ask:1")).pending
    elif state == "interrupted":
        await desk.interrupt(ticket, "look:1 hold:1")
    else:
        with pytest.raises(WorkflowRunError):
            await desk.run(ticket, "look:1 fail:1")
    await ticket.cancel()
    await ticket.cancel()

    result, (info,) = await ticket.result(), await store.conversations()
    assert (result.stop_reason, result.pending, result.questions) == (StopReason.FAILED, (), ())
    assert "found 1" in result.to_json()
    assert (info.status, info.pending, info.questions) == ("stopped", (), ())
    for decisions in (None, {request.id: True for request in pending}):
        with pytest.raises(ConflictError):
            await desk.run(ticket, decisions=decisions)
    assert (await desk.run(ticket, "Hello")).text == "Echo: Hello"
    assert "found 1" in str([message.to_dict() for message in desk.client.requests[-1].messages])
    assert "pay:1" not in desk.effects
    assert await status_of(store) == "ended"


async def test_cancel_leaves_an_ended_or_unknown_conversation_alone(store, ticket, desk):
    await ticket.cancel()
    assert await store.conversations() == []
    result, listed = await desk.run(ticket, "Hello"), await store.conversations()
    await ticket.cancel()
    assert (await ticket.result(), await store.conversations()) == (result, listed)


async def test_delete_removes_all_of_one_conversation(store, store_url, ticket, desk):
    await ticket.delete()
    kept = await desk.run(store.conversation("other"), "Hello")
    await desk.run(ticket, "Forget me")
    paused = await desk.run(ticket, "pay:1,pay:2")
    await desk.run(ticket, decisions={paused.pending[0].id: True})
    await ticket.delete()
    assert await ticket.result() is None
    assert not any(text in contents_of(store_url) for text in (b"Forget me", b"ticket", b"pay:1"))
    assert await store.conversation("other").result() == kept
    assert len((await desk.run(ticket, "Hello")).history) == 2
