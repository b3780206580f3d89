"""Middleware that refuses stops the run, and a stream shows only what middleware has passed."""

import asyncio
import threading

import pytest
from agent_framework import (
    AgentResponse,
    ChatResponse,
    ContextProvider,
    Message,
    MiddlewareTermination,
    ToolApprovalMiddleware,
    agent_middleware,
    chat_middleware,
    function_middleware,
)

from needlr_core import (
    Limits,
    StoppedBy,
    StopReason,
    WorkflowFactory,
    WorkflowRunError,
    agent,
    delegates_to,
    graph_node,
    group_chat_member,
    handoffs_to,
    human,
    run_workflow,
    stream_workflow,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient, delegate, handoff, tool_call
from tests.support.runs import results_in, stored

KINDS = {"agent": agent_middleware, "chat": chat_middleware, "function": function_middleware}


def refusing(kind, *, after=False):
    @KINDS[kind]
    async def refuse(context, call_next):
        if after:
            await call_next()
        raise MiddlewareTermination("not allowed")

    return refuse


@agent_middleware
async def no_cards(context, call_next):
    if "4111" in context.messages[-1].text:
        raise MiddlewareTermination("a card number")
    await call_next()


def look() -> str:
    return "found"


@agent(tools=[look])
@graph_node("g")
class Drafter: ...


@agent(tools=[look])
@graph_node("g", after=[Drafter])
class Clerk: ...


@agent
@delegates_to(Clerk)
class Boss: ...


@subworkflow(graph="g")
@graph_node("outer")
class Inner: ...


def factory_of(script, *middleware, **settings):
    def configure(cls):
        return {"middleware": middleware, **settings} if cls is Clerk else None

    client = ScriptedChatClient(script)
    agents = [Drafter, Clerk, Boss, Inner]
    return client, WorkflowFactory(client, agents=agents, configure=configure)


SHAPES = {
    "pipeline": lambda factory: factory.create_sequential_workflow(Drafter, Clerk),
    "graph": lambda factory: factory.create_graph_workflow("g"),
    "subworkflow": lambda factory: factory.create_graph_workflow("outer"),
    "delegate": lambda factory: factory.create_delegation_workflow(Boss),
    "as_agent": lambda factory: factory.create_sequential_workflow(
        factory.create_graph_workflow("g").as_agent(name="Stage")
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("kind", "after"),
    [("agent", False), ("agent", True), ("chat", False), ("chat", True), ("function", False)],
)
async def test_any_kind_of_middleware_refuses_at_any_depth(run, shape, kind, after):
    reply = ["SECRET", tool_call("look")] if kind == "function" else "SECRET"
    script = {Drafter: ["A draft."], Boss: [delegate(Clerk, "Do it.")], Clerk: [reply]}
    _, factory = factory_of(script, refusing(kind, after=after))
    result = stored(await run(SHAPES[shape](factory), "Go."))
    assert (result.stop_reason, result.text, result.history) == (StopReason.REFUSED, "", ())
    assert result.stopped_by == StoppedBy(agent_id="Clerk", condition="not allowed")
    assert "SECRET" not in result.to_json()


@pytest.mark.parametrize("shape", ["pipeline", "graph"])
async def test_a_refused_message_is_forgotten_and_the_earlier_ones_stay(shape):
    @agent_middleware
    async def second_time(context, call_next):
        if len(client.requests) == 3:
            raise MiddlewareTermination("enough")
        await call_next()

    client, factory = factory_of(lambda request: "Hello.", second_time)
    first = await run_workflow(SHAPES[shape](factory), "Hi.")
    refused = await run_workflow(SHAPES[shape](factory), "Hi.", previous=stored(first))
    assert refused.stop_reason is StopReason.REFUSED
    assert [m.to_dict() for m in refused.history] == [m.to_dict() for m in first.history]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("shape", ["pipeline", "graph"])
async def test_the_session_of_as_agent_forgets_a_refused_message(shape, stream):
    @agent_middleware
    async def no_cards_at_all(context, call_next):
        if any("4111" in message.text for message in context.messages):
            raise MiddlewareTermination("a card number")
        await call_next()

    client, factory = factory_of(lambda request: request.messages[-1].text, no_cards_at_all)
    as_agent = SHAPES[shape](factory).as_agent()
    session, reasons = as_agent.create_session(), []
    for message in ("Hi.", "4111", "Sorry."):
        running = as_agent.run(message, session=session, stream=stream)
        response = await (running.get_final_response() if stream else running)
        reasons.append(response.additional_properties["stop_reason"])
    assert reasons == ["completed", "refused", "completed"]
    assert client.requests[-1].messages[0].text == "Hi."


async def test_after_a_tool_the_history_keeps_the_call_but_no_refused_text(run):
    script = {Clerk: [["SECRET", tool_call("look")], "SECRET", "Sorry."]}
    client, factory = factory_of(script, refusing("agent", after=True))
    refused = await run(factory.create_sequential_workflow(Clerk), "Go.")
    assert "SECRET" not in refused.to_json()
    again = WorkflowFactory(client).create_sequential_workflow(Clerk)
    await run(again, "Again.", previous=stored(refused))
    assert results_in(client.requests[-1]) == ["found"]


async def test_a_refused_answer_of_the_user_leaves_the_chat_before_it():
    @agent(middleware=[no_cards])
    @group_chat_member("c", order=1)
    class Host: ...

    @human(is_user=True)
    @group_chat_member("c", order=2)
    class Guest: ...

    factory = WorkflowFactory(ScriptedChatClient({Host: ["Which card?"]}), agents=[Host, Guest])
    asked = await run_workflow(factory.create_group_chat_workflow("c"), "Hi.")
    workflow = factory.create_group_chat_workflow("c")
    refused = await run_workflow(workflow, "4111", previous=stored(asked))
    assert refused.stop_reason is StopReason.REFUSED
    assert [message.text for message in refused.history] == ["Hi.", "Which card?"]


async def test_the_next_message_goes_to_the_agent_that_had_the_conversation():
    @agent(middleware=[no_cards])
    class Billing: ...

    @agent
    @handoffs_to(Billing)
    class Triage: ...

    client = ScriptedChatClient({Triage: [handoff(Billing)], Billing: ["Yes?", "Done."]})
    factory = WorkflowFactory(client, agents=[Triage, Billing])
    result = None
    for message in ("Hi.", "4111", "Sorry."):
        workflow = factory.create_handoff_workflow(Triage)
        result = stored(await run_workflow(workflow, message, previous=result))
    assert result.text == "Done."
    assert "4111" not in result.to_json()


@pytest.mark.parametrize(("kind", "response"), [("agent", AgentResponse), ("chat", ChatResponse)])
async def test_only_a_result_of_its_own_makes_it_no_refusal(run, kind, response):
    def answering(*, ends):
        @KINDS[kind]
        async def answer(context, call_next):
            await call_next()
            context.result = response(messages=[Message("assistant", ["Mine."])])
            if ends:
                raise MiddlewareTermination

        return answer

    async def ending(*middleware):
        _, factory = factory_of({Clerk: ["Hello."]}, *middleware)
        result = await run(factory.create_sequential_workflow(Clerk), "Go.")
        return result.stop_reason, result.text

    assert await ending(answering(ends=True)) == (StopReason.COMPLETED, "Mine.")
    outer = refusing(kind, after=True)
    assert await ending(outer, answering(ends=False)) == (StopReason.REFUSED, "")


async def test_the_middleware_of_a_context_provider_refuses_too():
    class Adds(ContextProvider):
        async def before_run(self, *, context, **_):
            context.extend_middleware(self.source_id, [refusing("chat", after=True)])

    _, factory = factory_of({Clerk: ["SECRET"]}, context_providers=[Adds("adds")])
    result = await run_workflow(factory.create_sequential_workflow(Clerk), "Go.")
    assert (result.stop_reason, result.text) == (StopReason.REFUSED, "")


async def test_function_middleware_that_ends_the_turn_after_the_tool_refuses_nothing():
    _, factory = factory_of({Clerk: [tool_call("look")]}, refusing("function", after=True))
    result = await run_workflow(factory.create_sequential_workflow(Clerk), "Go.")
    assert result.stop_reason is StopReason.COMPLETED
    assert [call.result for call in result.turns[0].tool_calls] == ["found"]


async def events_of(factory):
    workflow = factory.create_sequential_workflow(Clerk)
    return [event async for event in stream_workflow(workflow, "Go.")]


def deltas(events):
    return [event.text for event in events if event.type == "text_delta"]


@pytest.mark.parametrize("kind", ["agent", "chat"])
async def test_a_stream_shows_nothing_that_middleware_refuses(kind):
    _, factory = factory_of({Clerk: ["The card is 4111."] * 2}, refusing(kind, after=True))
    events = await events_of(factory)
    assert [event.type for event in events] == ["turn_started", "turn_cancelled", "run_finished"]
    updates = factory.create_sequential_workflow(Clerk).as_agent().run("Go.", stream=True)
    assert [update.text async for update in updates] == []


@pytest.mark.parametrize("kind", ["agent", "chat"])
async def test_a_held_stream_has_the_passed_text_and_the_calls_in_order(kind):
    @KINDS[kind]
    async def shout(context, call_next):
        await call_next()
        for message in context.result.messages:
            for content in message.contents:
                content.text = content.text and content.text.upper()

    _, factory = factory_of({Clerk: [["Let me look.", tool_call("look")], "All is well."]}, shout)
    events = await events_of(factory)
    assert [event.type for event in events[1:4]] == ["text_delta", "tool_called", "text_delta"]
    assert "".join(deltas(events)) == events[-1].result.text == "LET ME LOOK.\nALL IS WELL."


@agent_middleware
async def passes(context, call_next):
    await call_next()


@pytest.mark.parametrize(
    ("middleware", "settings"),
    [(passes, {"streams_live": True}), (ToolApprovalMiddleware(), {}), (refusing("function"), {})],
    ids=["streams_live", "approvals", "function"],
)
async def test_these_agents_stream_at_once(middleware, settings):
    _, factory = factory_of({Clerk: ["One two."]}, middleware, **settings)
    assert deltas(await events_of(factory)) == ["One ", "two."]


@pytest.mark.parametrize("kind", ["agent", "chat"])
async def test_a_stream_hook_is_never_skipped(kind):
    def mask(update):
        for content in update.contents:
            content.text = content.text and content.text.replace("4111", "****")
        return update

    @KINDS[kind]
    async def masks(context, call_next):
        context.stream_transform_hooks.append(mask)
        await call_next()

    @agent(middleware=[masks], streams_live=True)
    class Live: ...

    client, factory = factory_of({Clerk: [], Live: ["It is 4111"]}, masks)
    with pytest.raises(WorkflowRunError, match="streams_live=True"):
        await events_of(factory)
    assert client.requests == []
    events = stream_workflow(factory.create_sequential_workflow(Live), "Go.")
    assert "".join(deltas([event async for event in events])) == "It is ****"


async def test_a_stream_hook_can_refuse():
    def stop(update):
        raise MiddlewareTermination("not allowed")

    @chat_middleware
    async def hooks(context, call_next):
        context.stream_transform_hooks.append(stop)
        await call_next()

    _, factory = factory_of({Clerk: ["SECRET"]}, hooks, streams_live=True)
    assert (await events_of(factory))[-1].result.stop_reason is StopReason.REFUSED


@pytest.mark.parametrize("shape", ["pipeline", "graph"])
@pytest.mark.parametrize(("kind", "after"), [("chat", False), ("chat", True), ("function", False)])
async def test_the_middleware_of_a_client_refuses_too(run, shape, kind, after):
    client, factory = factory_of({Drafter: [["SECRET", tool_call("look")]]})
    getattr(client, f"{kind}_middleware").append(refusing(kind, after=after))
    result = stored(await run(SHAPES[shape](factory), "Go."))
    assert (result.stop_reason, result.text, result.history) == (StopReason.REFUSED, "", ())
    assert result.stopped_by == StoppedBy(agent_id="Drafter", condition="not allowed")
    assert "SECRET" not in result.to_json()


class Notes(ContextProvider):
    async def after_run(self, *, context, state, **_):
        state.setdefault("said", []).append(context.response.text)


@agent_middleware
async def no_secrets(context, call_next):
    await call_next()
    if "SECRET" in context.result.text:
        raise MiddlewareTermination("a secret")


@pytest.mark.parametrize("shape", ["pipeline", "graph"])
async def test_a_context_provider_keeps_nothing_of_a_refused_turn(run, shape):
    script = {Drafter: ["A.", "B."], Clerk: ["Fine.", "SECRET"]}
    _, factory = factory_of(script, no_secrets, context_providers=[Notes("notes")])
    first = await run(SHAPES[shape](factory), "Go.")
    refused = await run(SHAPES[shape](factory), "More.", previous=first)
    assert refused.stop_reason is StopReason.REFUSED
    assert '"said":["Fine."]' in "".join(refused.to_json().split())
    assert "SECRET" not in refused.to_json() + first.to_json()


@pytest.mark.parametrize("shape", ["pipeline", "graph"])
@pytest.mark.parametrize("has_tool_run", [False, True])
async def test_context_providers_forget_a_message_when_the_history_does(run, shape, has_tool_run):
    calls = [tool_call("look")] if has_tool_run else []
    script = {Drafter: ["A.", *calls, "B."], Clerk: ["Fine.", "SECRET"]}
    settings = {"middleware": [no_secrets], "context_providers": [Notes("notes")]}
    client, agents = ScriptedChatClient(script), [Drafter, Clerk]
    factory = WorkflowFactory(client, agents=agents, configure=lambda cls: settings)
    first = await run(SHAPES[shape](factory), "Go.")
    refused = await run(SHAPES[shape](factory), "More.", previous=first)
    assert ("More." in [message.text for message in refused.history]) == has_tool_run
    said = '"said":["A.","B."]' if has_tool_run else '"said":["A."]'
    assert said in "".join(refused.to_json().split())


async def test_text_that_agent_middleware_never_saw_is_not_kept(run):
    script = {Clerk: [["SECRET", tool_call("look")], ["SECRET", tool_call("look")], "Done."]}
    _, factory = factory_of(script, no_cards)
    workflow = factory.create_sequential_workflow(Clerk, limits=Limits(tool_calls=1))
    stopped = stored(await run(workflow, "Go."))
    assert stopped.stop_reason is StopReason.LIMIT
    assert "SECRET" not in stopped.to_json()
    result = await run(factory.create_sequential_workflow(Clerk), previous=stopped)
    assert (result.text, len(result.turns[-1].tool_calls)) == ("Done.", 2)


async def test_sync_guards_of_two_runs_wait_at_the_same_time():
    both = threading.Barrier(2, timeout=10)

    def moderate(text):
        both.wait()
        return text

    client = ScriptedChatClient(lambda request: "Hello.")
    factory = WorkflowFactory(client, agents=[Drafter], input_guards=[moderate])
    runs = [run_workflow(factory.create_sequential_workflow(Drafter), "Hi.") for _ in range(2)]
    assert [result.text for result in await asyncio.gather(*runs)] == ["Hello.", "Hello."]


async def test_text_before_a_delegates_pause_is_never_shown_unchecked(run):
    @human
    class Manager: ...

    @agent(middleware=[no_cards])
    @delegates_to(Manager)
    class Asker: ...

    client = ScriptedChatClient({Asker: [["SECRET", delegate(Manager, "May I?")], "Done."]})
    factory = WorkflowFactory(client, agents=[Asker, Manager])
    paused = stored(await run(factory.create_delegation_workflow(Asker), "Go."))
    answers = {paused.questions[0].id: "Yes."}
    result = await run(factory.create_delegation_workflow(Asker), previous=paused, answers=answers)
    assert result.text == "Done."
    assert "SECRET" not in paused.to_json() + result.to_json()
