"""The assumptions of `maf_internals` that need a provider's client, on Agent Framework alone."""

from dataclasses import replace

import pytest
from agent_framework import Message, ResponseInvalidatedException, chat_middleware

from needlr_core.runtime import maf_internals
from tests.core.runtime.provider.support import only, refund, tools_run
from tests.support.providers import Anthropic, Ollama, OpenAIChat, call, say

CUT_CALL = replace(call("refund", number=7), finish="length")


async def ask(service, *middleware):
    client = maf_internals.without_tool_loop(service.client)
    messages = [Message("user", ["Go."])]
    return await client.get_response(messages, client_kwargs={"middleware": list(middleware)})


@only(Anthropic)
async def test_each_reply_of_anthropic_is_seen_before_the_client_acts_on_it(service):
    seen = []

    @chat_middleware
    async def watch(context, call_next):
        await maf_internals.call_anthropic(
            context, lambda usage, reason, _: seen.append((usage["output_token_count"], reason))
        )

    service.play(say("Searching.", finish="pause_turn", think=False), CUT_CALL)
    with pytest.raises(ResponseInvalidatedException):
        await ask(service, watch)
    assert seen == [(30, "pause_turn"), (30, "max_tokens")]


@only(Ollama)
async def test_the_reason_that_ollamas_client_hides_is_found(service):
    @chat_middleware
    async def watch(context, call_next):
        context.result = await maf_internals.call_ollama(context)

    service.play(CUT_CALL, CUT_CALL)
    assert (await ask(service)).finish_reason == "tool_calls"
    assert (await ask(service, watch)).finish_reason == "length"


@only(OpenAIChat)
async def test_a_refusal_is_marked(service, rewrite):
    rewrite('"content": "No', '"content": null, "refusal": "No')
    service.play(say("No."), say("Yes."))
    replies = [(await ask(service)).messages[0].contents[0] for _ in range(2)]
    assert list(map(maf_internals.is_refusal, replies)) == [True, False]


async def test_a_checked_tool_runs_after_its_check():
    tools_run.clear()
    (checked,) = maf_internals.checked_tools([refund], lambda: tools_run.append("check"))
    await checked.invoke(arguments={"number": 7})
    assert (tools_run, checked.approval_mode) == (["check", ("refund", 7)], "always_require")
