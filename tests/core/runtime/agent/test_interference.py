"""Failures and approvals when the user's middleware and context providers take part."""

import gc
import json
import weakref

import pytest
from agent_framework import (
    Content,
    ContextProvider,
    InMemoryHistoryProvider,
    Message,
    MiddlewareFailure,
    chat_middleware,
    function_middleware,
    tool,
)

from needlr_core import (
    StopReason,
    WorkflowFactory,
    WorkflowRunError,
    run_workflow,
    stream_workflow,
)
from needlr_core.testing import ScriptedChatClient, handoff, tool_call
from tests.support.openai_server import Call, OpenAIServer
from tests.support.runs import (
    approve_all,
    assert_well_formed,
    failure_of,
    results_in,
    seen,
    speakers,
)

LOOKUP, REFUND = tool_call("find_invoice", number=7), tool_call("refund", number=7)


def billing(desk, client, **overrides):
    return desk.handoff("Billing", client, configure=lambda cls: overrides)


class FailsBefore(ContextProvider):
    async def before_run(self, **arguments):
        raise ConnectionError("down")


class FailsAfter(ContextProvider):
    async def after_run(self, **arguments):
        raise ValueError("refused")


class Retrieves(ContextProvider):
    async def before_run(self, *, context, **arguments):
        context.extend_messages(self.source_id, [Message("user", ["A policy."])])


@chat_middleware
async def one_call_only(context, call_next):
    if len(context.messages) > 1:
        raise ConnectionError("rate limit")
    await call_next()


@pytest.mark.parametrize("last", ["SECRET", ["SECRET", handoff("Triage")]])
async def test_a_last_reply_that_was_refused_is_not_kept(desk, run, last):
    client = ScriptedChatClient({"Billing": [LOOKUP, last, handoff("Triage")], "Triage": ["Hi."]})
    failed = await failure_of(run(billing(desk, client, context_providers=FailsAfter("x")), "Go"))
    assert "SECRET" not in failed.to_json()

    result = await run(billing(desk, client), previous=failed)
    assert (speakers(result), desk.module.calls) == (["Billing", "Triage"], [("find_invoice", 7)])
    assert_well_formed(client)


@function_middleware
async def masks(context, call_next):
    await call_next()
    context.result = "masked"


@function_middleware
async def blocks(context, call_next):
    await call_next()
    raise MiddlewareFailure("blocked")


@function_middleware
async def breaks(context, call_next):
    await call_next()
    raise KeyError("broken")


@pytest.mark.parametrize(
    ("middleware", "shown"), [(masks, "masked"), (blocks, "interrupted"), (breaks, "failed")]
)
async def test_a_call_is_kept_as_middleware_let_it_through(desk, run, middleware, shown):
    client = ScriptedChatClient({"Billing": [LOOKUP, "Done."]})
    guarded = billing(desk, client, middleware=[middleware, one_call_only])
    failed = await failure_of(run(guarded, "Look"))
    assert "49 EUR" not in failed.to_json()

    await run(billing(desk, client), previous=failed)
    (result,) = results_in(client.requests[-1])
    assert shown in result
    assert desk.module.calls == [("find_invoice", 7)]


async def test_a_reply_that_middleware_threw_away_stays_away(desk):
    @chat_middleware
    async def asks_twice(context, call_next):
        await call_next()
        await call_next()

    client = ScriptedChatClient({"Billing": ["Bad.", LOOKUP, ConnectionError(), "Good."]})
    failed = await failure_of(run_workflow(billing(desk, client, middleware=asks_twice), "Look"))
    assert (await run_workflow(billing(desk, client), previous=failed)).text == "Good."


async def test_decisions_outlive_a_failure_that_comes_before_their_tools(desk, run):
    client = ScriptedChatClient({"Billing": [REFUND, "Done."]})
    paused = await run(billing(desk, client), "Refund")
    broken = billing(desk, client, context_providers=FailsBefore("x"))
    failed = await failure_of(run(broken, **approve_all(paused)))
    assert (failed.pending, desk.module.calls) == ((), [])

    assert (await run(billing(desk, client), previous=failed)).text == "Done."
    assert desk.module.calls == [("refund", 7)]


