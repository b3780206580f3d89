"""Routes, joins, races, maps and loops."""

import asyncio
import threading
from contextlib import suppress

import pytest

from needlr_core import StopReason, edge_from, loops_to, sent_back, stream_workflow
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.support.graphs import AnsweringClient, agent_node, broken, forever, graph, node, step
from tests.support.runs import failure_of, results_in, speakers


def when(source, answer, order=0):
    return edge_from(source).when(lambda _: answer, order=order)


async def test_a_join_after_a_route_does_not_wait_for_the_other_branch(run):
    root = step("root")
    a, b = step("a", after=when(root, True)), step("b", after=edge_from(root).otherwise())
    c = step("c", after=[a, b])
    gate = step("gate", after=[a, b], join="all")
    workflow = graph(root, a, b, c, step("d", after=c), gate, step("past", after=gate))
    assert speakers(await run(workflow, "Go.")) == ["root", "a", "c", "d"]


async def test_a_join_of_uneven_branches_runs_once(run):
    a = step("a")
    b, c = step("b", after=a), step("c", after=a)
    b2 = step("b2", after=b)
    result = await run(graph(a, b, b2, c, step("d", after=[b2, c])), "Go.")
    assert speakers(result) == ["a", "b", "b2", "c", "d"]


async def test_a_chain_does_not_wait_for_a_slow_node_beside_it(run):
    chain_ended = asyncio.Event()

    async def end():
        chain_ended.set()

    x = step("x")
    y = step("y", after=x)
    workflow = graph(step("slow", chain_ended.wait, timeout=20), x, y, step("z", end, after=y))
    assert speakers(await run(workflow, "Go.")) == ["slow", "x", "y", "z"]


@pytest.mark.parametrize(("route", "taken"), [("all", ["a", "b"]), ("first", ["b"])])
async def test_a_route_takes_every_true_edge_or_the_first(run, route, taken):
    root = step("root", route=route)
    edges = {"a": when(root, True, 2), "b": when(root, True, 1), "c": when(root, False, 0)}
    targets = [step(name, after=edge) for name, edge in edges.items()]
    assert speakers(await run(graph(root, *targets), "Go.")) == ["root", *taken]


@pytest.mark.parametrize("unclear", ["a b", "neither"])
async def test_route_one_fails_on_an_unclear_output_and_a_retry_asks_again(run, unclear):
    pick = agent_node("Pick", route="one")
    a = step("a", after=edge_from(pick).when(lambda text: "a" in text))
    b = step("b", after=edge_from(pick).when(lambda text: "b" in text))
    client = ScriptedChatClient({pick: [unclear, "b"]})
    failed = await failure_of(run(graph(pick, a, b, client=client), "Go."))
    result = await run(graph(pick, a, b, client=client), previous=failed)
    assert (failed.turns, speakers(result)) == ((), ["Pick", "b"])
    assert result.usage.output_tokens == len(unclear.split()) + 1


async def test_a_retry_of_route_one_repeats_no_tool(run):
    paid = []

    def pay() -> str:
        paid.append(1)
        return "paid"

    pick = agent_node("Pick", route="one", tools=[pay])
    a = step("a", after=edge_from(pick).when(lambda text: text == "a"))
    client = ScriptedChatClient(
        {
            pick: [
                tool_call("pay"),
                "neither",
                lambda r: "a" if results_in(r) else tool_call("pay"),
                "a",
            ]
        }
    )
    failed = await failure_of(run(graph(pick, a, client=client), "Go."))
    result = await run(graph(pick, a, client=client), previous=failed)
    assert (paid, result.turns[0].text, len(result.turns[0].tool_calls)) == ([1], "a", 1)


@pytest.mark.parametrize("kind", ["when", "each"])
async def test_an_error_in_an_edge_fails_the_run_and_a_retry_keeps_the_output(run, kind):
    answers = [["item"], None]
    source = agent_node("Source")
    target = step("target", after=getattr(edge_from(source), kind)(lambda _: [*answers.pop()]))
    client = ScriptedChatClient({source: ["Once."]})
    failed = await failure_of(run(graph(source, target, client=client), "Go."))
    result = await run(graph(source, target, client=client), previous=failed)
    assert speakers(result) == ["Source", "target"]


async def test_a_race_with_a_long_branch_runs_once(run):
    chain = [step("x")]
    for number in range(5):
        chain.append(step(f"n{number}", after=chain[-1]))
    result = await run(graph(*chain, step("b", after=[chain[0], chain[-1]], join="race")), "Go.")
    assert speakers(result) == ["x", "b"]


