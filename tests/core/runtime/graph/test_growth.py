"""Maps and loops: their limits, their items on resuming, and work in step with their size."""

import cProfile
import itertools
import pstats
import subprocess
import sys
import tracemalloc

import pytest

from needlr_core import (
    KeywordTerminationCondition,
    Limits,
    StopReason,
    TokenBudgetTerminationCondition,
    WorkflowChangedError,
    WorkflowRunError,
    edge_from,
    graph_node,
    loops_to,
    run_workflow,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient
from tests.support.graphs import agent_node, graph, node, step
from tests.support.runs import failure_of, speakers, stored


def agent_map(count, limit=8, **options):
    source = step("source")
    mapped = agent_node("Mapped", after=edge_from(source).each(lambda _: range(count), limit))
    return graph(source, mapped, client=ScriptedChatClient(lambda request: "ok"), **options)


@pytest.mark.parametrize("limit", [8, 300])
async def test_a_map_that_reached_a_limit_stores_no_items_that_did_nothing(limit):
    result = await run_workflow(agent_map(300, limit, limits=Limits(model_calls=5)), "Go.")
    assert result.stop_reason is StopReason.LIMIT
    assert result.to_json().count('"node_id": "Mapped"') < 10

    result = await run_workflow(agent_map(300, limit), previous=stored(result))
    assert [turn.item for turn in result.turns[1:]] == list(range(300))


async def test_no_function_starts_after_a_limit():
    talker = agent_node("Talker", after=(first := agent_node("First")))
    chain = [step("step0", after=first)]
    for number in range(1, 30):
        chain.append(step(f"step{number}", after=chain[-1]))
    client = ScriptedChatClient(lambda request: "ok")
    workflow = graph(first, talker, *chain, client=client, limits=Limits(model_calls=1))
    result = await run_workflow(workflow, "Go.")
    assert result.stop_reason is StopReason.LIMIT
    assert "step29" not in speakers(result)


async def test_an_endless_iterator_fails_the_map():
    source = step("source")
    mapped = step("mapped", after=edge_from(source).each(lambda _: itertools.count()))
    with pytest.raises(WorkflowRunError, match=r"The items of mapped .* more than 100,000 items"):
        await run_workflow(graph(source, mapped), "Go.")


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    "later", [["bob", "ann", "cy"], ["ann", "bob"], ["ann", "bob", "cy", "di"]]
)
async def test_a_resumed_map_with_other_items_is_refused(later, is_nested):
    paid, failing, names = [], {"bob"}, ["ann", "bob", "cy"]
    name = "inner" if is_nested else "g"

    @graph_node(name)
    def staff() -> str:
        return "staff"

    @graph_node(name, after=edge_from(staff).each(lambda _: names, limit=1))
    def pay(person: str) -> str:
        if person in failing:
            raise ConnectionError("down")
        paid.append(person)
        return person

    members = [staff, pay]
    if is_nested:
        members.append(subworkflow(graph="inner")(node()(type("Payroll", (), {}))))
    failed = await failure_of(run_workflow(graph(*members), "Go."))
    failing.clear()
    names[:] = later
    with pytest.raises(WorkflowChangedError, match="the map pay with other items"):
        await run_workflow(graph(*members), previous=failed)

    names[:] = ["ann", "bob", "cy"]
    await run_workflow(graph(*members), previous=failed)
    assert paid == ["ann", "cy", "bob"]


def test_equal_items_have_one_digest_in_every_process():
    program = """
from dataclasses import dataclass
from pydantic import BaseModel
from needlr_core.runtime.graph.routes import digest_of
class Model(BaseModel):
    tags: set[str]
@dataclass
class Record:
    counts: dict
class Plain:
    def __init__(self, name):
        self.name, self.handle = name, object()
tags = set("abcdefgh")
for name in "ab":
    print(digest_of([Model(tags=tags), Record(dict.fromkeys(tags)), Plain(name)]))
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env={"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second
    assert len(set(first.split())) == 2


async def python_calls(workflow):
    with cProfile.Profile() as profile:
        await run_workflow(workflow, "Go.")
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("is_nested", [False, True])
async def test_a_stop_condition_keeps_a_map_linear(is_nested):
    def workflow(count):
        name = "inner" if is_nested else "g"

        @graph_node(name)
        async def source() -> int:
            return count

        @graph_node(name, after=edge_from(source).each(range))
        async def mapped(number: int) -> int:
            return number

        members = [source, mapped]
        if is_nested:
            members.append(subworkflow(graph="inner")(node()(type("Inner", (), {}))))
        conditions = [KeywordTerminationCondition("never"), TokenBudgetTerminationCondition(9)]
        return graph(*members, termination_conditions=conditions)

    await run_workflow(workflow(1), "Go.")
    assert await python_calls(workflow(600)) < 11 * await python_calls(workflow(60))


async def test_a_context_that_is_read_later_has_the_turns_of_its_time():
    contexts = []

    class Keeps:
        def should_terminate(self, context):
            return contexts.append(context)

    await run_workflow(agent_map(3, termination_conditions=[Keeps()]), "Go.")
    assert [len(context.turns) for context in contexts] == [1, 2, 3, 4]
    assert [context.turn_count for context in contexts] == [1, 2, 3, 4]


async def test_a_loop_takes_linear_memory():
    async def peak(rounds):
        @node()
        @loops_to("g", when=lambda again: again, max_rounds=rounds)
        async def poll() -> bool:
            return True

        workflow = graph(poll)
        tracemalloc.start()
        try:
            await run_workflow(workflow, "Go.")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    await peak(2)
    assert await peak(2_000) < 13 * await peak(200)
