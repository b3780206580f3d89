"""A node that counts to 1,000, one step at a time. Graphs are built before the clock starts."""

from dataclasses import dataclass
from typing import TypedDict

import burr.core as burr
from langgraph.graph import END, START, StateGraph
from pydantic_graph import BaseNode, End, GraphBuilder, GraphRunContext

from needlr_core.flow import FlowGraph, FlowRunner, NodeOutcome

from .measure import report, seconds

STEPS = 1000
CONTINUE, SUCCESS = NodeOutcome.CONTINUE, NodeOutcome.SUCCESS


@dataclass
class Counter:
    count: int = 0


async def increment(state):
    state.count += 1
    return CONTINUE if state.count < STEPS else SUCCESS


async def bare():
    state = Counter()
    while await increment(state) is CONTINUE:
        pass
    return state.count


def ours():
    runner = FlowRunner(FlowGraph("a").add_node("a", increment).add_transition("a", "a", CONTINUE))

    async def run():
        return len((await runner.run(Counter(), STEPS)).trace)

    return run


def langgraph():
    async def add(state):
        return {"count": state["count"] + 1}

    async def route(state):
        return "a" if state["count"] < STEPS else END

    graph = StateGraph(TypedDict("State", {"count": int})).add_node("a", add).add_edge(START, "a")
    compiled = graph.add_conditional_edges("a", route).compile()

    async def run():
        return (await compiled.ainvoke({"count": 0}, {"recursion_limit": STEPS + 1}))["count"]

    return run


@dataclass
class Increment(BaseNode[Counter, None, int]):
    async def run(self, ctx: GraphRunContext[Counter]) -> "Increment | End[int]":
        ctx.state.count += 1
        return Increment() if ctx.state.count < STEPS else End(ctx.state.count)


def pydantic_graph():
    builder = GraphBuilder(
        state_type=Counter, input_type=Increment, output_type=int, auto_instrument=False
    )
    builder.add(builder.node(Increment), builder.edge_from(builder.start_node).to(Increment))
    graph = builder.build()
    return lambda: graph.run(state=Counter(), inputs=Increment())


def burr_application():
    @burr.action(reads=["count"], writes=["count"])
    async def add(state):
        return state.update(count=state["count"] + 1)

    again = ("add", "add", burr.Condition.lmda(lambda state: state["count"] < STEPS, ["count"]))
    builder = burr.graph.GraphBuilder().with_actions(add=add, done=burr.Result("count"))
    graph = builder.with_transitions(again, ("add", "done")).build()

    async def run():
        builder = burr.ApplicationBuilder().with_graph(graph).with_state(count=0)
        _, _, state = await builder.with_entrypoint("add").build().arun(halt_after=["done"])
        return state["count"]

    return run


def main():
    peers = {
        "LangGraph": langgraph(),
        "pydantic-graph": pydantic_graph(),
        "Burr": burr_application(),
    }
    time = seconds({"ours": ours(), **peers}, 11, expect=STEPS)
    for name in peers:
        report("Flow step, traced", time["ours"] / STEPS, name, time[name] / STEPS)
    time = seconds({"ours": ours(), "bare": bare}, 31, repeats=20, expect=STEPS)
    report("Flow step, traced", time["ours"] / STEPS, "bare `await` loop", time["bare"] / STEPS)