async def test_a_race_goes_on_after_a_failure_and_spares_a_loser_that_is_needed(run):
    won = asyncio.Event()
    bad, needed, fast = step("bad", broken), step("needed", won.wait), step("fast")

    @node(after=[bad, needed, fast], join="race", answer=True)
    async def race(winner: str) -> str:
        won.set()
        return winner

    result = await run(graph(bad, needed, fast, race, step("user", after=needed)), "Go.")
    assert (speakers(result), result.text) == (["fast", "needed", "race", "user"], "fast")


async def test_a_loser_is_cancelled_but_its_calls_and_tokens_count():
    is_stuck = asyncio.Event()

    def look() -> str:
        return "seen"

    async def answer(_, messages):
        if len(messages) == 1:
            return tool_call("look")
        is_stuck.set()
        return await forever()

    slow, fast = agent_node("Slow", tools=[look]), step("fast", is_stuck.wait)
    race = step("race", after=[slow, fast], join="race")
    workflow = graph(slow, fast, race, client=AnsweringClient(answer))
    *events, last = [event async for event in stream_workflow(workflow, "Go.")]
    assert speakers(last.result) == ["Slow", "fast", "race"]
    lost = last.result.turns[0]
    assert (lost.error, lost.tool_calls[0].result) == ("It lost a race.", "seen")
    assert last.result.usage.output_tokens == 1
    assert [each.agent_id for each in events if each.type == "turn_cancelled"] == ["Slow"]


async def test_a_loser_that_swallows_its_cancellation_has_no_turn(run):
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await forever()

    slow, fast = step("a_slow", stubborn), step("fast")
    result = await run(graph(slow, fast, step("race", after=[slow, fast], join="race")), "Go.")
    assert speakers(result) == ["fast", "race"]


@pytest.mark.parametrize("count", [0, 7])
async def test_a_map_keeps_its_limit_and_order_and_drops_failed_items(run, count):
    running, peaks = set(), [0]
    root = step("root")

    @node(after=edge_from(root).each(lambda _: range(count), limit=3), optional=True)
    async def invert(item: int) -> float:
        running.add(item)
        peaks.append(len(running))
        for _ in range(20 - item):
            await asyncio.sleep(0)
        running.remove(item)
        return 60 / item

    @node(after=invert)
    def collect(values: list[float]) -> list[float]:
        return values

    result = await run(graph(root, invert, collect), "Go.")
    assert result.output_of(collect) == [60, 30, 20, 15, 12, 10][:count]
    assert max(peaks) == min(count, 3)
    assert [turn.item for turn in result.turns if turn.error] == [0][:count]


async def test_a_map_of_sync_functions_is_not_capped_by_a_thread_pool(run):
    barrier, root = threading.Barrier(50, timeout=20), step("root")

    @node(after=edge_from(root).each(lambda _: range(50), limit=50))
    def meet(_item: int) -> int:
        return barrier.wait()

    assert sorted((await run(graph(root, meet), "Go.")).outputs_of(meet)) == list(range(50))


async def test_a_join_in_a_loop_gets_only_its_own_round(run):
    @node()
    def head(back: list[list[int]] = sent_back()) -> int:
        return len(back) + 1

    @node(after=head)
    def left(number: int) -> int:
        return number

    @node(after=edge_from(head).when(lambda number: number != 2))
    def right(number: int) -> int:
        return -number

    @node(after=[right, left])
    @loops_to("g", head, when=lambda _: True, max_rounds=3)
    def join(numbers: list[int]) -> list[int]:
        return numbers

    result = await run(
        graph(head, left, right, join, step("out", after=edge_from(join).otherwise())), "Go."
    )
    assert result.outputs_of(join) == [[-1, 1], [2], [-3, 3]]
    assert (speakers(result).count("out"), result.stop_reason) == (1, StopReason.COMPLETED)


async def test_two_loops_with_one_head_both_run(run):
    boss = agent_node("O", answer=True)
    workers = [
        loops_to("g", boss, when=lambda _: True, max_rounds=5)(
            step(name, after=edge_from(boss).when(name.__eq__))
        )
        for name in "XY"
    ]
    client = ScriptedChatClient({boss: ["X", "Y", "Done."]})
    result = await run(graph(boss, *workers, client=client), "Go.")
    assert [(turn.agent_id, turn.round) for turn in result.turns] == [
        *[("O", 1), ("X", 1), ("O", 2), ("Y", 2), ("O", 3)]
    ]
    assert result.stop_reason is StopReason.COMPLETED
