"""While a run is under way, its state is what a cancellation would leave."""

import asyncio

import pytest

from needlr_core import WorkflowFactory, agent, graph_node, run_workflow, subworkflow
from needlr_core.runtime.run.owner import Run
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.support.runs import stored


@pytest.mark.parametrize("shape", ["pipeline", "graph", "subworkflow"])
async def test_a_run_can_go_on_from_the_state_in_the_middle_of_a_turn(shape):
    paid, results = [], []

    async def pay() -> str:
        paid.append(1)
        return "paid"

    async def look() -> str:
        if not results:
            results.append(stored(run.interrupted_result(asyncio.CancelledError())))
        return "found"

    @agent(tools=[pay, look])
    @graph_node("work")
    class Worker: ...

    @subworkflow(graph="work")
    class Team: ...

    script = {Worker: [tool_call("pay"), tool_call("look"), "Done.", "Done again."]}
    factory = WorkflowFactory(ScriptedChatClient(script), agents=[Worker, Team])
    if shape == "graph":
        workflow = factory.create_graph_workflow("work")
    else:
        workflow = factory.create_sequential_workflow(Team if shape == "subworkflow" else Worker)
    run = Run(workflow, None)
    await run.begin("Go.")
    assert [event.result.text async for event in run.events()] == ["Done."]

    resumed = await run_workflow(workflow, previous=results[0])
    assert (resumed.text, paid) == ("Done again.", [1])
    assert resumed.turns[0].tool_calls[0].result == "paid"
