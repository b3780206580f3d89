"""While a run is under way, its state is what a cancellation would leave."""

import pytest

from needlr_core import WorkflowFactory, agent, delegates_to, graph_node, run_workflow, subworkflow
from needlr_core.runtime.run.owner import Run
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.support.runs import stored


@pytest.mark.parametrize("shape", ["pipeline", "graph", "subworkflow", "delegate"])
async def test_a_run_can_go_on_from_the_state_in_the_middle_of_a_turn(shape):
    paid, results = [], []

    async def pay() -> str:
        paid.append(1)
        return "paid"

    async def look() -> str:
        if not results:
            results.append(stored(run.snapshot()))
        return "found"

    @agent(tools=[pay, look])
    @graph_node("work")
    class Worker: ...

    @subworkflow(graph="work")
    @graph_node("outer")
    class Team: ...

    @agent
    @delegates_to(Worker)
    class Boss: ...

    script = {Boss: [delegate(Worker, "Pay."), "Done.", "Done again."]}
    script |= {Worker: [tool_call("pay"), tool_call("look"), "Done.", "Done again."]}
    factory = WorkflowFactory(ScriptedChatClient(script), agents=[Worker, Team, Boss])
    workflow = {
        "pipeline": factory.create_sequential_workflow(Worker),
        "graph": factory.create_graph_workflow("work"),
        "subworkflow": factory.create_graph_workflow("outer"),
        "delegate": factory.create_delegation_workflow(Boss),
    }[shape]
    run = Run(workflow, None)
    await run.begin("Go.")
    assert [event.result.text async for event in run.events()] == ["Done."]

    resumed = await run_workflow(workflow, previous=results[0])
    assert (resumed.text, paid) == ("Done again.", [1])
    assert resumed.turns[0].tool_calls[0].result == "paid"
