import asyncio

from planner.agents import DispatcherAgent, StrategistAgent
from planner.needlr_generated import create_planning_sequential_workflow

from needlr_core import WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient


def test_the_dispatcher_is_shown_the_strategy():
    client = ScriptedChatClient({StrategistAgent: ["Try the lab."], DispatcherAgent: ["lab"]})
    workflow = create_planning_sequential_workflow(WorkflowFactory(client, packages=["planner"]))

    assert asyncio.run(run_workflow(workflow, "Deliver the parcel.")).answer == "lab"
    assert "Try the lab." in client.requests[1].messages[-1].text
