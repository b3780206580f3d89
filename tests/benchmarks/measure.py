"""Medians, with the sides taken in turn so that a noisy machine is unfair to none."""

import asyncio
import gc
from contextlib import nullcontext
from statistics import median
from time import perf_counter


def medians(sides, rounds):
    """Each side returns its own measure. The first round warms up, and is left out."""
    samples = {name: [] for name in sides}
    for _ in range(rounds + 1):
        for name, side in sides.items():
            samples[name].append(side())
    return {name: median(values[1:]) for name, values in samples.items()}


def seconds(sides, rounds, *, repeats=1, expect, runner=None):
    """Times async functions. Each returns how much work it did, which must be `expect`."""

    async def timed(name):
        gc.collect()
        start = perf_counter()
        for _ in range(repeats):
            done = await sides[name]()
            assert done == expect, f"{name} did {done}, not {expect}"
        return (perf_counter() - start) / repeats

    with nullcontext(runner) if runner else asyncio.Runner() as loop:
        return medians({name: lambda name=name: loop.run(timed(name)) for name in sides}, rounds)


def duration(value):
    scale, unit = next(
        each
        for each in ((1, "s"), (1e3, "ms"), (1e6, "µs"))
        if value * each[0] >= 1 or each[0] == 1e6
    )
    return f"{value * scale:.3g} {unit}"


def report(work, ours, against, theirs, show=duration):
    row = f"| {work} | {show(ours)} | {against} | {show(theirs)} | {ours / theirs:.3g} |"
    print(row, flush=True)
