"""A recording of a loop, at a usual size and at ten times that."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

from needlr_core import WorkflowFactory, agent, graph_node, loops_to, run_workflow
from needlr_core.testing import RecordedChatClient, ScriptedChatClient

from .measure import medians, report


def record(path, rounds):
    @agent(instructions="Write.")
    @graph_node("loop")
    class Writer: ...

    @agent(instructions="Review.")
    @loops_to("loop", Writer, when=lambda _: True, max_rounds=rounds)
    @graph_node("loop", after=Writer)
    class Reviewer: ...

    model = ScriptedChatClient(lambda request: f"Reply {len(request.messages)}. " + "word " * 40)
    factory = WorkflowFactory(RecordedChatClient(path, record=model), agents=[Writer, Reviewer])
    asyncio.run(run_workflow(factory.create_graph_workflow("loop"), "Go."))
    assert len(model.requests) == 2 * rounds
    return path


def main():
    with TemporaryDirectory() as folder:
        paths = {rounds: record(Path(folder, f"{rounds}.json"), rounds) for rounds in (10, 100)}
        size = {rounds: path.stat().st_size for rounds, path in paths.items()}
        sides = {
            rounds: lambda path=path: timeit(lambda: RecordedChatClient(path), number=1)
            for rounds, path in paths.items()
        }
        taken = medians(sides, rounds=5)
    work, against = "Recording of 100 loop rounds", "10 rounds"
    report(f"{work}, file", size[100], against, size[10], lambda size: f"{size / 1000:,.0f} kB")
    report(f"{work}, time to open", taken[100], against, taken[10])
