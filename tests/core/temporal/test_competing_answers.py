"""Exactly one answer to an approval wins, and every other sender is told."""

import asyncio
import signal
from datetime import timedelta

import pytest
from temporalio.client import WorkflowFailureError

from needlr_core.temporal import get_run
from needlr_core.testing import ScriptedChatClient
from tests.support.openai_server import Call, OpenAIServer
from tests.support.runs import refund

pytestmark = pytest.mark.temporal


async def outcome_of(cluster, run, decisions):
    try:
        await get_run(cluster.client, run.id).decide(decisions)
    except ValueError as error:
        return str(error)
    return "accepted"


@pytest.fixture(autouse=True)
def short_wait_for_a_worker(monkeypatch):
    monkeypatch.setattr("needlr_core.temporal.client._WORKER_WAIT_SECONDS", 0.2)


@pytest.mark.parametrize("at_once", [False, True], ids=["in turn", "at once"])
@pytest.mark.parametrize("worker_is", ["alive", "frozen", "frozen in a task", "killed"])
async def test_one_wins_and_the_run_follows_it(cluster, project, worker_is, at_once):
    with OpenAIServer([Call("refund", '{"number": 1}'), "Done."]) as model:
        worker = await cluster.spawn(model.url, heartbeat_seconds=60)
        run = await cluster.start("billing", "Refund", task_timeout=timedelta(seconds=4))
        (request,) = await run.pending()
        if worker_is != "alive":
            worker.send_signal(signal.SIGKILL if worker_is == "killed" else signal.SIGSTOP)
        if worker_is == "frozen in a task":  # Temporal then holds back the signals that follow.
            await run.handle.signal("wake up")
            await asyncio.sleep(0.5)

        votes = [True, False, True, False]
        sending = (outcome_of(cluster, run, {request.id: vote}) for vote in votes)
        outcomes = await asyncio.gather(*sending) if at_once else [await each for each in sending]

        if worker_is == "killed":
            await cluster.spawn(model.url, heartbeat_seconds=60)
        else:
            worker.send_signal(signal.SIGCONT)
        await asyncio.wait_for(run.result(), 120)

    winner = outcomes.index("accepted")
    assert at_once or winner == 0
    refusal = f"These approvals were answered already, with { ({request.id: votes[winner]}) }."
    assert outcomes[:winner] + outcomes[winner + 1 :] == [refusal] * 3
    log = project.root / "tools.log"
    assert (log.read_text().count("refund") if log.exists() else 0) == votes[winner]


@pytest.fixture
async def unserved(cluster):
    """A run that waits for an approval with no worker, the approval's id, and the run's model."""
    model = ScriptedChatClient({"Billing": [refund(1), "Done."]})
    async with cluster.worker(model, max_cached_workflows=0):
        run = await cluster.start("billing", "Refund")
        (request,) = await run.pending()
    return run, request.id, model


async def test_an_invalid_answer_does_not_count(cluster, shop, unserved):
    run, key, model = unserved
    assert "True or False" in await outcome_of(cluster, run, {key: "no"})
    for invalid in ({key: "no"}, {key: False, "other": False}, {}, [key], None):
        await run.handle.signal("needlr.decide", invalid)
    assert await outcome_of(cluster, run, {key: True}) == "accepted"
    await cluster.serve(model)
    assert ((await run.result()).text, shop.module.calls) == ("Done.", [("refund", 1)])


async def test_an_answer_stands_when_its_sender_dies(cluster, shop, unserved):
    """A bare signal is all that such a sender leaves. A client of format 1 sends the same."""
    run, key, model = unserved
    await run.handle.signal("needlr.decide", {key: False})
    assert "answered already" in await outcome_of(cluster, run, {key: True})
    await cluster.serve(model)
    assert ((await run.result()).text, shop.module.calls) == ("Done.", [])


async def test_an_update_from_a_client_of_format_1_counts(cluster, shop, unserved):
    run, key, model = unserved
    await cluster.serve(model)
    await run.handle.execute_update("needlr.decide", {key: False})
    assert "answered already" in await outcome_of(cluster, run, {key: True})
    assert ((await run.result()).text, shop.module.calls) == ("Done.", [])


async def test_the_winner_may_repeat_its_answer_until_it_has_seen_it_taken(cluster, unserved):
    run, key, model = unserved
    for _ in range(2):
        await run.decide({request.id: True for request in await run.pending()})
    with pytest.raises(ValueError, match="answered already"):
        await run.decide({key: False})
    await cluster.serve(model)
    await run.result()
    await run.decide({key: True})  # A worker may come between a loop's `pending` and `decide`.
    with pytest.raises(ValueError, match="answered already"):
        await run.decide({key: True})


async def test_an_answer_to_a_cancelled_run_is_refused(cluster, shop, unserved):
    run, key, model = unserved
    await run.cancel()
    assert "cancelled" in await outcome_of(cluster, run, {key: True})
    await cluster.serve(model)
    with pytest.raises(WorkflowFailureError):
        await run.result()
    assert shop.module.calls == []
