"""A run is completed only if the provider's reply was."""

from dataclasses import replace

import pytest
from agent_framework import Content, Message
from pydantic import BaseModel

from needlr_core import IncompleteReplyError, StopReason, WorkflowRunError, run_workflow
from tests.core.runtime.provider.support import Billing, Triage, all_but, only, tools_run
from tests.support.providers import (
    Anthropic,
    Bedrock,
    Gemini,
    Mistral,
    Ollama,
    OpenAIChat,
    Reply,
    Responses,
    call,
    say,
)
from tests.support.runs import run_streamed, stored

SECRET = "My card number is 4111 1111."


class Verdict(BaseModel):
    approved: bool


async def refused(running, why):
    """The stored result of a run that failed, and kept the reply out of its history."""
    with pytest.raises(WorkflowRunError, match=why) as caught:
        await running
    assert isinstance(caught.value.__cause__, IncompleteReplyError)
    assert [message.role for message in caught.value.result.history] == ["user"]
    return stored(caught.value.result)


@all_but(Ollama)  # It has no filter.
@pytest.mark.parametrize("speaker", [Triage, Billing], ids=["no tools", "tools"])
async def test_a_filtered_reply_fails_and_is_asked_for_again(service, run, speaker):
    service.play(say("Half of", finish="filter"), say("Whole."))
    failed = await refused(run(service.alone(speaker), "Go."), "filter|provider")
    assert failed.usage.output_tokens > 0
    assert (await run(service.alone(speaker), previous=failed)).text == "Whole."
    assert "Half" not in service.last_request


@pytest.mark.parametrize(
    ("provider", "finish"),
    [
        (OpenAIChat, "error"),
        (Responses, "failed"),
        (Responses, "cancelled"),
        (Responses, "incomplete"),
        (Gemini, "OTHER"),
        (Gemini, "RECITATION"),
        (Gemini, "TOO_MANY_TOOL_CALLS"),
        (Gemini, "MISSING_THOUGHT_SIGNATURE"),
        (Bedrock, "guardrail_intervened"),
        (Bedrock, "malformed_model_output"),
        (Mistral, "error"),
        (OpenAIChat, "a_word_of_tomorrow"),
        (Gemini, "MODEL_ARMOR"),
        (Gemini, "ESCALATION"),
        (Gemini, "PUP_LIMITED_DISABLED"),
        (Gemini, "CONTINUATION"),
        (Anthropic, "compaction"),
        (Ollama, "unload"),
    ],
)
async def test_a_provider_error_in_a_reply_fails(service, run, finish):
    service.play(say("Half of", finish=finish), Reply(calls=(("find_invoice", {}),), finish=finish))
    await refused(run(service.alone(Triage), "Go."), "model's")
    await refused(run(service.alone(Billing), "Go."), "model's")
    assert tools_run == []


@only(Gemini)
async def test_a_call_that_the_provider_could_not_read_fails(service, run):
    service.play(say("Let me see.", finish="MALFORMED_FUNCTION_CALL"))
    await refused(run(service.alone(Billing), "Go."), "announces a tool call")


@only(OpenAIChat)
@pytest.mark.parametrize("finish", ["eos", "eos_token", "stop_sequence", "end_turn", "STOP", None])
async def test_the_normal_ends_of_compatible_servers_are_completed(service, run, finish):
    service.play(say("Whole.", finish=finish))
    assert (await run(service.alone(Triage), "Go.")).stop_reason is StopReason.COMPLETED


@only(OpenAIChat)
async def test_a_cut_stream_with_token_counts_in_every_piece_fails(service, rewrite):
    counts = '"usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}'
    rewrite('"choices"', f'{counts}, "choices"')
    service.play(say("Half of it.", cut=True))
    await refused(run_streamed(service.alone(Triage), "Go."), "stream ended")


@only(OpenAIChat)
@pytest.mark.parametrize("options", [{}, {"response_format": Verdict}], ids=["text", "typed"])
async def test_a_refusal_fails_at_once_and_the_conversation_goes_on(service, run, rewrite, options):
    rewrite('"content": "No', '"content": null, "refusal": "No')
    service.play(say("No. No. "), say('{"approved": true}'))
    workflow = service.alone(Triage, default_options=options)
    failed = await refused(run(workflow, "Go."), "is a refusal")
    assert len(service.mock.requests) == 1
    result = await run(workflow, "Something else.", previous=failed)
    assert result.stop_reason is StopReason.COMPLETED


