"""A conversation has one writer, also among real processes that die, freeze or race."""

import asyncio
import os
import signal
from collections import Counter

import pytest

from needlr_core import ConflictError, StopReason
from needlr_core.store import Store
from tests.core.store.support import LEASE, calls_in, sql, status_of, until_status


async def ended(processes):
    for process in processes:
        await asyncio.to_thread(process.join, 60)
    assert {process.exitcode for process in processes} == {0}


async def test_a_running_conversation_refuses_all_other_calls(store, ticket, desk, run):
    task = await desk.start(ticket)
    for arguments in ({"message": "Hello"}, {}, {"decisions": {"x": True}}):
        with pytest.raises(ConflictError):
            await run(desk.workflow(), conversation=ticket, **arguments)
    with pytest.raises(ConflictError):
        await ticket.delete()
    assert (await desk.run(store.conversation("other"), "Hello")).text == "Echo: Hello"
    desk.let_go()
    assert await task == await ticket.result()


async def test_of_many_first_messages_one_runs(ticket, desk):
    tasks = [asyncio.create_task(desk.run(ticket, "hold:1")) for _ in range(8)]
    async with asyncio.timeout(30):
        while sum(task.done() for task in tasks) < 7:
            await asyncio.sleep(0.01)
    desk.let_go()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert sum(isinstance(outcome, ConflictError) for outcome in outcomes) == 7
    assert desk.effects == ["hold:1"]


async def test_many_conversations_run_at_once(store, desk):
    tickets = [store.conversation(str(number)) for number in range(40)]
    results = await asyncio.gather(*(desk.run(t, f"look:{n}") for n, t in enumerate(tickets)))
    assert [await ticket.result() for ticket in tickets] == results


async def test_a_killed_writer_is_taken_over_after_its_lease(store, ticket, desk, spawn):
    (writer,) = spawn(("ticket", "look:1 hold:1 look:2", {}))
    await desk.until("hold:1")
    assert await status_of(store) == "running"
    writer.kill()
    await until_status(store, "interrupted")
    assert await store.conversations(status="running") == []
    assert len(await store.conversations(status="interrupted")) == 1
    with pytest.raises(ConflictError):
        await desk.run(ticket, "Hello")
    assert calls_in(await desk.run(ticket)) == [("look", False), ("hold", True), ("look", False)]
    assert desk.effects == ["look:1", "hold:1", "look:2"]


@pytest.mark.parametrize("meanwhile", ["continued", "replaced"])
async def test_a_frozen_writer_loses_its_claim(store, ticket, desk, spawn, meanwhile):
    (writer,) = spawn(("ticket", "hold:1 look:2", {}))
    await desk.until("hold:1")
    os.kill(writer.pid, signal.SIGSTOP)
    await until_status(store, "interrupted")
    if meanwhile == "replaced":
        await ticket.delete()
    result = await desk.run(ticket, "look:2" if meanwhile == "replaced" else None)
    desk.let_go()
    os.kill(writer.pid, signal.SIGCONT)
    await ended([writer])
    assert desk.effects == ["hold:1", "look:2", "ConflictError"]
    assert (await ticket.result(), await status_of(store)) == (result, "ended")


@pytest.mark.postgres
@pytest.mark.parametrize("store_url", ["postgres"], indirect=True)
async def test_a_writer_that_freezes_during_a_save_is_taken_over(store, store_url, desk, spawn):
    holds_a_lock = (
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() "
        "AND state = 'idle in transaction' AND backend_xid IS NOT NULL"
    )
    (writer,) = spawn(("ticket", " ".join([",".join(["look:1"] * 20)] * 30), {}))
    await desk.until("look:1")
    async with asyncio.timeout(20):
        while True:
            os.kill(writer.pid, signal.SIGSTOP)
            if sql(store_url, holds_a_lock):
                break
            os.kill(writer.pid, signal.SIGCONT)
            await asyncio.sleep(0.001)
    await until_status(store, "interrupted")
    await asyncio.wait_for(store.conversation("ticket").cancel(), 20)
    assert await status_of(store) == "stopped"


async def test_a_blocked_event_loop_keeps_its_claim(store, ticket, desk, spawn):
    writers = spawn(("ticket", "block:1", {}))
    await desk.until("block:1")
    await asyncio.sleep(1.5 * LEASE)
    assert await status_of(store) == "running"
    with pytest.raises(ConflictError):
        await desk.run(ticket)
    desk.let_go()
    await ended(writers)
    assert desk.effects == ["block:1", "completed"]


async def test_cancel_ends_a_run_in_another_process(store, ticket, desk, spawn):
    writers = spawn(("ticket", "look:1 hold:1 look:2", {}))
    await desk.until("hold:1")
    await ticket.cancel()
    await ended(writers)  # Although its tool would wait for ever.
    assert desk.effects == ["look:1", "hold:1", "ConflictError"]
    result = await ticket.result()
    assert (result.stop_reason, await status_of(store)) == (StopReason.FAILED, "stopped")
    assert "found 1" in result.to_json()
    with pytest.raises(ConflictError):
        await desk.run(ticket)


async def test_a_cancelled_writer_runs_no_further_tool(ticket, desk, run):
    task = asyncio.create_task(run(desk.workflow(), "hold:1 look:2", conversation=ticket))
    await desk.until("hold:1")
    await ticket.cancel()
    newer = await desk.run(ticket, "Hello")
    desk.let_go()
    with pytest.raises(ConflictError):
        await task
    assert (desk.effects, await ticket.result()) == (["hold:1"], newer)


async def test_of_many_processes_that_decide_one_approval_one_wins(ticket, desk, spawn):
    (request,) = (await desk.run(ticket, "pay:1")).pending
    await ended(spawn(*[("ticket", None, {"decisions": {request.id: True}})] * 8))
    assert Counter(desk.effects) == {"pay:1": 1, "completed": 1, "ConflictError": 7}


async def test_of_many_processes_that_decide_one_of_two_approvals_one_wins(ticket, desk, spawn):
    request, _ = (await desk.run(ticket, "pay:1,pay:2")).pending
    await ended(spawn(*[("ticket", None, {"decisions": {request.id: n > 2}}) for n in range(6)]))
    assert Counter(desk.effects) == {"awaiting_approval": 1, "ConflictError": 5}


async def test_processes_that_decide_different_approvals_never_conflict(ticket, desk, spawn):
    payments = [f"pay:{number}" for number in range(1, 7)]
    pending = (await desk.run(ticket, ",".join(payments))).pending
    await ended(spawn(*[("ticket", None, {"decisions": {one.id: True}}) for one in pending]))
    assert Counter(desk.effects) == Counter([*payments, "completed", *["awaiting_approval"] * 5])


async def test_many_processes_create_the_tables_at_once(store_url, desk, spawn):
    await ended(spawn(*[(str(number), "Hello", {}) for number in range(8)]))
    async with Store(store_url) as store:
        assert len(await store.conversations(status="ended")) == 8


async def test_a_run_keeps_its_claim_when_its_store_is_closed(store, store_url, desk):
    async with Store(store_url, lease=LEASE) as closing:
        task = await desk.start(closing.conversation("ticket"), "hold:1 look:2")
    await asyncio.sleep(1.2 * LEASE)
    desk.let_go()
    assert await task == await store.conversation("ticket").result()
    await closing.close()
