"""Graphs: crossed branches, wide fan-outs, a large map, and how maps and loops grow."""

import asyncio
import tracemalloc
from functools import partial

from .measure import report, seconds
from .sides import graph_peers, our_graphs

CROSSED = ((0.3, 0.1), (0.1, 0.3))
ITEMS = 1000


def crossed_branches():
    sides = {"ours": our_graphs.crossed(CROSSED), "LangGraph": graph_peers.crossed(CROSSED)}
    time = seconds(sides, 3, expect=4)
    report("Two crossed branches", time["ours"], "the critical path", max(map(sum, CROSSED)))
    report("Two crossed branches", time["ours"], "LangGraph", time["LangGraph"])


def fan_out(width):
    peers = {"LangGraph": graph_peers.langgraph, "pydantic-graph": graph_peers.pydantic_graph}
    sides = {"ours": our_graphs.fan_out, **peers}
    sides = {name: prepare(width) for name, prepare in sides.items()}
    time = seconds(sides, 7, repeats=max(1, 100 // width), expect=width)
    for name in peers:
        report(f"Fan-out of {width:,} functions", time["ours"], name, time[name])


def large_map():
    sides = {"ours": our_graphs.mapped, "bare": our_graphs.bare_map}
    time = seconds({name: partial(run, ITEMS) for name, run in sides.items()}, 7, expect=ITEMS)
    report(f"Map of {ITEMS:,} items", time["ours"], "bare `gather` of `agent.run`", time["bare"])


def growth(name, unit, run, other_turns):
    """Compares a usual size with ten times that. `run` takes one turn for each unit."""

    async def share_done(size):
        turns = len((await run(size)).turns)
        our_graphs.replies.take_count()
        return (turns - other_turns) / size

    def sizes(size):
        tracemalloc.start()
        result = asyncio.run(run(size))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        our_graphs.replies.take_count()
        return peak, len(result.to_json())

    def kilobytes(size):
        return f"{size / 1e3:,.0f} kB"

    few, many = ITEMS // 2, ITEMS * 5
    work, against = name.format(f"{many:,} {unit}"), f"{few:,} {unit}"
    time = seconds({size: partial(share_done, size) for size in (few, many)}, 3, expect=1)
    report(f"{work}, time", time[many], against, time[few])
    for what, large, small in zip(("memory", "stored JSON"), sizes(many), sizes(few), strict=True):
        report(f"{work}, {what}", large, against, small, kilobytes)


def main():
    crossed_branches()
    for width in (10, 100, 1000):
        fan_out(width)
    large_map()
    growth("Map of {}", "items", our_graphs.run_map, other_turns=1)
    growth("Map of {} with a stop condition", "items", our_graphs.run_watched_map, other_turns=1)
    growth("Loop of {}", "rounds", our_graphs.run_loop, other_turns=0)
