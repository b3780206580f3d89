"""Graphs on Temporal: the same result as in one process, whatever happens to the workers."""

import asyncio
import threading
from collections import Counter

import pytest

from needlr_core import WorkflowFactory, run_workflow
from tests.core.temporal import graphs, unfinished
from tests.core.temporal.support import add_graphs, failure_of, replay, save_history
from tests.support.openai_server import OpenAIServer

pytestmark = pytest.mark.temporal


@pytest.fixture
def claims(shop, project):
    return add_graphs(project, graphs.SOURCE)


async def test_a_map_a_race_a_loop_and_two_approvals_survive_a_killed_worker(
    cluster, claims, shop, project
):
    order, data = claims.Order(customer="c-1"), {"function_invocation_kwargs": graphs.USER}
    with OpenAIServer(graphs.reply_to) as here:
        factory = WorkflowFactory(here.client(), packages="shop")
        local = await run_workflow(claims.claims(factory), order, **data)
        decisions = {request.id: True for request in local.pending}
        local = await run_workflow(
            claims.claims(factory), previous=local, decisions=decisions, **data
        )

    in_flight, killed = threading.Event(), threading.Event()

    def stall_in_round_2(body):
        if (reply := graphs.reply_to(body)) == "Draft 2":
            in_flight.set()
            killed.wait(60)
        return reply

    with OpenAIServer(stall_in_round_2) as there:
        first = await cluster.spawn(there.url, heartbeat_seconds=60)
        run = await cluster.start(claims.claims, order, **data)
        requests = await run.pending()
        assert [each.arguments for each in requests] == [{"number": 7}, {"number": 8}]
        await run.decide({request.id: True for request in requests})
        assert await asyncio.to_thread(in_flight.wait, 60)
        first.kill()
        await first.wait()
        killed.set()
        # In place of a short heartbeat timeout, which would also take a busy worker for dead.
        await cluster.client.get_async_activity_handle(
            workflow_id=run.id, run_id=None, activity_id="Writer@2:Writer/model/1"
        ).fail(ConnectionError("The worker is gone"))
        await cluster.spawn(there.url, heartbeat_seconds=60)
        durable = await asyncio.wait_for(run.result(), 120)

    assert durable.text == "Draft 2, from support"
    assert durable.output_of(claims.total) == 150
    assert durable.outputs_of(claims.Critic) == local.outputs_of(claims.Critic)
    for field in ("turns", "stop_reason", "usage"):
        assert getattr(durable, field) == getattr(local, field)
    calls = [line.split()[1:] for line in project.read("tools.log").splitlines()]
    assert sorted(calls) == sorted([name, str(value)] for name, value in shop.module.calls)
    # Only the call that was in flight is made again.
    replies = [Counter(map(str, map(graphs.reply_to, each.requests))) for each in (here, there)]
    assert replies[1] == replies[0] + Counter(["Draft 2"])
    saved = await save_history(run, project)
    outcome = await asyncio.to_thread(replay, project, saved, seed=1)
    assert outcome == {"history_v2/run": "NoneType", "calls": "0"}


@pytest.mark.parametrize(
    ("name", "reason"), [("refused", "max_iterations"), ("unfinished", "incomplete")]
)
async def test_work_that_was_never_approved_goes_no_further(cluster, shop, project, name, reason):
    flow = getattr(add_graphs(project, graphs.SOURCE + unfinished.SOURCE), name)
    with OpenAIServer(unfinished.reply_to) as model:
        await cluster.serve(model.client(), workflows=[flow])
        result = await cluster.run(flow, "Go")
    assert (result.stop_reason, result.text, shop.module.calls) == (reason, "", [])


async def test_a_missing_keyword_fails_the_run_before_any_node(cluster, claims, shop):
    with OpenAIServer([]) as model:
        await cluster.serve(model.client(), workflows=[claims.claims])
        run = await cluster.start(claims.claims, graphs.ORDER)
        await failure_of(run.result(), "The function send needs 'user'")
    assert shop.module.calls == model.requests == []
