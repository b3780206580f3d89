"""Stages that are not a plain `Agent`: Foundry's agents, and those behind A2A."""

import json
from types import SimpleNamespace

import pytest
from agent_framework import RawAgent

from needlr_core import Limits, StopReason, WorkflowFactory
from needlr_core.testing import ScriptedChatClient
from tests.core.runtime.provider.support import Triage, find_invoice, only, refund, tools_run
from tests.support.providers import Responses, call, fail, say
from tests.support.providers.a2a import A2A
from tests.support.runs import failure_of, run_streamed, stored


@pytest.fixture
def foundry(service):
    """Builds a pipeline of one Foundry agent. Its project is a stand-in that needs no login."""
    from agent_framework_foundry import FoundryAgent

    def build(**options):
        project = SimpleNamespace(get_openai_client=lambda **_: service.client.client)
        stage = FoundryAgent(project_client=project, agent_name="far", tools=[find_invoice, refund])
        return service.factory.create_sequential_workflow(stage, **options)

    return build


@only(Responses)
async def test_a_retry_does_not_repeat_the_tool_call_of_a_foundry_agent(service, foundry, run):
    service.play(call("find_invoice", number=7), fail(500), say("Found."))
    failed = await failure_of(run(foundry(), "Go."))
    assert (await run(foundry(), previous=stored(failed))).text == "Found."
    assert tools_run == [("find_invoice", 7)]
    assert "49 EUR" in service.last_request


@only(Responses)
async def test_a_foundry_agent_waits_for_approval_and_keeps_to_limits(service, foundry, run):
    service.play(call("refund", number=7), call("find_invoice", number=7), say("Done."))
    paused = stored(await run(foundry(), "Go."))
    decisions = {paused.pending[0].id: True}
    stopped = await run(foundry(limits=Limits(tool_calls=1)), previous=paused, decisions=decisions)
    assert (stopped.stop_reason, tools_run) == (StopReason.LIMIT, [("refund", 7)])
    assert (await run(foundry(), previous=stored(stopped))).text == "Done."
    assert tools_run == [("refund", 7), ("find_invoice", 7)]


@only(Responses)
async def test_a_foundry_agent_with_an_unfinished_reply_fails(service, foundry, run):
    service.play(say("You get a refund unless", finish="failed"), say("Half of it.", cut=True))
    await failure_of(run(foundry(), "Go."))
    await failure_of(run_streamed(foundry(), "Go."))


def test_an_agent_that_takes_no_middleware_is_refused():
    client = ScriptedChatClient({})
    with pytest.raises(TypeError, match="bare is a RawAgent"):
        WorkflowFactory(client).create_sequential_workflow(RawAgent(client, name="bare"))


@pytest.fixture
def server():
    with A2A() as mock:
        yield mock


async def test_an_a2a_stage_gets_the_whole_conversation(server, run):
    server.play([say("Fine."), say("Still fine.")])
    factory = WorkflowFactory(ScriptedChatClient({Triage: ["A draft.", "Another."]}))
    workflow = factory.create_sequential_workflow(Triage, server.agent())
    first = await run(workflow, "Invoice 7 is wrong.")
    assert (await run(workflow, "And 8.", previous=stored(first))).text == "Still fine."
    (part,) = server.requests[-1]["params"]["message"]["parts"]
    assert part["text"].split("\n\n") == [
        "Invoice 7 is wrong.",
        "Triage: A draft.",
        "remote: Fine.",
        "And 8.",
        "Triage: Another.",
    ]


@pytest.mark.parametrize("context_id", ["c", ""])
@pytest.mark.parametrize(
    "state", ["FAILED", "REJECTED", "CANCELED", "WORKING", "INPUT_REQUIRED", "AUTH_REQUIRED"]
)
async def test_an_a2a_task_that_is_not_completed_fails(server, run, state, context_id):
    server.context_id = context_id
    server.play([say("Half of the report", finish=state), say("The report.")])
    workflow = WorkflowFactory(ScriptedChatClient({})).create_sequential_workflow(server.agent())
    failed = await failure_of(run(workflow, "Go."))
    assert (await run(workflow, previous=stored(failed))).text == "The report."
    assert "Half" not in json.dumps(server.requests)
