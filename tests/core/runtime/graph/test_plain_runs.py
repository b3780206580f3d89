"""Graphs under Agent Framework's own `workflow.run`: events, approvals and checkpoints."""

import asyncio
import json
from itertools import groupby

import pytest
from agent_framework import FileCheckpointStorage, tool

from needlr_core import Limits, WorkflowRunError, edge_from
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.support.graphs import AnsweringClient, agent_node, broken, forever, graph, step


@tool(approval_mode="always_require")
def pay() -> str:
    return "paid"


async def test_visits_are_reported_as_executor_events():
    a = step("a")
    bad = step("bad", broken, after=a, optional=True)
    events = await graph(a, bad, step("skipped", after=bad)).run("Go.")
    reported = [(each.type, each.executor_id) for each in events if "executor_" in each.type]
    assert [each for each in reported if each[1] != "start"] == [
        *[("executor_invoked", "a"), ("executor_completed", "a")],
        *[("executor_invoked", "bad"), ("executor_failed", "bad")],
    ]


async def test_one_turn_streams_at_a_time():
    async def answer(agent_id, _):
        return f"{agent_id} " * 5

    workflow = graph(*map(agent_node, "ABC"), client=AnsweringClient(answer))
    events = [each async for each in workflow.run("Go.", stream=True) if each.type == "output"]
    words = "".join(each.data.text for each in events).split()
    assert sorted((key, len(list(same))) for key, same in groupby(words)) == [
        *[("A", 5), ("B", 5), ("C", 5)]
    ]


@pytest.mark.parametrize("from_checkpoint", [False, True])
async def test_approvals_of_two_branches(tmp_path, from_checkpoint):
    a, b, c = agent_node("A", tools=[pay]), agent_node("B", tools=[pay]), step("c")
    members = a, b, c, step("join", after=[a, b, c])
    client = ScriptedChatClient({each: [tool_call("pay"), "Paid."] for each in "AB"})
    storage = FileCheckpointStorage(tmp_path)
    workflow = graph(*members, client=client, checkpoint_storage=storage)
    requests = (await workflow.run("Go.")).get_request_info_events()
    arguments = {
        "responses": {e.request_id: e.data.to_function_approval_response(True) for e in requests}
    }
    if from_checkpoint:
        workflow = graph(*members, client=client, checkpoint_storage=storage)
        latest = await storage.get_latest(workflow_name=workflow.name)
        arguments["checkpoint_id"] = latest.checkpoint_id
    outputs = (await workflow.run(**arguments)).get_outputs()
    assert [each.text for each in outputs] == ["Paid.", "Paid.", "join"]


async def test_the_checkpoints_of_a_large_map_stay_small(tmp_path):
    root = step("root")
    each = step("each", after=edge_from(root).each(lambda _: range(300)))
    await graph(root, each, checkpoint_storage=FileCheckpointStorage(tmp_path)).run("Go.")
    sizes = [path.stat().st_size for path in tmp_path.iterdir()]
    assert len(sizes) > 5
    assert sum(sizes) < 1_000_000


async def test_the_deadline_holds_after_a_checkpoint(tmp_path):
    a, storage = step("a"), FileCheckpointStorage(tmp_path)
    with pytest.raises(WorkflowRunError):
        await graph(a, step("b", broken, after=a), checkpoint_storage=storage).run("Go.")
    options = {"checkpoint_storage": storage, "limits": Limits(seconds=0.01)}
    workflow = graph(a, step("b", forever, after=a), **options)
    latest = await storage.get_latest(workflow_name=workflow.name)
    events = await asyncio.wait_for(workflow.run(checkpoint_id=latest.checkpoint_id), 30)
    assert any("Limits(seconds=0.01)" in each.data for each in events if each.type == "warning")


PROGRAM = """
import asyncio, os, sys
from agent_framework import FileCheckpointStorage
from needlr_core.testing import ScriptedChatClient

@graph_node("g")
def a() -> str:
    print("a ran", flush=True)
    return "A"

@graph_node("g", after=a)
def b() -> str:
    if sys.argv[1] == "die":
        os._exit(9)
    return "B"

@graph_node("g", after=[a, b])
def join(both: list[str]) -> list[str]:
    return both

async def main():
    storage = FileCheckpointStorage("checkpoints")
    factory = WorkflowFactory(ScriptedChatClient({}), agents=[a, b, join])
    workflow = factory.create_graph_workflow("g", checkpoint_storage=storage)
    latest = await storage.get_latest(workflow_name=workflow.name)
    arguments = {"checkpoint_id": latest.checkpoint_id} if latest else {"message": "Go."}
    done = await workflow.run(**arguments)
    print(done.get_outputs()[-1].text)

asyncio.run(main())
"""


def test_a_killed_process_resumes_from_a_checkpoint(project):
    project.declare(PROGRAM, "main.py")
    killed = project.python("main.py", "die")
    assert (killed.returncode, killed.stdout) == (9, "a ran\n"), killed.stderr
    assert json.loads(project.python("main.py", "live").stdout) == ["A", "B"]
