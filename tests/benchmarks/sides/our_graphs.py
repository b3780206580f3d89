"""Our side of the graph benchmarks. Each timed function returns how many nodes or items ran."""

import asyncio

from agent_framework import Agent

from needlr_core import (
    KeywordTerminationCondition,
    WorkflowFactory,
    agent,
    edge_from,
    graph_node,
    loops_to,
    run_workflow,
    subworkflow,
)

from .model import PROMPT, InstantClient, replies

client = InstantClient()


def node(name, after=(), delay=0):
    async def step() -> int:
        if delay:
            await asyncio.sleep(delay)
        return 1

    step.__name__ = step.__qualname__ = name
    return graph_node("bench", after=after)(step)


def summed(nodes, ends):
    """As for the other workflows, the factory is made once and the workflow for every run."""

    @graph_node("bench", after=ends)
    async def total(counts: list[int]) -> int:
        return sum(counts)

    factory = WorkflowFactory(client, agents=[*nodes, total])
    return lambda: run_workflow(factory.create_graph_workflow("bench"), PROMPT)


def crossed(branches):
    firsts = [node(f"first{n}", (), delay) for n, (delay, _) in enumerate(branches)]
    seconds = [node(f"second{n}", firsts[n], delay) for n, (_, delay) in enumerate(branches)]
    start = summed([*firsts, *seconds], seconds)

    async def run():
        return len((await start()).turns) - 1

    return run


def fan_out(width):
    nodes = [node(f"n{n}") for n in range(width)]
    start = summed(nodes, nodes)

    async def run():
        return int((await start()).text)

    return run


@graph_node("map")
async def split(count: str) -> list[str]:
    return [f"Item {n}" for n in range(int(count))]


@agent(instructions="You are Worker.")
@graph_node("map", after=edge_from(split).each(lambda items: items, limit=10_000))
class Worker: ...


@subworkflow(graph="map")
@graph_node("nested")
class Team: ...


map_factory = WorkflowFactory(client, agents=[split, Worker, Team])


async def run_map(items, conversation=None, graph="map"):
    workflow = map_factory.create_graph_workflow(graph)
    return await run_workflow(workflow, str(items), conversation=conversation)


async def mapped(items):
    await run_map(items)
    return replies.take_count()


async def run_watched_map(items):
    conditions = [KeywordTerminationCondition("never")]
    workflow = map_factory.create_graph_workflow("map", termination_conditions=conditions)
    return await run_workflow(workflow, str(items))


async def run_loop(rounds):
    @graph_node("loop")
    @loops_to("loop", when=bool, max_rounds=rounds)
    async def poll() -> bool:
        return True

    factory = WorkflowFactory(client, agents=[poll])
    return await run_workflow(factory.create_graph_workflow("loop"), PROMPT)


async def bare_map(items):
    worker = Agent(client, "You are Worker.", name="Worker")
    await asyncio.gather(*(worker.run(f"Item {n}") for n in range(items)))
    return replies.take_count()
