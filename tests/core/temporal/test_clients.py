"""Real model clients on a worker, also wrapped or extended."""

import json

import pytest
from agent_framework import Message
from agent_framework.openai import OpenAIChatCompletionClient

from needlr_core import Limits, StopReason
from tests.core.temporal.support import failure_of, with_tools
from tests.support.providers import Anthropic, OpenAIChat, call, fail, say
from tests.support.providers.wrappers import Forwarding

pytestmark = pytest.mark.temporal


async def test_a_wrapped_client_is_refused_before_any_call_if_it_would_run_tools(cluster):
    with OpenAIChat() as mock:
        await cluster.serve(Forwarding(mock.client()))
        await failure_of(cluster.run("billing", "Go"), "Forwarding has no FunctionInvocationLayer")
    assert mock.requests == []


async def test_a_wrapped_client_with_no_tools_has_its_replies_checked(cluster):
    with OpenAIChat([say("One."), say("Half of", finish="compaction")]) as mock:
        await cluster.serve(Forwarding(mock.client()), configure=with_tools())
        failed = await failure_of(cluster.run("pipeline", "Go"), "compaction")
    assert failed.turns[0].text == "One."


async def test_the_get_response_of_a_subclass_is_called_and_its_tool_runs_once(cluster):
    paid = []

    def pay(euros: int) -> str:
        paid.append(euros)
        return "paid"

    class Redacting(OpenAIChatCompletionClient):
        calls = 0

        def get_response(self, messages, **arguments):
            self.calls += 1
            hidden = [Message("user", ["****"]) if "4111" in m.text else m for m in messages]
            return super().get_response(hidden, **arguments)

    with OpenAIChat([call("pay", euros=40), fail(500), say("Paid.")]) as mock:
        client = Redacting(model="m", async_client=mock.client().client)
        await cluster.serve(client, configure=with_tools(pay))
        result = await cluster.run("billing", "Card 4111")
    assert (result.text, paid, client.calls) == ("Paid.", [40], 3)
    assert "Card" not in json.dumps(mock.requests)


async def test_each_request_after_a_pause_is_a_model_call(cluster, shop):
    shop.flows.options["limits"] = Limits(model_calls=3)
    pause = say("Searching.", finish="pause_turn", think=False)
    with Anthropic([pause, say("Found.", think=False), pause, pause]) as mock:
        await cluster.serve(mock.client())
        stopped = await cluster.run("pipeline", "Go")
    assert (stopped.stop_reason, len(mock.requests)) == (StopReason.LIMIT, 3)
    assert stopped.usage.total_tokens == 390
