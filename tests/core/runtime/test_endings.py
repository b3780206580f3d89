"""A run is `COMPLETED` only if it really is."""

from datetime import UTC, datetime

import pytest
from agent_framework import (
    AgentResponse,
    ChatResponse,
    Content,
    Message,
    MiddlewareTermination,
    agent_middleware,
    chat_middleware,
)

from needlr_core import (
    IncompleteReplyError,
    StoppedBy,
    StopReason,
    WorkflowFactory,
    WorkflowRunError,
    run_workflow,
)
from needlr_core.flow import NodeOutcome, workflow_node
from needlr_core.testing import ScriptedChatClient, cut_off, filtered, handoff, tool_call
from tests.support.runs import approve_all, build, refund, results_in, speakers, stored

pytestmark = pytest.mark.reflected_only

LOOKUP = tool_call("find_invoice", number=7)


def script(topology, *billing):
    first = handoff("Billing") if topology == "handoff" else "Over to billing."
    return ScriptedChatClient({"Triage": [first, "t"], "Billing": billing, "Tech": ["Bye."]})


def only_billing(**overrides):
    return {"configure": lambda cls: overrides if cls.__name__ == "Billing" else None}


@pytest.mark.parametrize("before", [[], [LOOKUP]], ids=["first", "after a tool"])
@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (filtered(), "content filter"),
        (filtered(["SECRET", refund(1)]), "content filter"),
        (cut_off(), "before it had any text"),
        (cut_off("<think>SECRET and"), "before it had any text"),
        (cut_off(["SECRET", tool_call("find_invoice", number=8)]), "inside a tool call"),
    ],
)
async def test_a_bad_reply_fails_and_is_asked_for_again(desk, run, topology, before, reply, why):
    client = script(topology, *before, reply, "Done.")
    with pytest.raises(WorkflowRunError, match=why) as caught:
        await run(build(desk, topology, client), "Go")
    failed = stored(caught.value.result)
    assert isinstance(caught.value.__cause__, IncompleteReplyError)
    assert "SECRET" not in failed.to_json()
    words_sent = sum(len(m.text.split()) for each in client.requests for m in each.messages)
    assert failed.usage.input_tokens == words_sent

    result = await run(build(desk, topology, client), previous=failed)
    assert result.turns[1].text == "Done."
    assert desk.module.calls == [("find_invoice", 7)] * len(before)


async def test_structured_output_must_not_reach_the_token_limit(desk, run):
    options = only_billing(default_options={"response_format": {"type": "json_object"}})
    client = ScriptedChatClient({"Billing": [cut_off('{"due": 4')]})
    with pytest.raises(WorkflowRunError, match="inside structured output"):
        await run(desk.handoff("Billing", client, **options), "Go")


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (ChatResponse(messages=[]), "has no message"),
        (ChatResponse(messages=Message("assistant", ["Hi"]), finish_reason="error"), "'error'"),
        (ChatResponse(messages=Message("assistant", ["Hi"]), finish_reason="tool_calls"), "none"),
        (ChatResponse(messages=Message("assistant", [Content.from_error(message="x")])), "error"),
    ],
)
async def test_a_provider_error_fails(desk, reply, why):
    @chat_middleware
    async def answer(context, call_next):
        context.result = reply

    workflow = desk.handoff("Billing", ScriptedChatClient({}), **only_billing(middleware=[answer]))
    with pytest.raises(WorkflowRunError, match=f"IncompleteReplyError.*{why}"):
        await run_workflow(workflow, "Go")


async def test_a_tool_loop_that_gave_up_fails(desk, run):
    client = ScriptedChatClient({"Billing": [LOOKUP] * 3 + ["Done."]})
    client.function_invocation_configuration["max_iterations"] = 2
    with pytest.raises(WorkflowRunError, match="tool loop gave up") as caught:
        await run(desk.handoff("Billing", client), "Go")
    result = await run(desk.handoff("Billing", client), previous=stored(caught.value.result))
    assert (result.text, len(desk.module.calls)) == ("Done.", 2)


async def test_middleware_may_replace_a_filtered_reply(desk):
    @agent_middleware
    async def apologise(context, call_next):
        await call_next()
        if context.result.finish_reason == "content_filter":
            context.result = AgentResponse(messages=[Message("assistant", ["Sorry."])])

    client = ScriptedChatClient({"Billing": [["SECRET", LOOKUP], filtered()]})
    workflow = desk.handoff("Billing", client, **only_billing(middleware=[apologise]))
    result = await run_workflow(workflow, "Go")
    assert (result.stop_reason, result.text) == (StopReason.COMPLETED, "Sorry.")
    assert [call.name for call in result.turns[0].tool_calls] == ["find_invoice"]


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (cut_off("Take two unless"), "its reply reached the token limit"),
        ("", "it said and did nothing"),
        (" \n", "it said and did nothing"),
        ("<think>Hm.</think>", "it said and did nothing"),
    ],
)
async def test_a_weak_turn_makes_the_run_incomplete(desk, run, topology, reply, why):
    result = stored(await run(build(desk, topology, script(topology, reply)), "Go"))
    if topology == "chat":  # A chat never completes.
        assert (result.stop_reason, result.stopped_by) == (StopReason.MAX_ITERATIONS, None)
    else:
        assert result.stop_reason is StopReason.INCOMPLETE
        assert result.stopped_by == StoppedBy(agent_id="Billing", condition=why)
    assert len(result.turns) == (2 if topology == "handoff" else 3)


