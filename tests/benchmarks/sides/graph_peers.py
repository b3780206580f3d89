"""The same graphs in other libraries. Each timed function builds its graph and runs it."""

import asyncio
from operator import add
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph
from pydantic_graph import GraphBuilder, reduce_sum


class State(TypedDict):
    count: Annotated[int, add]


def counting(delay=0):
    async def step(state):
        if delay:
            await asyncio.sleep(delay)
        return {"count": 1}

    return step


def crossed(branches):
    async def run():
        graph = StateGraph(State)
        for n, (first, second) in enumerate(branches):
            graph.add_node(f"first{n}", counting(first)).add_node(f"second{n}", counting(second))
            graph.add_edge(START, f"first{n}").add_edge(f"first{n}", f"second{n}")
        return (await graph.compile().ainvoke({"count": 0}))["count"]

    return run


def langgraph(width):
    steps = {f"n{n}": counting() for n in range(width)}

    async def run():
        graph = StateGraph(State)
        for name, step in steps.items():
            graph.add_node(name, step).add_edge(START, name)
        return (await graph.compile().ainvoke({"count": 0}))["count"]

    return run


def pydantic_graph(width):
    async def step(ctx):
        return 1

    async def run():
        builder = GraphBuilder(output_type=int, auto_instrument=False)
        steps = [builder.step(step, node_id=f"n{n}") for n in range(width)]
        total = builder.join(reduce_sum, initial=0)
        builder.add(
            builder.edge_from(builder.start_node).to(*steps),
            builder.edge_from(*steps).to(total),
            builder.edge_from(total).to(builder.end_node),
        )
        return await builder.build().run()

    return run
