"""Approvals wait durably, and are answered from anywhere."""

import asyncio
from contextlib import suppress
from datetime import timedelta

import pytest
from temporalio.client import Client
from temporalio.common import RetryPolicy

from needlr_core import WorkflowFactory, run_workflow
from needlr_core.temporal import get_run
from needlr_core.testing import ScriptedChatClient
from tests.support.runs import refund
from tests.support.temporal import TemporalServer

pytestmark = pytest.mark.temporal


@pytest.mark.parametrize("cached", [100, 0], ids=["cached", "replayed at every step"])
async def test_several_some_denied_and_then_another(cluster, shop, cached):
    await cluster.serve(
        ScriptedChatClient({"Billing": [[refund(1), refund(2)], refund(3), "Done."]}),
        max_cached_workflows=cached,
    )
    run = await cluster.start("billing", "Refund")
    first, second = await run.pending()
    assert (first.agent_id, first.tool_name, first.arguments) == (
        "Billing",
        "refund",
        {"number": 1},
    )
    assert first.schema["properties"]["number"]["type"] == "integer"

    for wrong in ({"nope": True}, {first.id: True}, {first.id: "no", second.id: True}, {}):
        with pytest.raises(ValueError, match=r"[Dd]ecisions|Unknown approval"):
            await run.decide(wrong)
    assert (await run.pending(), shop.module.calls) == ((first, second), [])

    await get_run(cluster.client, run.id).decide({first.id: False, second.id: True})
    while first in (requests := await run.pending()):  # Only if the worker is very slow.
        await asyncio.sleep(0.1)
    (third,) = requests
    await run.decide({third.id: True})
    assert (await run.result()).text == "Done."
    assert (await run.pending(), shop.module.calls) == ((), [("refund", 2), ("refund", 3)])


APPROVE = """
import asyncio, sys
from temporalio.client import Client
from needlr_core.temporal import get_run

async def main(address, run_id):
    run = get_run(await Client.connect(address), run_id)
    await run.decide({request.id: True for request in await run.pending()})

asyncio.run(main(*sys.argv[1:]))
"""


async def test_another_process_answers_by_the_runs_id(cluster, shop, project, server):
    await cluster.serve(ScriptedChatClient({"Billing": [refund(1), "Done."]}))
    run = await cluster.start("billing", "Refund")
    done = await asyncio.to_thread(project.python, "-c", APPROVE, server.address, run.id)
    assert done.returncode == 0, done.stderr
    assert ((await run.result()).text, shop.module.calls) == ("Done.", [("refund", 1)])


async def test_one_outlives_its_worker_and_a_restart_of_the_server(
    cluster_on, shop, tmp_path, monkeypatch
):
    monkeypatch.setattr("needlr_core.temporal.client._WORKER_WAIT_SECONDS", 0.2)
    model, server = ScriptedChatClient({"Billing": [refund(1), "Done."]}), TemporalServer(tmp_path)
    with server:
        cluster = await cluster_on(server)
        async with cluster.worker(model, max_cached_workflows=0):
            started = await cluster.start("billing", "Refund")
            before = await started.pending()
    with server:
        cluster.client = await Client.connect(server.address)
        run = get_run(cluster.client, started.id)
        assert await run.pending(wait=False) == before
        await run.decide({before[0].id: True})  # No worker is alive.
        with pytest.raises(ValueError, match="answered already"):
            await run.decide({before[0].id: False})
        async with cluster.worker(model):
            assert (await run.result()).text == "Done."
    assert (len(model.requests), shop.module.calls) == (2, [("refund", 1)])


async def test_one_that_began_in_one_process_is_answered_on_temporal(cluster, shop):
    model = ScriptedChatClient({"Billing": [refund(1), "Done."]})
    paused = await run_workflow(shop.flows.billing(WorkflowFactory(model, packages="shop")), "Go")
    await cluster.serve(model)
    result = await cluster.run("billing", previous=paused, decisions={paused.pending[0].id: True})
    assert (result.text, shop.module.calls) == ("Done.", [("refund", 1)])


async def test_an_attempt_after_a_run_timeout_shows_what_it_waits_for(cluster, shop):
    def billing(request):
        return "Done." if request.messages[1:] else refund(1)

    await cluster.serve(ScriptedChatClient({"Billing": billing}))
    retries = RetryPolicy(timedelta(milliseconds=10))
    run = await cluster.start(
        "billing", "Refund", run_timeout=timedelta(seconds=5), retry_policy=retries
    )
    first = run.handle
    while not (await first.describe()).close_time:
        await asyncio.sleep(0.1)
    while True:  # On a busy machine, the next attempt may time out too.
        (request,) = await run.pending()
        with suppress(ValueError):
            await run.decide({request.id: True})
            break
    assert (await run.result()).text == "Done."
    assert run.handle.run_id != first.run_id
