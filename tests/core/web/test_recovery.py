"""A run belongs to the server, and outlives its client and its process."""

import asyncio

import pytest
from fastapi import FastAPI

from needlr_core import run_workflow
from needlr_core.web import runner
from tests.core.store.support import LEASE, shipping, status_of, until_status
from tests.core.web.desk_app import Person, app_of, running


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(runner, "_GRACE", 0.01)


async def test_a_run_goes_on_when_its_client_leaves(desk, store):
    async with running(app_of(desk, store)) as app:
        ann = Person(app, "ann")
        reply = asyncio.create_task(ann.say("hold:1 look:2"))
        await desk.until("hold:1")
        reply.cancel()
        await asyncio.wait([reply])

        assert await status_of(store) == "running"
        desk.let_go()
        await ann.until("ended")
        assert desk.effects == ["hold:1", "look:2"]


async def test_another_server_goes_on_after_a_decision_and_a_shutdown(desk, store):
    tasks = asyncio.all_tasks()
    async with running(app_of(desk, store)) as app:
        await Person(app, "ann").say("pay:1 hold:1 look:2")
        rita = Person(app, "rita", is_reviewer=True)
        await rita.decide(*await rita.inbox(), approved=True)
        await desk.until("hold:1")
    assert asyncio.all_tasks() == tasks
    assert await status_of(store) == "interrupted"

    async def request_data(owner, tenant):
        return {"token": f" for {owner}"}

    first, second = (app_of(desk, store, request_data=request_data) for _ in range(2))
    async with running(first), running(second):
        await until_status(store, "ended")
        assert await Person(first, "ann").texts() == ["pay:1 hold:1 look:2", "Done."]
    assert desk.effects == ["pay:1", "hold:1", "look:2 for ann"]


async def test_a_shutdown_lets_a_short_run_finish(desk, store, monkeypatch):
    monkeypatch.setattr(runner, "_GRACE", 20)
    async with running(app_of(desk, store)) as app:
        reply = asyncio.create_task(Person(app, "ann").say("hold:1"))
        await desk.until("hold:1")
        asyncio.get_running_loop().call_later(0.1, desk.let_go)

    assert (await reply)["outcome"]["type"] == "success"


async def test_a_mounted_app_begins_at_its_first_request(desk, store):
    await desk.interrupt(store.conversation("c", owner="ann"), "hold:1 look:2")
    outer, inner = FastAPI(), app_of(desk, store)
    outer.mount("/help", inner)

    await Person(outer, "ann", prefix="/help").until("ended")

    assert desk.effects == ["hold:1", "look:2"]
    async with running(inner):  # Only to end its work before the test does.
        pass


async def test_a_run_is_continued_three_times_in_a_row_and_then_only_when_asked(desk, store):
    message = " ".join(f"hold:{number}" for number in range(1, 7))
    await desk.interrupt(store.conversation("c", owner="ann"), message)
    for number in (2, 3, 4):
        async with running(app_of(desk, store)):
            await desk.until(f"hold:{number}")

    async with running(app_of(desk, store)) as app:
        ann = Person(app, "ann")
        assert (await ann.until("stopped"))["can_retry"]
        assert desk.effects[-1] == "hold:4"
        await ann.post("/conversations/c/retry")
        await desk.until("hold:5")
    async with running(app_of(desk, store)):
        await desk.until("hold:6")


async def test_a_run_that_cannot_be_continued_is_stopped(desk, store, caplog):
    await desk.interrupt(store.conversation("c", owner="ann"))

    def request_data(owner, tenant):
        raise ValueError("The account is closed.")

    async with running(app_of(desk, store, request_data=request_data)) as app:
        await until_status(store, "stopped")
        assert caplog.text.count("ValueError: The account is closed.") >= 3
        reply = await Person(app, "ann").post("/conversations/c/retry")

    assert reply.status_code == 500
    assert "account" not in reply.text


async def test_the_runs_of_other_workflows_are_left_alone(desk, store):
    conversation = store.conversation("c", owner="ann")
    task = asyncio.create_task(run_workflow(shipping(desk), "Go", conversation=conversation))
    await desk.until("ship")
    task.cancel()
    await asyncio.wait([task])

    async with running(app_of(desk, store)):
        await asyncio.sleep(LEASE * 1.5)

    assert await status_of(store) == "interrupted"
