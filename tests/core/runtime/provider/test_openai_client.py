"""The real OpenAI client, against a server that refuses malformed conversations."""

import json

import pytest
from agent_framework import Content, Message
from agent_framework.exceptions import ChatClientException
from pydantic import BaseModel

from needlr_core import StopReason, Usage, WorkflowRunError, run_workflow
from tests.support.openai_server import Call, Dropped, OpenAIServer, Status
from tests.support.runs import build, run_streamed, speakers

LOOKUP = Call("find_invoice", '{"number": 7}')


def opening(topology):
    return Call("handoff_to_billing") if topology == "handoff" else "Over to billing."


@pytest.mark.parametrize(
    ("last", "fault"),
    [
        (Content.from_text("Hello"), "a trailing assistant message"),
        (Content.from_function_call("1", "tool", arguments="{}"), "a tool call with no result"),
    ],
)
async def test_the_server_is_strict(last, fault):
    with OpenAIServer([]) as server:
        with pytest.raises(ChatClientException, match=fault):
            await server.client().get_response(
                [Message("user", ["Hi"]), Message("assistant", [last])]
            )
        server.refusals.clear()


async def test_a_handoff_with_a_hand_back(desk, run):
    replies = [
        [Call("handoff_to_billing"), Call("handoff_to_tech", "not even JSON")],
        LOOKUP,
        Call("handoff_to_triage"),
        "All settled.",
    ]
    with OpenAIServer(replies) as server:
        result = await run(desk.handoff("Triage", server.client()), "Help")
    assert (speakers(result), result.text) == (["Triage", "Billing", "Triage"], "All settled.")
    assert result.usage == Usage(input_tokens=40, output_tokens=8, total_tokens=48)


async def test_a_chat_and_a_pipeline(desk, run):
    with OpenAIServer(["a", LOOKUP, "b", "", "d", "e", "f", "g", "h"]) as server:
        chat = await run(desk.chat("desk", server.client(), max_iterations=5), "Go")
        pipeline = await run(desk.pipeline("desk", server.client()), "More", previous=chat)
    assert [turn.text for turn in chat.turns + pipeline.turns] == [*"ab", "", *"defgh"]


async def test_approvals_and_denials(desk, topology, run):
    refunds = [Call("refund", f'{{"number": {number}}}') for number in (1, 2)]
    with OpenAIServer(
        [opening(topology), ["One moment.", *refunds, LOOKUP], "Done.", "Bye."]
    ) as server:
        paused = await run(build(desk, topology, server.client()), "Refund")
        decisions = {request.id: request.arguments["number"] == 2 for request in paused.pending}
        stored = type(paused).from_json(paused.to_json())
        result = await run(
            build(desk, topology, server.client()), previous=stored, decisions=decisions
        )
    assert [call.result for call in result.turns[1].tool_calls] == [
        "refunded 2",
        "invoice 7: 49 EUR",
    ]
    assert result.turns[1].usage.total_tokens == 24


@pytest.mark.parametrize(
    "failure", [Status(429), Status(500), Dropped(True), Dropped(False)], ids=str
)
async def test_a_failure_keeps_the_finished_turns_and_tools(desk, topology, failure):
    run = run_streamed if isinstance(failure, Dropped) else run_workflow
    with OpenAIServer([opening(topology), LOOKUP, failure, "Found it.", "Bye."]) as server:
        with pytest.raises(WorkflowRunError, match="Billing failed") as caught:
            await run(build(desk, topology, server.client()), "Help")
        failed = caught.value.result
        assert (speakers(failed), failed.stop_reason) == (["Triage"], StopReason.FAILED)
        assert failed.usage.total_tokens == 24

        result = await run(build(desk, topology, server.client()), previous=failed)
    assert result.turns[1].text == "Found it."
    assert desk.module.calls == [("find_invoice", 7)]


async def test_the_providers_own_retries_hide_a_passing_fault(desk, run):
    with OpenAIServer([Status(429), Status(500), "Hello."]) as server:
        result = await run(desk.handoff("Triage", server.client(max_retries=2)), "Hi")
    assert result.text == "Hello."


@pytest.mark.parametrize("arguments", ['{"number": ', '{"number": "seven"}', "[7]"])
async def test_malformed_tool_arguments_go_back_to_the_model(desk, run, arguments):
    with OpenAIServer([Call("find_invoice", arguments), LOOKUP, "Found it."]) as server:
        result = await run(desk.handoff("Billing", server.client()), "Help")
    assert [call.result for call in result.turns[0].tool_calls] == [
        "Error: Argument parsing failed.",
        "invoice 7: 49 EUR",
    ]


async def test_structured_output(desk, run):
    class Verdict(BaseModel):
        urgent: bool

    with OpenAIServer([json.dumps({"urgent": True})]) as server:
        workflow = desk.handoff(
            "Triage",
            server.client(),
            configure=lambda cls: {"default_options": {"response_format": Verdict}},
        )
        result = await run(workflow, "Fire!")
    assert Verdict.model_validate_json(result.text).urgent
    assert server.requests[0]["response_format"]["json_schema"]["name"] == "Verdict"
