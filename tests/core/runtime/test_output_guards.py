"""Output guards change or refuse what the user would be shown, before anyone else gets it."""

import json
import pickle

import pytest
from agent_framework import (
    AgentResponse,
    ContextProvider,
    InMemoryCheckpointStorage,
    Message,
    agent_middleware,
    tool,
)
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from needlr_core import (
    KeywordTerminationCondition,
    Returns,
    StoppedBy,
    StopReason,
    WorkflowFactory,
    WorkflowRunError,
    agent,
    by_line,
    delegates_to,
    graph_node,
    group_chat_member,
    human,
    run_workflow,
    stream_workflow,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.support.guards import mask, no_cards
from tests.support.runs import approve_all, stored


def crash(text):
    raise KeyError(text)


FORMS = pytest.mark.parametrize("form", [lambda guard: guard, by_line], ids=["whole", "by_line"])


class Note(BaseModel):
    text: str = Field(max_length=12)


def look() -> str:
    return "Fraud score 97."


@tool(approval_mode="always_require")
def pay(euros: int) -> str:
    return "Paid."


@human(is_user=True)
class Customer: ...


@human
class Manager: ...


@agent
class Helper: ...


@agent
class Last: ...


@agent(tools=[look, pay])
@delegates_to(Helper)
@delegates_to(Customer)
@delegates_to(Manager)
class Clerk: ...


@agent
class Writer(Returns[Note]): ...


def guarded(script, *guards, agents=(Clerk,), **options):
    client = ScriptedChatClient(script)
    return WorkflowFactory(client, agents=agents, output_guards=guards, **options)


def clerk(replies, *guards, **options):
    return guarded({Clerk: replies}, *guards).create_delegation_workflow(Clerk, **options)


async def events_of(workflow, *message, **arguments):
    return [event async for event in stream_workflow(workflow, *message, **arguments)]


def deltas(events):
    return [event.text for event in events if event.type == "text_delta"]


def everything(events):
    sent = [event.to_dict(private=True) for event in events]
    return json.dumps(sent) + events[-1].result.to_json()


@FORMS
async def test_the_guards_get_each_reply_once(run, form):
    seen = []

    def note(text, *, user):
        seen.append((text, user))
        return text + "!"

    workflow = clerk([["A secret", tool_call("look")], "Clerk: No secret"], form(mask), form(note))
    result = await run(workflow, "Go.", function_invocation_kwargs={"user": "u-1"})
    assert result.text == "A [hidden]!\nNo [hidden]!"
    assert seen == [("A [hidden]", "u-1"), ("No [hidden]", "u-1")]
    assert "secret" not in result.to_json()


async def test_a_line_guard_lets_the_reply_stream():
    reply = ["One secret\r\n\ntwo secret words"]
    lines = ["One [hidden]\r\n\n", "two [hidden] words"]
    assert deltas(await events_of(clerk(reply, by_line(mask)), "Go.")) == lines
    assert deltas(await events_of(clerk(reply, by_line(mask), mask), "Go.")) == ["".join(lines)]


@given(st.lists(st.sampled_from(["sec", "ret", "secret", " ", "\n", "\r", "a"]), max_size=12))
async def test_a_stream_adds_up_to_the_text_of_a_whole_run(parts):
    def frame(line):
        return f"<{line.replace('secret', '')}>"

    reply = ["x" + "".join(parts)]
    whole = await run_workflow(clerk(reply, by_line(frame)), "Go.")
    events = await events_of(clerk(reply, by_line(frame)), "Go.")
    assert "".join(deltas(events)) == events[-1].result.text == whole.text


@FORMS
@pytest.mark.parametrize("reply", ["It is 4111.", ["It is 4111.", tool_call("look")]])
async def test_a_refused_reply_is_shown_nowhere_and_its_tools_do_not_run(form, reply):
    events = await events_of(clerk([reply], form(no_cards)), "Go.")
    whole = await run_workflow(clerk([reply], form(no_cards)), "Go.")
    for result in (events[-1].result, whole):
        assert (result.stop_reason, result.text, result.history) == (StopReason.REFUSED, "", ())
        assert result.stopped_by == StoppedBy(agent_id="Clerk", condition="a card number")
    assert "4111" not in everything(events) + whole.to_json()


@FORMS
async def test_a_pause_stores_only_what_passed(run, form):
    factory = guarded({Clerk: [["A secret", tool_call("pay", euros=1)], "Done."]}, form(mask))
    paused = await run(factory.create_delegation_workflow(Clerk), "Go.")
    assert "secret" not in paused.to_json()
    result = await run(factory.create_delegation_workflow(Clerk), **approve_all(paused))
    assert result.text == "A [hidden]\nDone."


@FORMS
@pytest.mark.parametrize("stream", [False, True])
async def test_a_plain_run_and_its_checkpoints_have_only_what_passed(form, stream):
    storage = InMemoryCheckpointStorage()
    replies = [["A secret", tool_call("look")], ["A secret too", tool_call("pay", euros=1)]]
    workflow = clerk(replies, form(mask), checkpoint_storage=storage)
    running = workflow.run("Go.", stream=stream)
    events = [event async for event in running] if stream else await running
    outputs = [event.data for event in events if event.type == "output"]
    assert "[hidden]" in "".join(output.text for output in outputs)
    checkpoints = await storage.list_checkpoints(workflow_name=workflow.name)
    assert b"[hidden]" in pickle.dumps(checkpoints)
    assert b"secret" not in pickle.dumps([outputs, checkpoints])


@FORMS
async def test_a_guard_that_fails_lets_nothing_through(form):
    events = []

    async def read():
        async for event in stream_workflow(clerk([tool_call("look"), "secret"], form(crash)), "Go"):
            events.append(event)

    with pytest.raises(WorkflowRunError, match="output guard failed with KeyError") as caught:
        await read()
    failed = caught.value.result
    assert isinstance(caught.value.__cause__, KeyError)
    assert "secret" not in f"{events}{caught.value}{failed.to_json()}"
    retried = await run_workflow(clerk(["A secret"], mask), previous=stored(failed))
    assert (retried.text, len(retried.turns[0].tool_calls)) == ("A [hidden]", 1)


async def test_the_guards_get_what_middleware_puts_in_place_of_a_reply(run):
    @agent_middleware
    async def cached(context, call_next):
        context.result = AgentResponse(messages=[Message("assistant", ["A secret"])])

    workflow = clerk([], mask, configure=lambda cls: {"middleware": [cached]})
    assert (await run(workflow, "Go.")).text == "A [hidden]"


@FORMS
async def test_a_context_provider_keeps_only_what_passed(run, form):
    kept = []

    class Memory(ContextProvider):
        async def after_run(self, *, context, state, **_):
            state["kept"] = context.response.text
            kept.append(context.response.text)

    def configure(cls):
        return {"context_providers": [Memory("memory")]}

    result = await run(clerk(["A secret"], form(mask), configure=configure), "Go.")
    assert kept == ["A [hidden]"]
    assert "secret" not in result.to_json()


async def test_only_public_turns_are_guarded(run):
    script = {Helper: ["4111", "4111"], Clerk: [delegate(Helper, "Help."), "A secret"]}
    factory = guarded(script, no_cards, mask)
    result = stored(await run(factory.create_sequential_workflow(Helper, Clerk), "Go."))
    turns = [(turn.text, turn.is_public) for turn in result.turns]
    assert turns == [("4111", False), ("4111", False), ("A [hidden]", True)]


async def stopped_early(draft, *guards):
    factory = guarded({Helper: [draft]}, *guards)
    conditions = [KeywordTerminationCondition("STOP")]
    workflow = factory.create_sequential_workflow(Helper, Clerk, termination_conditions=conditions)
    return stored(await run_workflow(workflow, "Go."))


async def test_text_is_guarded_if_another_turn_becomes_it():
    result = await stopped_early("STOP secret", mask)
    assert (result.text, result.turns[0].text) == ("STOP [hidden]", "STOP secret")
    refused = await stopped_early("STOP 4111", no_cards)
    assert (refused.stop_reason, refused.text) == (StopReason.REFUSED, "")
    with pytest.raises(WorkflowRunError, match="output guard") as caught:
        await stopped_early("STOP", crash)
    assert stored(caught.value.result).text == ""


async def test_a_draft_that_would_be_refused_does_not_end_a_paused_run():
    factory = guarded({Helper: ["4111"], Clerk: [tool_call("pay", euros=1)]}, no_cards)
    paused = await run_workflow(factory.create_sequential_workflow(Helper, Clerk), "Go.")
    assert (paused.stop_reason, paused.text) == (StopReason.AWAITING_APPROVAL, "")


async def test_a_question_is_guarded_if_it_is_for_the_user():
    async def asked(person, text):
        return await run_workflow(clerk([delegate(person, text)], mask, no_cards), "Go.")

    assert (await asked(Customer, "A secret?")).questions[0].text == "A [hidden]?"
    assert (await asked(Manager, "A secret?")).questions[0].text == "A secret?"
    refused = await asked(Customer, "4111?")
    assert refused.stop_reason is StopReason.REFUSED
    assert "4111" not in refused.to_json()


async def test_a_chat_guards_a_reply_once_and_never_the_users_own_turn():
    @agent
    @group_chat_member("c", order=1)
    class Host: ...

    @human(is_user=True)
    @group_chat_member("c", order=2)
    class Guest: ...

    factory = guarded({Host: ["Who", "Why"]}, lambda text: text + "?", agents=[Host, Guest])
    asked = await run_workflow(factory.create_group_chat_workflow("c"), "Hi.")
    result = await run_workflow(factory.create_group_chat_workflow("c"), "Me", previous=asked)
    assert [turn.text for turn in result.turns] == ["Who?", "Me", "Why?"]
    assert [asked.questions[0].text, result.questions[0].text] == ["Who?", "Why?"]


@pytest.mark.parametrize("reply", [Note(text="secret"), '{"text": "\\u0073ecret"}'])
async def test_a_typed_reply_is_guarded_as_json(run, reply):
    script = {Writer: ['{"wrong": "secret"}', reply]}
    result = await run(guarded(script, mask).create_sequential_workflow(Writer), "Go.")
    assert stored(result).output_of(Writer) == Note(text="[hidden]")
    assert "ecret" not in result.to_json()


async def test_a_guard_gets_a_typed_reply_without_its_code_fence(run):
    def upper(text):
        return json.dumps({"text": json.loads(text)["text"].upper()})

    factory = guarded({Writer: ['Here:\n```json\n{"text": "hi"}\n```']}, upper)
    assert (await run(factory.create_sequential_workflow(Writer), "Go.")).text == '{"text": "HI"}'


async def test_a_typed_reply_must_still_be_valid(run):
    factory = guarded({Writer: [Note(text="secretsecret")]}, mask)
    with pytest.raises(WorkflowRunError, match="no longer valid") as caught:
        await run(factory.create_sequential_workflow(Writer), "Go.")
    assert "secret" not in caught.value.result.to_json()


async def test_a_stream_does_not_join_a_bad_reply_to_its_correction():
    factory = guarded({Writer: ['{"wrong": 1}', Note(text="Fine.")]})
    events = await events_of(factory.create_sequential_workflow(Writer), "Go.")
    assert deltas(events) == [events[-1].result.text]


@graph_node("g")
def first(message: str) -> str:
    return message


@graph_node("g", after=[first])
def noted(first: str) -> Note:
    return Note(text=first)


@graph_node("g", after=[first])
def echoed(first: str) -> str:
    return first


@subworkflow(graph="g", output_from=noted)
@graph_node("outer")
class Inner(Returns[Note]): ...


def graph(name, *guards):
    factory = guarded({}, *guards, agents=[first, noted, echoed, Inner])
    return factory.create_graph_workflow(name)


async def test_the_answer_nodes_of_a_graph_are_guarded(run):
    result = stored(await run(graph("g", mask), "secret"))
    outputs = [result.output_of(node) for node in (first, noted, echoed)]
    assert outputs == ["secret", Note(text="[hidden]"), "[hidden]"]
    assert "secret" not in result.text + result.history[-1].text
    assert (await run(graph("outer", mask), "secret")).output_of(Inner) == Note(text="[hidden]")


@pytest.mark.parametrize("name", ["g", "outer"])
async def test_a_graph_passes_on_no_refused_or_invalid_answer(run, name):
    refused = await run(graph(name, no_cards), "4111")
    assert (refused.stop_reason, refused.text, refused.history) == (StopReason.REFUSED, "", ())
    with pytest.raises(WorkflowRunError, match="no longer valid"):
        await run(graph(name, mask), "secretsecret")


async def test_a_function_whose_guard_failed_does_not_run_again_unasked():
    with pytest.raises(WorkflowRunError, match="output guard") as caught:
        await run_workflow(graph("g", crash), "Hi.")
    waiting = await run_workflow(graph("g", mask), previous=stored(caught.value.result))
    assert {request.tool_name for request in waiting.pending} == {"noted", "echoed"}


def keys_of(value):
    if isinstance(value, dict):
        return {key: None if key == "arguments" else keys_of(item) for key, item in value.items()}
    return list(map(keys_of, value)) if isinstance(value, list) else None


async def test_events_for_a_browser_hold_only_public_text():
    calls = [delegate(Helper, "Private task."), tool_call("look")]
    waits = [delegate(Customer, "Which one?"), delegate(Manager, "Private question.")]
    script = {Helper: ["Private draft.", "Private help."], Clerk: [["Hello.", *calls], waits]}
    events = await events_of(guarded(script).create_sequential_workflow(Helper, Clerk), "Go.")
    public = [event.to_dict() for event in events]
    private = [event.to_dict(private=True) for event in events]
    assert keys_of(public) == keys_of(private)
    assert "Hello." in json.dumps(public)
    assert "Which one?" in json.dumps(public)
    for text in ("draft.", "task.", "help.", "question.", "Fraud"):
        assert text in json.dumps(private)
        assert text not in json.dumps(public)
    started = [event.is_public for event in events if event.type == "turn_started"]
    assert started[:3] == [False, True, False]


async def test_the_last_event_has_the_answer_but_no_arguments():
    *_, paused = await events_of(clerk([tool_call("pay", euros=9)]), "Go.")
    assert paused.to_dict()["result"]["pending"][0]["arguments"] == {}
    *_, finished = await events_of(clerk(["Hello."]), "Go.")
    assert finished.to_dict()["result"]["text"] == "Hello."


@pytest.mark.parametrize("ends_early", [False, True])
async def test_the_stream_of_as_agent_shows_only_guarded_text(ends_early):
    client = ScriptedChatClient({Helper: ["A secret draft."], Last: ["A secret answer."]})
    factory = WorkflowFactory(
        client, agents=[Helper, Last], output_guards=[lambda text: text.replace("secret", "long")]
    )
    conditions = [KeywordTerminationCondition("draft")] if ends_early else []
    workflow = factory.create_sequential_workflow(Helper, Last, termination_conditions=conditions)
    stream = workflow.as_agent().run("Go.", stream=True)
    shown = "".join([update.text async for update in stream])
    assert shown == ("A long draft." if ends_early else "A long answer.")
    assert (await stream.get_final_response()).text == shown
