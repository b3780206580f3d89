"""Input guards change or refuse what people send, before anything stores or shows it."""

import pickle

import pytest
from agent_framework import Content, InMemoryCheckpointStorage, Message
from pydantic import BaseModel

from needlr_core import (
    RefusedError,
    Returns,
    WorkflowFactory,
    agent,
    by_line,
    delegates_to,
    human,
    run_workflow,
)
from needlr_core.testing import ScriptedChatClient, delegate
from tests.support.guards import mask, no_cards
from tests.support.runs import build, results_in, seen, stored


class Card(BaseModel):
    note: str


@human
class Customer: ...


@human
class Holder(Returns[Card]): ...


@agent
@delegates_to(Customer)
@delegates_to(Holder)
class Clerk: ...


def clerk(*replies, guards=(no_cards, mask), **options):
    client = ScriptedChatClient({Clerk: list(replies)})
    factory = WorkflowFactory(client, agents=[Clerk], input_guards=guards)
    return client, factory.create_delegation_workflow(Clerk, **options)


async def test_a_refused_message_reaches_no_model(desk, topology, run):
    client = ScriptedChatClient(lambda request: "Hello.")
    workflow = build(desk, topology, client, input_guards=[no_cards, mask])
    with pytest.raises(RefusedError, match="a card number"):
        await run(workflow, ["Hi.", "It is 4111."])
    assert client.requests == []
    result = await run(workflow, "My secret.")
    assert seen(client.requests[0]) == [("user", "My [hidden].")]
    assert "secret" not in result.to_json()


async def test_the_guards_of_a_workflow_follow_the_factorys_and_get_request_data():
    def sign(text, *, user, mark="!"):
        return f"{text} {user}{mark}"

    client, workflow = clerk("Hello.", guards=[str.upper], input_guards=[by_line(sign)])
    with pytest.raises(ValueError, match="The guard sign needs 'user'"):
        await run_workflow(workflow, "a")
    await run_workflow(workflow, "a\r\nb\n", function_invocation_kwargs={"user": "u", "other": 1})
    assert seen(client.requests[0]) == [("user", "A u!\r\nB u!\n")]


@pytest.mark.parametrize(
    ("person", "bad", "good", "told"),
    [
        (Customer, "4111", "A secret.", "A [hidden]."),
        (Holder, Card(note="4111"), {"note": "secret"}, '{"note":"[hidden]"}'),
    ],
)
async def test_the_answer_to_a_delegated_question_is_guarded(run, person, bad, good, told):
    client, workflow = clerk(delegate(person, "Which card?"), "Done.")
    paused = stored(await run(workflow, "Refund me."))
    (question,) = paused.questions
    with pytest.raises(RefusedError):
        await run(workflow, previous=paused, answers={question.id: bad})
    result = await run(workflow, previous=paused, answers={question.id: good})
    assert results_in(client.requests[-1]) == [told]
    assert "secret" not in result.to_json()


async def test_a_typed_value_must_still_be_valid():
    client, workflow = clerk(delegate(Holder, "?"), guards=[lambda text: text.replace("note", "x")])
    with pytest.raises(ValueError, match="no valid Card"):
        await run_workflow(workflow, Card(note="a"))
    paused = await run_workflow(workflow, "Hi.")
    with pytest.raises(ValueError, match="The answer of Holder is not valid"):
        await run_workflow(
            workflow, previous=paused, answers={paused.questions[0].id: Card(note="a")}
        )
    assert len(client.requests) == 1


async def test_an_image_stays_beside_the_guarded_text():
    client, workflow = clerk("Hello.")
    await run_workflow(workflow, Message("user", ["secret", Content.from_data(b"x", "image/png")]))
    (message,) = client.requests[0].messages
    assert (message.text, message.contents[-1].media_type) == ("[hidden]", "image/png")


@pytest.mark.parametrize(
    ("guard", "error"),
    [
        (lambda text: 1 / 0, ZeroDivisionError),
        (lambda text: None, TypeError),
        (lambda text: " ", ValueError),
    ],
)
async def test_a_broken_guard_lets_nothing_through(guard, error):
    client, workflow = clerk("Hello.", guards=[guard])
    with pytest.raises(error):
        await run_workflow(workflow, "Hi.")
    assert client.requests == []


@pytest.mark.parametrize("guards", [no_cards, ["no_cards"], [lambda text, user: text]])
def test_what_is_no_guard_is_refused_at_once(guards):
    with pytest.raises(TypeError, match="guard"):
        clerk(guards=guards)


async def test_no_checkpoint_of_a_plain_run_has_the_unguarded_text():
    storage = InMemoryCheckpointStorage()
    client, workflow = clerk(delegate(Customer, "?"), "Done.", checkpoint_storage=storage)
    with pytest.raises(RefusedError):
        await workflow.run("It is 4111")
    (asked,) = (await workflow.run("secret")).get_request_info_events()
    with pytest.raises(RefusedError):
        await workflow.run(responses={asked.request_id: "It is 4111"})
    await workflow.run(responses={asked.request_id: "secret"})
    assert results_in(client.requests[-1]) == ["[hidden]"]
    saved = pickle.dumps(await storage.list_checkpoints(workflow_name=workflow.name))
    assert (b"[hidden]" in saved, b"secret" in saved, b"It is 4111" in saved) == (
        True,
        False,
        False,
    )


@pytest.mark.parametrize("stream", [False, True])
async def test_the_session_of_as_agent_has_each_message_guarded_once(stream):
    client, workflow = clerk("One.", "Two.", guards=[lambda text: f"<{text}>"])
    desk = workflow.as_agent()
    session = desk.create_session()
    for message in ("a", "b"):
        running = desk.run(message, session=session, stream=stream)
        await (running.get_final_response() if stream else running)
    assert seen(client.requests[-1]) == [("user", "<a>"), ("assistant", "One."), ("user", "<b>")]
