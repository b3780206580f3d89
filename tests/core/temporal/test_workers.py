"""Worker processes: killed, shared, and the example's."""

import asyncio
import json
import threading

import pytest

from tests.support.openai_server import Call, OpenAIServer
from tests.support.projects import REPOSITORY
from tests.support.runs import speakers

pytestmark = pytest.mark.temporal


def reply_to(body):
    """Billing looks up the invoice that the user named, and repeats what it found."""
    instructions, user, *_, last = [*body["messages"], body["messages"][-1]]
    if instructions["content"] != "Billing.":
        return Call("handoff_to_billing") if body.get("tools") else "Noted."
    if last["role"] == "tool":
        return last["content"]
    return Call("find_invoice", json.dumps({"number": int(user["content"].split()[0])}))


def tool_log(project):
    return [line.split() for line in project.read("tools.log").splitlines()]


async def test_a_killed_worker_is_replaced_and_no_finished_call_repeated(
    cluster, project, topology
):
    in_flight, killed = threading.Event(), threading.Event()

    def stall_after_the_tool(body):
        if body["messages"][-1]["role"] == "tool":
            in_flight.set()
            killed.wait(60)
        return reply_to(body)

    with OpenAIServer(stall_after_the_tool) as model:
        first = await cluster.spawn(model.url)
        run = await cluster.start(topology, "7")
        assert await asyncio.to_thread(in_flight.wait, 60)
        first.kill()
        await first.wait()
        killed.set()
        await cluster.spawn(model.url)
        result = await asyncio.wait_for(run.result(), 120)

    assert speakers(result) == ["Triage", "Billing"] + ["Tech"] * (topology != "handoff")
    assert result.turns[1].text == "invoice 7: 49 EUR"
    assert tool_log(project) == [[str(first.pid), "find_invoice", "7"]]
    # Only the call that was in flight is made again.
    assert [model.requests.count(each) for each in model.requests[:4]] == [1, 1, 2, 2]
    assert len(model.requests) == len(result.turns) + 2


async def test_100_runs_over_two_workers(cluster, project):
    # The development server writes one change at a time. If too many wait, it marks a task as
    # started and never delivers it. So the workers take few tasks at once, and a tool call that is
    # lost all the same gets another attempt.
    settings = {
        "max_concurrent_activities": 4,
        "max_concurrent_workflow_tasks": 4,
        "heartbeat_seconds": 20,
        "tool_attempts": 3,
    }
    with OpenAIServer(reply_to) as model:
        workers = [await cluster.spawn(model.url, **settings) for _ in range(2)]
        flows = ["handoff", "chat", "pipeline"]
        runs = [await cluster.start(flows[n % 3], str(n)) for n in range(100)]
        results = await asyncio.wait_for(asyncio.gather(*(run.result() for run in runs)), 300)
    assert [each.turns[1].text for each in results] == [f"invoice {n}: 49 EUR" for n in range(100)]
    assert sorted(int(number) for *_, number in tool_log(project)) == list(range(100))
    assert {int(pid) for pid, *_ in tool_log(project)} == {worker.pid for worker in workers}


def test_the_example(project):
    done = project.python("-m", "durable", cwd=REPOSITORY / "generated_examples/durable")
    assert "Approving refund({'number': 7})" in done.stdout, done.stderr
    assert "Refunded invoice 7 to c-17" in done.stdout
    assert done.stdout.endswith("The money is on its way back to you.\nStopped: completed\n")