async def test_the_first_weak_turn_is_remembered_through_a_pause(desk, run):
    client = ScriptedChatClient({"Triage": [""], "Billing": [refund(1), ""], "Tech": [""]})
    paused = await run(desk.pipeline("desk", client), "Go")
    result = await run(desk.pipeline("desk", client), **approve_all(paused))
    assert (result.stop_reason, result.stopped_by.agent_id) == (StopReason.INCOMPLETE, "Triage")


async def test_a_turn_that_only_called_a_tool_is_complete(desk, run):
    result = await run(desk.pipeline("desk", script("pipeline", LOOKUP, "")), "Go")
    assert result.stop_reason is StopReason.COMPLETED


async def test_a_stage_with_no_text_to_pass_on_stops_the_pipeline(desk, run):
    client = script("pipeline", LOOKUP, "")
    result = await run(desk.pipeline("desk", client, previous_only=True), "Go")
    assert (result.stop_reason, result.stopped_by.agent_id) == (StopReason.INCOMPLETE, "Billing")
    assert speakers(result) == ["Triage", "Billing"]


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ({}, NodeOutcome.RETRY),
        ({StopReason.COMPLETED: NodeOutcome.HALT}, NodeOutcome.RETRY),
        ({StopReason.INCOMPLETE: NodeOutcome.SUCCESS}, NodeOutcome.SUCCESS),
    ],
)
async def test_in_a_flow_incomplete_is_a_retry(desk, outcomes, expected):
    node = workflow_node(
        lambda factory: factory.create_sequential_workflow(desk.module.Tech),
        WorkflowFactory(ScriptedChatClient({"Tech": [""]})),
        message_selector=lambda state: "Go",
        result_writer=lambda state, result: None,
        outcomes=outcomes,
    )
    assert (await node(None)).outcome is expected


@pytest.mark.parametrize("checks", ["input", "output"])
async def test_a_guard_stops_the_run(desk, run, topology, checks):
    @agent_middleware
    async def guard(context, call_next):
        if checks == "output":
            await call_next()
        raise MiddlewareTermination("a card number")

    client = script(topology, "SECRET")
    result = await run(build(desk, topology, client, **only_billing(middleware=[guard])), "Go")
    assert (result.stop_reason, speakers(result)) == (StopReason.REFUSED, ["Triage"])
    assert result.stopped_by == StoppedBy(agent_id="Billing", condition="a card number")
    assert "SECRET" not in result.to_json()


async def test_after_a_guard_the_agent_remembers_its_tools(desk):
    @agent_middleware
    async def guard(context, call_next):
        await call_next()
        raise MiddlewareTermination("rude")

    client = ScriptedChatClient({"Billing": [LOOKUP, "Rude.", "Sorry."]})
    stopped = await run_workflow(
        desk.handoff("Billing", client, **only_billing(middleware=[guard])), "Go"
    )
    await run_workflow(desk.handoff("Billing", client), "Again", previous=stored(stopped))
    assert results_in(client.requests[-1]) == ["invoice 7: 49 EUR"]


async def test_middleware_that_sets_a_result_is_no_guard(desk):
    @agent_middleware
    async def answer(context, call_next):
        context.result = AgentResponse(messages=[Message("assistant", ["Cached."])])
        raise MiddlewareTermination

    workflow = desk.handoff("Billing", ScriptedChatClient({}), **only_billing(middleware=[answer]))
    result = await run_workflow(workflow, "Go")
    assert (result.stop_reason, result.text) == (StopReason.COMPLETED, "Cached.")


async def test_a_turn_says_how_it_ended_and_when_but_equality_ignores_that(desk, run):
    async def refunded(model):
        client = ScriptedChatClient({"Billing": [refund(1), cut_off("Done and")]})
        options = only_billing(default_options={"model": model})
        paused = await run(desk.handoff("Billing", client, **options), "Go")
        resumed_at = datetime.now(UTC)
        return await run(
            desk.handoff("Billing", client, **options), **approve_all(paused)
        ), resumed_at

    (result, resumed_at), (other, _) = await refunded("small"), await refunded("large")
    (turn,) = stored(result).turns
    assert (turn.finish_reason, turn.model) == ("length", "small")
    assert turn.started_at < resumed_at
    assert turn.duration == result.turns[0].duration > 0
    assert result.turns == other.turns


async def test_equal_runs_give_equal_results(desk):
    first, second = [
        await run_workflow(desk.pipeline("desk", script("pipeline", "b")), "Go") for _ in "12"
    ]
    assert first == second


async def test_an_error_does_not_quote_the_prompt(desk, run):
    prompt = 'My card is "4111 1111"'
    client = ScriptedChatClient({"Billing": [ValueError(f"400: bad input {[prompt]!r}")]})
    with pytest.raises(WorkflowRunError, match="400: bad input") as caught:
        await run(desk.handoff("Billing", client), prompt)
    assert "4111" not in str(caught.value)
