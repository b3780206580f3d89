"""A stored run meets nested work whose declaration has changed since."""

import pytest
from agent_framework import FileCheckpointStorage, tool
from agent_framework.exceptions import WorkflowCheckpointException

from needlr_core import (
    agent,
    delegates_to,
    graph_node,
    human,
    run_workflow,
    sequence_member,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.support.graphs import graph, node
from tests.support.runs import approve_all, responses_to, results_in


@tool(approval_mode="always_require")
def pay() -> str:
    return "paid"


def member(name, *decorators):
    cls = type(name, (), {})
    for decorate in decorators:
        cls = decorate(cls)
    return cls


def team(client, change=None, **options):
    """Boss, an optional node, asks Sub, a pipeline in which Payer pays."""
    payer = member(
        "Cashier" if change == "member" else "Payer",
        graph_node("inner") if change == "kind" else sequence_member("inner", 1),
        human if change == "person" else agent(tools=[pay]),
    )
    inner = subworkflow(**{"graph" if change == "kind" else "pipeline": "inner"})
    sub = member("Sub", agent if change == "agent" else inner)
    delegates = [] if change == "delegate" else [delegates_to(sub)]
    boss = member("Boss", node(optional=True), *delegates, agent)
    return graph(payer, sub, boss, client=client, **options)


def script():
    return ScriptedChatClient(
        {"Boss": [delegate("Sub", "Pay."), "Done."], "Payer": [tool_call("pay"), "Paid."]}
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("member", "subworkflow Sub has changed. That run stopped at Payer"),
        ("kind", "subworkflow Sub has changed. That run did not stop in the graph"),
        ("person", "Payer, which is no longer an agent"),
        ("agent", "Sub, which is no longer a subworkflow"),
        ("delegate", "Sub, which is no longer a delegate of Boss"),
    ],
)
async def test_the_change_is_refused_before_anything_runs(change, words):
    client = script()
    paused = await run_workflow(team(client), "Go.")
    with pytest.raises(ValueError, match=words):
        await run_workflow(team(client, change), **approve_all(paused))
    assert len(client.requests) == 2
    assert (await run_workflow(team(client), **approve_all(paused))).text == "Done."
    assert results_in(client.requests[2]) == ["paid"]


async def test_a_checkpoint_is_refused_too(tmp_path):
    client, storage = script(), FileCheckpointStorage(tmp_path)
    responses = responses_to(await team(client, checkpoint_storage=storage).run("Go."), None)
    changed = team(client, "member", checkpoint_storage=storage)
    latest = await storage.get_latest(workflow_name=changed.name)
    with pytest.raises(WorkflowCheckpointException) as caught:
        await changed.run(checkpoint_id=latest.checkpoint_id, responses=responses)
    assert "Sub has changed" in str(caught.value.__cause__)
