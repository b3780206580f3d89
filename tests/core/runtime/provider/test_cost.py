"""The counts and the cost of each provider's replies."""

from dataclasses import replace
from decimal import Decimal

import pytest

from needlr_core import Usage, WorkflowFactory, WorkflowRunError
from needlr_core.testing import RecordedChatClient
from tests.core.runtime.provider.support import Billing, only
from tests.support.providers import Anthropic, Bedrock, Mistral, Ollama, call, fail, say
from tests.support.runs import run_streamed


def priced(client):
    """A workflow in which each request costs 0.1, and the list of what was priced."""
    asked = []

    def prices(model, usage):
        asked.append((model, usage))
        return Decimal("0.1")

    return WorkflowFactory(client, prices=prices).create_sequential_workflow(Billing), asked


async def test_each_call_is_priced_with_its_parts(service, provider, run, tmp_path):
    service.play(call("find_invoice", number=7), say("Done."))
    one_call = Usage(
        input_tokens=100,
        output_tokens=30,
        total_tokens=130,
        cached_input_tokens=0 if provider is Ollama else 60,
        reasoning_tokens=0 if provider in (Anthropic, Bedrock, Mistral, Ollama) else 20,
    )
    workflow, asked = priced(service.client)
    result = await run(workflow, "Go.")
    assert asked == [(result.turns[0].model, one_call)] * 2
    assert result.turns[0].model
    assert result.usage == replace(one_call + one_call, cost=Decimal("0.2"))

    service.play(call("find_invoice", number=7), say("Done."))
    for real in (service.client, None):
        workflow, again = priced(RecordedChatClient(tmp_path / "run.json", record=real))
        assert ((await run(workflow, "Go.")).usage, again) == (result.usage, asked)


@only(Anthropic, Bedrock)
async def test_tokens_written_to_the_cache_are_part_of_the_input(service, rewrite, provider, run):
    if provider is Bedrock and run is run_streamed:
        pytest.skip("The mock's stream has checksums, so it cannot be rewritten.")
    service.play(say("Done."))
    rewrite('"cache_creation_input_tokens": 0', '"cache_creation_input_tokens": 7')
    rewrite('"totalTokens": 130', '"cacheWriteInputTokens": 7, "totalTokens": 137')
    usage = (await run(priced(service.client)[0], "Go.")).usage
    assert (usage.input_tokens, usage.cache_write_tokens, usage.total_tokens) == (107, 7, 137)


@only(Anthropic)
async def test_each_request_of_a_paused_reply_is_priced(service, run):
    service.play(say("So", finish="pause_turn"), say("Done."))
    workflow, asked = priced(service.client)
    assert (await run(workflow, "Go.")).usage.cost == Decimal("0.2")
    assert [usage.total_tokens for _, usage in asked] == [130, 130]


async def test_an_http_error_is_free(service, run):
    service.play(call("find_invoice", number=7), fail(400))
    with pytest.raises(WorkflowRunError) as failure:
        await run(priced(service.client)[0], "Go.")
    assert failure.value.result.usage.cost == Decimal("0.1")


async def test_a_stream_that_breaks_off_has_no_known_cost(service):
    service.play(call("find_invoice", number=7), say("Nearly done.", cut=True))
    with pytest.raises(WorkflowRunError) as failure:
        await run_streamed(priced(service.client)[0], "Go.")
    assert failure.value.result.usage.cost is None