@only(OpenAIChat)
async def test_a_refusal_in_an_older_history_is_sent_as_text(service):
    refusal = Content.from_text("No.", additional_properties={"model_output_kind": "refusal"})
    history = [Message("user", ["Go."]), Message("assistant", [refusal], author_name="Triage")]
    service.play(say("Sure."))
    await service.alone(Triage).run([*history, Message("user", ["Something else."])])
    assert '"content": "No."' in service.last_request


async def test_a_stream_that_closes_early_fails(service):
    service.play(say("Half of it.", cut=True), say("Whole."))
    failed = await refused(run_streamed(service.alone(Triage), "Go."), "stream ended")
    assert (await run_streamed(service.alone(Triage), previous=failed)).text == "Whole."


async def test_the_token_limit_with_no_text_fails(service, run):
    service.play(Reply(finish="length"))
    await refused(run(service.alone(Triage), "Go."), "token limit")


async def test_the_token_limit_inside_a_tool_call_fails(service, run):
    service.play(replace(call("find_invoice"), finish="length"))
    failed = await refused(run(service.alone(Billing), "Go."), "inside a tool call")
    assert tools_run == []
    assert failed.usage.output_tokens > 0


async def test_the_token_limit_inside_structured_output_fails(service, run):
    service.play(say('{"appro', finish="length"))
    workflow = service.alone(Triage, default_options={"response_format": Verdict})
    failed = await refused(run(workflow, "Go."), "structured output")
    assert failed.usage.output_tokens > 0


async def test_a_tool_loop_that_gives_up_fails(service, run):
    service.mock.play(lambda _: call("find_invoice", number=7))
    client = service.mock.client(function_invocation_configuration={"max_iterations": 1})
    with pytest.raises(WorkflowRunError, match="gave up"):
        await run(service.alone(Billing, client=client), "Go.")
    assert tools_run == [("find_invoice", 7)]


async def test_text_that_reaches_the_token_limit_goes_on(service, run):
    service.play(say("Half of", finish="length"), say("Done."))
    result = await run(service.workflow("pipeline"), "Go.")
    assert (result.text, result.stop_reason) == ("Done.", StopReason.INCOMPLETE)
    assert (result.stopped_by.agent_id, result.turns[0].finish_reason) == ("Triage", "length")


@only(Anthropic, Bedrock)
async def test_a_full_context_window_is_a_token_limit(service, run):
    service.play(say("Half of", finish="model_context_window_exceeded"))
    assert (await run(service.alone(Triage), "Go.")).stop_reason == StopReason.INCOMPLETE


@pytest.mark.parametrize(
    "silence",
    [Reply(), Reply(think=False), say(" \n", think=False)],
    ids=["reasoning", "nothing", "white space"],
)
async def test_silence_is_incomplete_and_the_conversation_goes_on(service, run, silence):
    service.play(silence, say("Sorry."))
    silent = await run(service.alone(Triage), "Hello.")
    assert silent.stop_reason == StopReason.INCOMPLETE
    assert (await run(service.alone(Triage), "Hello?", previous=stored(silent))).text == "Sorry."
    service.assert_requests_only_grow()


async def test_a_stage_that_would_see_nothing_does_not_run(service, run):
    service.play(Reply())
    workflow = service.factory.create_sequential_workflow("desk", previous_only=True)
    assert (await run(workflow, "Go.")).stop_reason == StopReason.INCOMPLETE
    assert len(service.mock.requests) == 1


@only(OpenAIChat)
async def test_a_reply_with_no_message_fails(service, monkeypatch):
    no_choices = b'{"id": "r", "created": 1, "model": "m", "choices": []}'
    monkeypatch.setattr(service.mock, "answer", lambda *_: ("application/json", no_choices))
    service.play(Reply())
    await refused(run_workflow(service.alone(Triage), "Go."), "no message")


async def test_an_error_never_holds_the_prompt(service, run):
    instructions = "The discount code is SWORDFISH."
    service.play(Reply(f"Cannot read {SECRET!r} after {instructions!r}", status=400))
    with pytest.raises(WorkflowRunError, match="Cannot read") as caught:
        await run(service.alone(Triage, instructions=instructions), SECRET)
    assert "4111" not in str(caught.value)
    assert "SWORDFISH" not in str(caught.value)


@all_but(Ollama, Bedrock)  # They are sent no key.
async def test_an_error_and_its_stored_result_never_hold_the_key(service):
    service.play(Reply("The key dummy-key is wrong", status=400))
    with pytest.raises(WorkflowRunError, match="is wrong") as caught:
        await run_workflow(service.alone(Triage), "Hi")
    assert "dummy-key" not in str(caught.value) + caught.value.result.to_json()
