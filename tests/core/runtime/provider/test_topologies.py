"""Ordinary conversations, on each provider's real client."""

import base64

import pytest
from agent_framework import Content, Message, tool

from needlr_core import StopReason, WorkflowResult, run_workflow
from tests.core.runtime.provider.support import (
    TO_BILLING,
    TO_TRIAGE,
    Billing,
    Triage,
    find_invoice,
    odd_result,
    only,
    refund,
    tools_run,
)
from tests.support.projects import REPOSITORY
from tests.support.providers import (
    PROVIDERS,
    Anthropic,
    Gemini,
    OpenAIChat,
    Reply,
    Responses,
    call,
    fail,
    say,
)
from tests.support.runs import approve_all, failure_of, speakers, stored


async def test_a_hand_back_with_no_text_and_then_a_new_message(service, run):
    service.play(
        TO_BILLING, call("find_invoice", number=7), TO_TRIAGE, say("Done."), say("Welcome.")
    )
    first = await run(service.workflow("handoff", **service.stateless), "Charged twice.")
    assert (speakers(first), first.text) == (["Triage", "Billing", "Triage"], "Done.")
    assert first.turns[1].tool_calls[0].result == "invoice 7: 49 EUR"

    workflow = service.workflow("handoff", **service.stateless)
    second = await run(workflow, "Thanks.", previous=stored(first))
    assert (second.text, second.stop_reason) == ("Welcome.", StopReason.COMPLETED)
    service.assert_requests_only_grow()


async def test_a_chat(service, run):
    service.play(say("One."), call("find_invoice", "Let me see.", number=7), *map(say, "ABC"))
    result = await run(service.workflow("chat"), "Discuss.")
    assert [turn.text for turn in result.turns] == ["One.", "Let me see.\nA", "B", "C"]
    assert result.usage.output_tokens == 5 * result.turns[0].usage.output_tokens > 0
    assert {turn.finish_reason for turn in result.turns} == {"stop"}


async def test_one_agent_holds_three_stages_and_calls_a_tool_in_the_second(service, run):
    service.play(say("One."), call("find_invoice", number=7), say("Two."), say("Three."))
    workflow = service.factory.create_sequential_workflow(
        Billing, Billing, Billing, configure=lambda _: service.stateless
    )
    result = await run(workflow, "Go.")
    assert [turn.text for turn in result.turns] == ["One.", "Two.", "Three."]
    service.assert_requests_only_grow()


@pytest.mark.parametrize("approved", [True, False], ids=["approved", "denied"])
async def test_an_approval_from_json_beside_a_call_that_needs_none(service, run, approved):
    calls = (("find_invoice", {"number": 7}), ("refund", {"number": 7}))
    service.play(say("Over to you."), Reply(calls=calls), say("Done."))
    paused = await run(service.workflow("pipeline"), "Refund 7.")
    assert [each.tool_name for each in paused.pending] == ["refund"]

    decisions = {paused.pending[0].id: approved}
    result = await run(service.workflow("pipeline"), previous=stored(paused), decisions=decisions)
    assert (result.text, result.stop_reason) == ("Done.", StopReason.COMPLETED)
    assert sorted(tools_run) == [("find_invoice", 7), ("refund", 7)][: 1 + approved]


async def test_a_retry_repeats_no_tool(service, run):
    service.play(call("refund", number=7), fail(500), say("Done."))
    paused = await run(service.alone(Billing, **service.stateless), "Refund 7.")
    failed = await failure_of(
        run(service.alone(Billing, **service.stateless), **approve_all(paused))
    )
    result = await run(service.alone(Billing, **service.stateless), previous=failed)
    assert (result.text, tools_run) == ("Done.", [("refund", 7)])
    assert service.mock.requests[-1] == service.mock.requests[-2]
    service.assert_requests_only_grow()


async def test_a_new_message_after_a_pause_and_after_a_failure(service, run):
    def workflow():
        return service.alone(Billing, **service.stateless)

    service.play(call("refund", number=7), call("find_invoice", number=8), fail(500), say("Fine."))
    paused = await run(workflow(), "Refund 7.")
    failed = await failure_of(run(workflow(), "No, find 8.", previous=stored(paused)))
    result = await run(workflow(), "Never mind.", previous=failed)
    assert (result.text, tools_run) == ("Fine.", [("find_invoice", 8)])
    service.assert_requests_only_grow()


async def test_a_conversation_moves_to_every_other_provider(service, service_of, run):
    service.play(call("find_invoice", number=7), say("Done."))
    first = stored(await run(service.alone(Billing), "Find 7."))
    for other in map(service_of, PROVIDERS):
        other.play(say("Welcome."))
        assert (await run(other.alone(Billing), "Thanks.", previous=first)).text == "Welcome."
        assert "invoice 7: 49 EUR" in other.last_request


@only(Anthropic, OpenAIChat)
async def test_the_marks_on_stored_messages_still_hold(service, provider):
    """On Anthropic, Billing held two stages. So its second reply answered "Continue."."""
    path = REPOSITORY / "tests/fixtures/result_v2/reasoning.json"
    service.play(say("Welcome."))
    previous = WorkflowResult.from_json(path.read_text())
    # A signature covers the tools, and the Responses client changes the schema of those it sends.
    unsent = [tool(each) for each in (find_invoice, refund.func, odd_result)]
    await run_workflow(service.alone(Billing, tools=unsent), "Thanks.", previous=previous)
    sent = [service.last_request.count(each) for each in ("Continue.", '"signature"')]
    assert sent == [1, 2 if provider is Anthropic else 0]


async def test_an_image_stays_beside_its_text(service, run):
    picture = b"not really a picture."
    message = Message("user", ["What is this?", Content.from_data(picture, "image/png")])
    service.play(say("A cat."), say("I agree."))
    assert (await run(service.workflow("pipeline"), message)).text == "I agree."
    for part in ("What is this?", base64.b64encode(picture).decode(), "Triage: A cat."):
        assert service.last_request.count(part) == 1


@only(Responses, Anthropic, Gemini)
async def test_a_hosted_search_stays_in_the_conversation(service, run):
    service.play(say("Found it.", hosted=True), say("Welcome."))
    first = await run(service.alone(Triage), "Search.")
    result = await run(service.alone(Triage), "Thanks.", previous=stored(first))
    assert (first.text, result.text) == ("Found it.", "Welcome.")


@only(Responses)
@pytest.mark.parametrize("abandoned", [True, False], ids=["abandoned", "approved"])
async def test_a_hosted_approval(service, run, abandoned):
    service.play(Reply(mcp_approval=True), say("Fine."), say("Welcome."))
    paused = await run(service.alone(Billing), "Wipe it.")
    assert [each.tool_name for each in paused.pending] == ["wipe"]
    answer = {"message": "Stop.", "previous": stored(paused)} if abandoned else approve_all(paused)
    second = await run(service.alone(Billing), **answer)
    third = await run(service.alone(Billing), "Thanks.", previous=stored(second))
    assert (second.text, third.text) == ("Fine.", "Welcome.")
