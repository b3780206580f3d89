"""A run is saved as it goes. tests/core/store/test_kills.py goes on from each of its saves."""

import asyncio
from contextlib import suppress
from itertools import pairwise

import pytest
from agent_framework import function_middleware

from needlr_core import WorkflowFactory, agent, edge_from, run_workflow
from needlr_core.runtime.run.owner import Run
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.support.graphs import agent_node, forever, graph, node, step
from tests.support.runs import speakers, stored


async def run_with(save, workflow, **options):
    run = Run(workflow, None, save=save, **options)
    await run.begin("Go.")
    async for _ in run.events():
        pass
    return run.result


async def snapshots_of(workflow, **options):
    snapshots = []

    async def save(snapshot):
        snapshots.append(snapshot)

    await run_with(save, workflow, **options)
    return snapshots


def mapped(size, limit):
    @node()
    async def numbers() -> list[int]:
        return list(range(size))

    @node(after=edge_from(numbers).each(list, limit=limit))
    async def double(number: int) -> int:
        for _ in range(number * 7 % 5):
            await asyncio.sleep(0)
        return 2 * number

    return graph(numbers, double)


@pytest.mark.parametrize(("fails_at", "paid"), [(1, 0), (2, 0), (3, 1), (4, 1), (5, 2), (6, 2)])
async def test_a_failed_save_stops_the_run_before_the_next_tool(fails_at, paid):
    payments, saves, full = [], [], OSError("The disk is full.")

    def pay() -> str:
        payments.append(1)
        return "paid"

    @function_middleware
    async def forgive(context, call_next):
        with suppress(Exception):
            await call_next()

    @agent(tools=[pay], middleware=[forgive])
    class Clerk: ...

    async def save(snapshot):
        saves.append(snapshot)
        if len(saves) == fails_at:
            raise full

    client = ScriptedChatClient({Clerk: [tool_call("pay"), tool_call("pay"), "Done."]})
    with pytest.raises(OSError, match="full") as caught:
        await run_with(save, WorkflowFactory(client).create_sequential_workflow(Clerk))
    assert (caught.value, len(payments), len(saves)) == (full, paid, fails_at)


async def test_a_failed_save_cancels_the_other_branches():
    async def save(snapshot):
        if snapshot.turns:
            raise OSError("The disk is full.")

    tasks = asyncio.all_tasks()
    with pytest.raises(OSError, match="full"):
        await run_with(save, graph(step("quick"), step("slow", forever, optional=True)))
    assert asyncio.all_tasks() == tasks


async def test_branches_share_writes_that_never_overlap():
    log = []

    async def save(snapshot):
        log.append("begin")
        await asyncio.sleep(0.001)
        log.append("end")

    await run_with(save, mapped(100, limit=100))
    assert log == ["begin", "end"] * (len(log) // 2)
    assert len(log) < 20


async def test_a_cancelled_run_ends_only_after_its_last_write():
    writing, log = asyncio.Event(), []

    async def save(snapshot):
        writing.set()
        await asyncio.sleep(0.01)
        log.append("written")

    task = asyncio.create_task(run_with(save, graph(step("first"))))
    await writing.wait()
    task.cancel()
    await asyncio.wait([task])
    assert (task.cancelled(), log) == (True, ["written"])


@pytest.mark.parametrize("limit", [1, 3, 20])
async def test_the_turns_of_a_map_stay_in_order_and_keep_their_identity(limit):
    snapshots = await snapshots_of(mapped(20, limit))
    for earlier, later in pairwise(snapshots):
        assert set(map(id, earlier.turns)) <= set(map(id, later.turns))
        assert [turn.item for turn in later.turns[1:]] == sorted(t.item for t in later.turns[1:])
    assert [turn.text for turn in snapshots[-1].turns[1:]] == [str(2 * n) for n in range(20)]


async def test_a_snapshot_of_a_graph_counts_the_tokens_so_far():
    first = agent_node("First")
    client = ScriptedChatClient({"First": ["One two."], "Second": ["Three."]})
    snapshots = await snapshots_of(graph(first, agent_node("Second", after=first), client=client))
    assert [snapshot.usage.output_tokens for snapshot in snapshots] == [0, 2, 3]
    assert speakers(snapshots[-1]) == ["First", "Second"]


async def test_each_crash_of_a_function_has_a_new_request():
    ids, arguments = set(), {"message": "Go."}
    for _ in range(3):
        snapshots = []

        async def save(snapshot, snapshots=snapshots):
            snapshots.append(stored(snapshot))

        workflow = graph(step("pay"))
        run = Run(workflow, None, save=save)
        await run.begin(**arguments)
        assert [event.result.text async for event in run.events()] == ["pay"]
        paused = await run_workflow(workflow, previous=snapshots[1])
        ids.add(request_id := paused.pending[0].id)
        arguments = {"previous": paused, "decisions": {request_id: True}}
    assert len(ids) == 3


@pytest.mark.parametrize("streams", [False, True])
async def test_a_snapshot_shows_no_text_that_the_guards_have_not_passed(streams):
    def look() -> str:
        return "found"

    async def slow_guard(text):
        await asyncio.sleep(0.005)
        return text.replace("secret", "***")

    async def tick():
        await asyncio.sleep(0.001)

    members = [agent_node("Teller", tools=[look], answer=True), step("tick0", tick)]
    for number in range(1, 8):
        members.append(step(f"tick{number}", tick, after=members[-1]))
    client = ScriptedChatClient({"Teller": [["A secret.", tool_call("look")], "The secret."]})
    workflow = graph(*members, client=client, output_guards=[slow_guard])
    texts = [snapshot.to_json() for snapshot in await snapshots_of(workflow, streams=streams)]
    assert not any("secret" in text for text in texts)
    assert "The ***." in texts[-1]


async def test_the_text_of_a_snapshot_is_not_that_of_an_unguarded_stage():
    first, last = (agent(type(name, (), {})) for name in ("First", "Last"))
    factory = WorkflowFactory(ScriptedChatClient({first: ["draft"], last: ["final"]}))
    workflow = factory.create_sequential_workflow(first, last, output_guards=[str.upper])
    assert [snapshot.text for snapshot in await snapshots_of(workflow)] == ["", "", "FINAL"]
