"""Clients that wrap or extend a provider's client, and providers that count in their own way."""

import pytest
from agent_framework import (
    AgentTriggeredCompactionStrategy,
    BaseChatClient,
    ChatMiddlewareLayer,
    FunctionInvocationLayer,
    SlidingWindowStrategy,
)

from needlr_core import (
    Limits,
    StopReason,
    TokenBudgetTerminationCondition,
    Usage,
    WorkflowRunError,
    run_workflow,
)
from tests.core.runtime.provider.support import TO_BILLING, Billing, Triage, only, tools_run
from tests.support.providers import Anthropic, OpenAIChat, Responses, call, fail, say
from tests.support.providers.wrappers import Forwarding
from tests.support.runs import failure_of, stored


class Layered(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    """A wrapper with a tool loop of its own."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def _inner_get_response(self, *, messages, stream, options, **_):
        return self.inner.get_response(messages, stream=stream, options=options)


def pipeline(service, client, stage=Billing, **options):
    return service.factory.create_sequential_workflow(
        stage, configure=lambda _: {"client": client}, **options
    )


@pytest.mark.parametrize("stage", [Triage, Billing], ids=["no tools", "tools"])
async def test_a_wrapped_client_is_counted_once_and_checked(service, run, stage):
    service.play(say("Done."), say("Half of", finish="compaction"))
    workflow = pipeline(service, Forwarding(service.client), stage, limits=Limits(model_calls=1))
    assert (await run(workflow, "Go.")).stop_reason is StopReason.COMPLETED
    await failure_of(run(workflow, "Go."))


async def test_a_wrapped_client_repeats_no_tool_after_a_limit_or_a_failure(service, run):
    service.play(call("find_invoice", number=7), call("find_invoice", number=8), fail(500))
    client = Forwarding(service.client)
    stopped = await run(pipeline(service, client, limits=Limits(tool_calls=1)), "Go.")
    assert (stopped.stop_reason, tools_run) == (StopReason.LIMIT, [("find_invoice", 7)])
    three_calls = pipeline(service, client, limits=Limits(model_calls=3))
    failed = await failure_of(run(three_calls, previous=stored(stopped)))
    service.play(say("Done."))
    assert (await run(pipeline(service, client), previous=stored(failed))).text == "Done."
    assert tools_run == [("find_invoice", 7), ("find_invoice", 8)]


async def test_a_wrapped_client_hands_off_and_waits_for_approval(service, run):
    service.play(TO_BILLING, call("refund", number=7), say("Refunded."))
    workflow = service.workflow("handoff", client=Forwarding(service.client))
    paused = stored(await run(workflow, "Go."))
    result = await run(workflow, previous=paused, decisions={paused.pending[0].id: True})
    assert (result.text, tools_run) == ("Refunded.", [("refund", 7)])


@only(OpenAIChat)
async def test_a_hidden_tool_loop_fails_before_its_first_tool(service, run):
    service.play(call("find_invoice", number=7), call("find_invoice", number=7), say("Found."))
    with pytest.raises(WorkflowRunError, match="Layered runs tools inside one model call"):
        await run(pipeline(service, Layered(service.client)), "Go.")
    assert tools_run == []
    inner = service.mock.client(function_invocation_configuration={"enabled": False})
    assert (await run(pipeline(service, Layered(inner)), "Go.")).text == "Found."
    assert tools_run == [("find_invoice", 7)]


@only(OpenAIChat)
async def test_a_wrapper_that_drops_the_middleware_may_talk_but_runs_no_tool(service, run):
    class Dropping(Forwarding):
        def get_response(self, messages, *, stream, options, **_):
            return self.inner.get_response(messages, stream=stream, options=options)

    service.play(say("Hello."), call("find_invoice", number=7))
    workflow = pipeline(service, Dropping(service.client))
    assert (await run(workflow, "Go.")).text == "Hello."
    with pytest.raises(WorkflowRunError, match="Dropping drops the middleware"):
        await run(workflow, "Go.")
    assert tools_run == []


@only(Anthropic)
async def test_each_request_after_a_pause_is_a_model_call(service, run):
    service.mock.play(lambda _: say("Searching.", finish="pause_turn", think=False))
    stopped = await run(pipeline(service, service.client, limits=Limits(model_calls=1)), "Go.")
    assert (stopped.stop_reason, len(service.mock.requests)) == (StopReason.LIMIT, 1)
    assert stopped.usage.total_tokens == 130

    service.play(say("Searching.", finish="pause_turn", think=False), say("Found.", think=False))
    result = await run(pipeline(service, service.client, limits=Limits(model_calls=2)), "Go.")
    assert (result.stop_reason, result.usage.total_tokens) == (StopReason.COMPLETED, 260)


@only(OpenAIChat)
async def test_a_token_limit_holds_on_an_estimate_also_after_resuming(service, run, rewrite):
    rewrite('"usage"', '"unknown"')
    service.mock.play(lambda _: say("word " * 400))

    def chat(**options):
        return service.factory.create_group_chat_workflow("desk", 10, **options)

    stopped = await run(chat(limits=Limits(tokens=1000)), "Go.")
    assert (stopped.stop_reason, stopped.usage) == (StopReason.LIMIT, Usage())
    again = await run(chat(limits=Limits(tokens=1000)), previous=stored(stopped))
    assert (again.stop_reason, len(service.mock.requests)) == (StopReason.LIMIT, 2)

    ended = await run(chat(termination_conditions=[TokenBudgetTerminationCondition(1000)]), "Go.")
    assert (ended.stop_reason, len(ended.turns)) == (StopReason.CONDITION, 2)


async def test_reasoning_counts_as_output_once(service, run):
    service.play(say("Fair."))
    usage = (await run(service.alone(Triage), "Is it fair?")).usage
    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens) == (100, 30, 130)


@only(Responses)
async def test_the_reasoning_of_openai_is_not_sent_to_azure(service):
    from agent_framework.openai import OpenAIChatClient
    from openai import AsyncAzureOpenAI

    def reasoning_sent(body):
        return [item for item in body["input"] if item.get("type") == "reasoning"]

    service.play(call("find_invoice", number=7), say("One."), say("Two."), say("Three."))
    first = stored(await run_workflow(service.alone(Billing), "Go."))
    await run_workflow(service.alone(Billing), "More.", previous=first)
    assert reasoning_sent(service.mock.requests[-1])
    sdk = AsyncAzureOpenAI(azure_endpoint=service.mock.url, api_key="dummy", api_version="preview")
    azure = OpenAIChatClient(model="m", async_client=sdk)
    await run_workflow(service.alone(Billing, client=azure), "More.", previous=first)
    assert not reasoning_sent(service.mock.requests[-1])


@only(Responses)
@pytest.mark.filterwarnings("ignore:.*experimental")
async def test_triggered_compaction_needs_a_history_that_the_service_does_not_store(service, run):
    strategy = AgentTriggeredCompactionStrategy(SlidingWindowStrategy(keep_last_groups=1))
    settings = {"compaction_strategy": strategy, "tools": [strategy.tool]}
    service.play(call("compact_context"), say("Done."))
    with pytest.raises(WorkflowRunError, match="store=False"):
        await run(service.alone(Triage, **settings), "Go.")
    assert service.mock.requests == []
    assert (
        await run(service.alone(Triage, **settings, **service.stateless), "Go.")
    ).text == "Done."