@pytest.mark.parametrize(
    "overrides",
    [
        {"context_providers": [Retrieves("policies")]},
        {"context_providers": [InMemoryHistoryProvider("mine", store_inputs=False)]},
        {"default_options": {"store": True}},
    ],
)
async def test_an_approval_goes_on_with_the_whole_conversation(desk, run, overrides):
    with OpenAIServer([Call("refund", '{"number": 7}'), "Done."]) as server:
        paused = await run(billing(desk, server.client(), **overrides), "Refund")
        result = await run(billing(desk, server.client(), **overrides), **approve_all(paused))
    before, after = (request["messages"] for request in server.requests)
    assert (result.text, after[:-2]) == ("Done.", before)


async def test_an_approval_in_a_nested_workflow_is_refused(desk):
    client = ScriptedChatClient({"Billing": [REFUND]})
    inner = desk.handoff("Billing", client).as_agent(name="inner")
    with pytest.raises(WorkflowRunError, match="inner is a workflow inside a workflow"):
        await run_workflow(WorkflowFactory(client).create_sequential_workflow(inner), "Refund")


async def test_as_agent_with_a_session_goes_on_as_the_helpers_do(desk):
    script = {"Triage": [handoff("Billing"), "t1", "t2"], "Billing": "abcd", "Tech": "xy"}
    client = ScriptedChatClient({key: list(replies) for key, replies in script.items()})
    for workflow in (
        desk.handoff("Triage", client),
        desk.pipeline("desk", client, previous_only=True),
    ):
        agent = workflow.as_agent()
        session = agent.create_session()
        await agent.run("One", session=session)
        await agent.run("Two", session=session)
    assert client.requests[2].agent_id == "Billing"
    assert seen(client.requests[-3]) == [("user", "Two")]


async def test_structured_text_is_the_last_reply_alone(desk, run):
    client = ScriptedChatClient({"Billing": [["Let me look.", LOOKUP], '{"due": 49}']})
    options = {"response_format": {"type": "json_object"}}
    result = await run(billing(desk, client, default_options=options), "Look")
    assert json.loads(result.text) == {"due": 49}


async def test_a_tool_may_have_the_name_of_a_handoff(desk):
    client = ScriptedChatClient({"Billing": [handoff("Triage")], "Triage": ["Hi."]})
    clash = tool(lambda: "mine", name="handoff_to_triage")
    assert (await run_workflow(billing(desk, client, tools=[clash]), "Go")).text == "Hi."


async def test_a_factory_keeps_no_requests_tools_alive(desk):
    class Session:
        def query(self) -> str:
            return f"session {id(self)}"

    client = ScriptedChatClient({"Billing": [tool_call("query"), "Done."] * 2})
    factory = WorkflowFactory(client, packages="shop")
    for _ in range(2):
        session = Session()
        result = await run_workflow(billing(desk, factory, tools=[session.query]), "Go")
        assert result.turns[0].tool_calls[0].result == session.query()
        alive = weakref.ref(session)
        del session
        client.requests.clear()
        gc.collect()
        assert alive() is None


async def test_messages_that_a_provider_would_refuse(desk):
    client = ScriptedChatClient({"Billing": ["Hi."]})
    dangling = Message("assistant", [Content.from_function_call("1", "refund")])
    with pytest.raises(ValueError, match="hold no result"):
        await run_workflow(billing(desk, client), [dangling, "Go"])
    result = await run_workflow(billing(desk, client), ["Go", ""])
    assert (result.stop_reason, seen(client.requests[0])) == (
        StopReason.COMPLETED,
        [("user", "Go")],
    )


@pytest.mark.parametrize("name", ["decisions", "function_invocation_kwargs"])
async def test_arguments_that_must_be_dicts(desk, name):
    with pytest.raises(TypeError, match=f"{name} must be a dict"):
        await run_workflow(billing(desk, ScriptedChatClient({})), "Go", **{name: ["x"]})


async def test_events_are_json_whatever_number_the_model_sends(desk):
    client = ScriptedChatClient({"Billing": [tool_call("find_invoice", number=1e999), "Done."]})
    events = [
        event.to_dict(private=True) async for event in stream_workflow(billing(desk, client), "Go")
    ]
    assert '"Infinity"' in json.dumps(events, allow_nan=False)
