"""Nothing that a model or a tool says leaves a conversation that the provider refuses."""

import pytest
from agent_framework import (
    CompactionProvider,
    InMemoryHistoryProvider,
    SelectiveToolCallCompactionStrategy,
    SlidingWindowStrategy,
    ToolResultCompactionStrategy,
)

from needlr_core import run_workflow
from tests.core.runtime.provider.support import ODD_RESULTS, Billing, all_but, only, tools_run
from tests.support.providers import Anthropic, Gemini, Mistral, Ollama, Reply, Responses, call, say
from tests.support.runs import approve_all, stored


async def talk_twice(service, run, *replies, **overrides):
    """Play the replies in one run, and then go on from its stored result."""
    service.play(*replies, say("Done."), say("Welcome."))
    overrides = {**service.stateless, **overrides}
    first = await run(service.alone(Billing, **overrides), "Go.")
    second = await run(service.alone(Billing, **overrides), "Thanks.", previous=stored(first))
    assert second.text == "Welcome."
    service.assert_requests_only_grow()
    return first


async def test_odd_tool_results(service, run):
    kinds = [*ODD_RESULTS, "unknown \udce9"]
    reply = Reply(calls=tuple(("odd_result", {"kind": kind}) for kind in kinds))
    first = await talk_twice(service, run, reply)
    assert len(first.turns[0].tool_calls) == len(kinds)


@all_but(Mistral)  # Its SDK refuses such a reply, so the run fails and can be retried.
async def test_a_lone_surrogate_in_text(service, run):
    service.play(say("Half a smile: \ud83d"), say("Done."))
    workflow = service.workflow("pipeline", instructions="Say caf\udce9.")
    assert (await run(workflow, "caf\udce9")).text == "Done."
    assert "Half a smile: \ufffd" in service.last_request


async def test_tool_names_that_the_model_made_up(service, run):
    names = ["billing.find<|channel|>", "x" * 65, "найти"]
    await talk_twice(service, run, Reply(calls=tuple((name, {}) for name in names)))
    assert tools_run == []


@all_but(Gemini, Ollama)  # Their arguments are always an object.
@pytest.mark.parametrize("arguments", ['{"number": 7', "[7]"])
async def test_arguments_that_are_not_a_json_object(service, run, arguments):
    await talk_twice(service, run, Reply(calls=(("find_invoice", arguments),)))
    assert tools_run == []
    assert "Argument parsing failed" in service.last_request


@all_but(Gemini, Ollama)  # Their calls have no ids.
async def test_one_id_for_every_call(service, run):
    replies = [Reply(calls=(("find_invoice", {"number": n}),), call_id="call00000") for n in (1, 2)]
    await talk_twice(service, run, *replies)
    assert tools_run == [("find_invoice", 1), ("find_invoice", 2)]
    assert service.last_request.count("49 EUR") == 2


async def test_blank_text_and_a_think_block_beside_a_call(service, run):
    replies = [call("find_invoice", text, number=7) for text in ("\n\n", "<think>Hm</think>")]
    assert (await talk_twice(service, run, *replies)).text.strip() == "Done."


@pytest.mark.parametrize(
    "overrides",
    [{"tools": []}, {"default_options": {"tool_choice": "none"}}],
    ids=["no tools", "tools forbidden"],
)
async def test_old_tool_calls_when_no_tool_is_offered(service, run, overrides):
    service.play(call("find_invoice", number=7), say("Done."), say("Welcome."))
    first = await run(service.alone(Billing), "Go.")
    second = await run(service.alone(Billing, **overrides), "Thanks.", previous=stored(first))
    assert second.text == "Welcome."
    assert "invoice 7: 49 EUR" in service.last_request


@pytest.mark.parametrize("owner", ["client", "context provider"])
async def test_a_sliding_window_of_three_groups(service, run, owner):
    window = SlidingWindowStrategy(keep_last_groups=3)
    overrides = {"context_providers": [CompactionProvider(before_strategy=window)]}
    if owner == "client":
        overrides = {"client": service.mock.client()}
        overrides["client"].compaction_strategy = window
    calls = [call("find_invoice", number=number) for number in range(3)]
    service.play(say("One."), calls[0], say("Two."), say("Three."), *calls[1:], say("Four."))
    result = await run(service.workflow("chat", **overrides, **service.stateless), "The start.")
    assert result.text == "Four."
    assert "The start." not in service.last_request


STRATEGIES = {
    "older results as text": ToolResultCompactionStrategy(keep_last_tool_call_groups=1),
    "all results as text": ToolResultCompactionStrategy(keep_last_tool_call_groups=0),
    "no calls": SelectiveToolCallCompactionStrategy(keep_last_tool_call_groups=0),
}


async def call_twice(service, **overrides):
    calls = [call("find_invoice", number=number) for number in (1, 2)]
    service.play(*calls, say("Done."), say("Welcome."))
    first = await run_workflow(service.alone(Billing, **overrides), "Go.")
    workflow = service.alone(Billing, **overrides)
    assert (await run_workflow(workflow, "Thanks.", previous=stored(first))).text == "Welcome."


@pytest.mark.parametrize("name", STRATEGIES)
async def test_a_strategy_that_compacts_tool_calls(service, name):
    await call_twice(service, compaction_strategy=STRATEGIES[name], **service.stateless)


@only(Responses)
@pytest.mark.parametrize("name", STRATEGIES)
async def test_compaction_keeps_the_results_that_a_stored_reply_waits_for(service, name):
    await call_twice(service, compaction_strategy=STRATEGIES[name])


@only(Responses)
async def test_a_context_providers_summary_beside_a_call_with_reasoning(service):
    provider = CompactionProvider(before_strategy=STRATEGIES["older results as text"])
    await call_twice(service, context_providers=[provider], **service.stateless)


async def test_a_history_provider_does_not_send_the_conversation_twice(service, run):
    overrides = {"context_providers": [InMemoryHistoryProvider()]}
    await talk_twice(service, run, call("find_invoice", number=7), **overrides)
    assert service.last_request.count("Go.") == 1


@only(Anthropic)
@pytest.mark.parametrize(
    "instructions", ["You are Billing.", "It is Tuesday."], ids=["same", "new"]
)
async def test_signed_reasoning_goes_back_only_while_it_holds(service, run, instructions):
    service.play(call("refund", number=7), call("find_invoice", number=7), say("Done."))
    paused = await run(service.alone(Billing), "Refund 7.")
    result = await run(service.alone(Billing, instructions=instructions), **approve_all(paused))
    assert result.text == "Done."
    assert service.last_request.count('"signature"') == 1 + (instructions == "You are Billing.")
