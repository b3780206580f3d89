"""Nested work and people under Agent Framework's own `workflow.run`."""

import pytest
from agent_framework import Content, FileCheckpointStorage, Message

from needlr_core import WorkflowFactory, WorkflowRunError, run_workflow
from needlr_core.testing import ScriptedChatClient, delegate
from tests.support.runs import refund, responses_to, results_in

pytestmark = pytest.mark.reflected_only


def waiting_client():
    reply = [delegate("Appraiser", "Worth?"), delegate("Pricing", "Price it.")]
    return ScriptedChatClient(
        {"Boss": [reply, "Done."], "Pricer": ['{"amount": 4}'], "Checker": [refund(7), "Fair."]}
    )


@pytest.mark.parametrize("way", ["together", "one by one", "checkpoint", "streamed"])
@pytest.mark.parametrize(("kind", "name"), [("delegation", "Boss"), ("graph", "office")])
async def test_nested_requests(office, tmp_path, kind, name, way):
    client, storage = waiting_client(), FileCheckpointStorage(tmp_path / "checkpoints")
    workflow = getattr(office, kind)(name, client, checkpoint_storage=storage)

    async def events_of(**arguments):
        if way == "streamed":
            return [each async for each in workflow.run(stream=True, **arguments)]
        return await workflow.run(**arguments)

    responses, arguments = responses_to(await events_of(message="Go."), {"amount": 5}), {}
    assert len(responses) == 2
    if way == "one by one":
        await events_of(responses=dict([responses.popitem()]))
    if way == "checkpoint":
        workflow = getattr(office, kind)(name, client, checkpoint_storage=storage)
        latest = await storage.get_latest(workflow_name=workflow.name)
        arguments["checkpoint_id"] = latest.checkpoint_id
    events = await events_of(responses=responses, **arguments)

    assert "".join(each.data.text for each in events if each.type == "output") == "Done."
    assert results_in(client.requests[-1]) == ['{"amount":5}', "Fair."]
    assert office.module.calls == [("refund", 7)]


@pytest.mark.parametrize("from_checkpoint", [False, True])
async def test_a_bad_answer_loses_nothing(office, tmp_path, from_checkpoint):
    client, storage = waiting_client(), FileCheckpointStorage(tmp_path / "checkpoints")
    workflow = office.delegation("Boss", client, checkpoint_storage=storage)
    events, arguments = await workflow.run("Go."), {}
    if from_checkpoint:
        workflow = office.delegation("Boss", client, checkpoint_storage=storage)
        latest = await storage.get_latest(workflow_name=workflow.name)
        arguments["checkpoint_id"] = latest.checkpoint_id
    with pytest.raises(ValueError, match="The answer of Appraiser is not valid"):
        await workflow.run(responses=responses_to(events, "five"), **arguments)
    if from_checkpoint:
        latest = await storage.get_latest(workflow_name=workflow.name)
        arguments["checkpoint_id"] = latest.checkpoint_id
    done = await workflow.run(responses=responses_to(events, {"amount": 5}), **arguments)
    assert done.get_outputs()[-1].text == "Done."


async def test_a_persons_answer_is_an_output(office):
    workflow = office.pipeline("interview", ScriptedChatClient({"Host": ["Which?", "Thanks."]}))
    events = await workflow.run("Help.")
    (request,) = events.get_request_info_events()
    assert (request.data.agent_id, request.data.text) == ("Customer", "Which?")
    done = await workflow.run(responses=responses_to(events, "Seven."))
    assert [each.text for each in done.get_outputs()] == ["Seven.", "Thanks."]


async def test_as_an_agent_it_answers_with_the_callers_text(office):
    client = ScriptedChatClient({"Boss": [delegate("Clerk", "File."), "Done."], "Clerk": ["OK."]})
    assert (await office.delegation("Boss", client).as_agent().run("Go.")).text == "Done."


async def test_as_an_agent_it_asks_with_a_function_call(office):
    client = ScriptedChatClient({"Host": ["Which?", "Thanks."]})
    interview = office.pipeline("interview", client).as_agent()
    (call,) = (await interview.run("Help.")).messages[-1].contents
    answer = Message("tool", [Content.from_function_result(call.call_id, result="Seven.")])
    assert (await interview.run(answer)).text == "Thanks."
    assert client.requests[-1].messages[-1].text == "Customer: Seven."


async def test_as_a_stage_it_cannot_ask(office):
    client = ScriptedChatClient({"Host": ["Which?"]})
    stage = office.pipeline("interview", client).as_agent()
    with pytest.raises(WorkflowRunError, match=r"asks Customer a question, .* @subworkflow"):
        await run_workflow(WorkflowFactory(client).create_sequential_workflow(stage), "Help.")
