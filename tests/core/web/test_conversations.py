"""The routes with which an owner reads, cancels and retries their conversations."""

import asyncio

import pytest

from needlr_core import (
    ConflictError,
    Limits,
    RefusedError,
    Returns,
    WorkflowFactory,
    agent,
    run_workflow,
)
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.core.store.support import Rating, contents_of, shipping, sql
from tests.core.web.desk_app import Person, app_of, path_of, running


@pytest.fixture
async def app(desk, store):
    async with running(app_of(desk, store)) as app:
        yield app


@pytest.fixture
def ann(app):
    return Person(app, "ann")


async def test_the_messages_of_every_run_are_kept_under_stable_ids(ann):
    await ann.say("Hello", message_id="m1")
    first = (await ann.read())["messages"]
    await ann.say("look:1", message_id="m2")

    found = await ann.read()

    assert (found["status"], found["stop_reason"]) == ("ended", "completed")
    assert found["messages"][:2] == first
    assert [(said["role"], said["name"], said["text"]) for said in found["messages"]] == [
        ("user", None, "Hello"),
        ("assistant", "Clerk", "Echo: Hello"),
        ("user", None, "look:1"),
        ("assistant", "Clerk", "Done."),
    ]
    assert [said["id"] for said in found["messages"][::2]] == ["m1", "m2"]


async def test_twin_requests_run_once(ann, desk):
    endings = await asyncio.gather(*(ann.say("look:1", message_id="m") for _ in range(5)))

    assert [ending["type"] for ending in endings] == ["RUN_FINISHED"] * 5
    assert desk.effects == ["look:1"]
    assert await ann.texts() == ["look:1", "Done."]


async def test_a_question_and_its_answer_become_messages(ann):
    await ann.say("ask:1")
    await ann.say("Blue")

    assert await ann.texts() == ["ask:1", "Question 1?", "Blue", "Done."]


async def test_the_list_has_the_latest_first_and_only_the_callers_own(app, ann):
    await ann.say("First\nline " + "x" * 200, "old")
    await ann.say("pay:1", "new")
    await Person(app, "bob").say("Hello", "bobs")
    await Person(app, "ann", tenant="other").say("Hello", "elsewhere")

    found = (await ann.get("/conversations")).json()

    new, old = found["items"]
    assert found["workflows"] == ["desk"]
    assert (new["id"], new["status"], new["workflow"]) == ("new", "waiting", "desk")
    assert old["title"] == "First line " + "x" * 68 + "…"
    assert old["updated_at"] == (await ann.read("old"))["updated_at"] < new["updated_at"]


@pytest.mark.parametrize("name", ["a/b", "a/cancel", "a\n", "a\nb", "%2F?#", "\0' --", "é" * 3000])
async def test_an_id_is_data(ann, name):
    await ann.say("Another", "a")
    await ann.say("pay:1", name)

    assert (await ann.post(f"{path_of(name)}/cancel")).status_code == 204
    found = await ann.read(name)
    assert (found["id"], found["status"]) == (name, "stopped")


@pytest.mark.parametrize(("method", "end"), [("GET", ""), ("POST", "/cancel"), ("POST", "/retry")])
async def test_what_is_not_the_callers_is_not_found(app, ann, desk, store, method, end):
    await ann.say("pay:1")
    desk.let_go()
    await run_workflow(shipping(desk), "Go", conversation=store.conversation("c", owner="eve"))
    others = [
        Person(app, "bob", is_reviewer=True),
        Person(app, "ann", tenant="other"),
        Person(app, "eve"),  # Hers is of a workflow that the app does not serve.
    ]

    for other in others:
        assert (await other.request(method, f"/conversations/c{end}")).status_code == 404
        assert (await other.get("/conversations")).json()["items"] == []
    assert (await Person(app).request(method, f"/conversations/c{end}")).status_code == 401
    assert (await ann.read())["status"] == "waiting"


async def test_an_owner_cannot_delete(ann):
    await ann.say("Hello")

    assert (await ann.delete("/conversations/c")).status_code == 405


async def test_cancel_ends_a_run_for_good(ann, desk):
    reply = asyncio.create_task(ann.say("hold:1 look:2"))
    await desk.until("hold:1")
    assert (await ann.read())["stop_reason"] is None

    assert (await ann.post("/conversations/c/cancel")).status_code == 204
    await reply

    found = await ann.read()
    assert (found["status"], found["can_retry"]) == ("stopped", False)
    assert (await ann.post("/conversations/c/retry")).status_code == 409
    assert desk.effects == ["hold:1"]


async def test_a_failure_is_logged_and_can_be_retried(ann, desk, caplog):
    ending = await ann.say("look:1 fail:1")
    found = await ann.read()
    calls = len(desk.client.requests)

    assert (await ann.post("/conversations/c/retry")).status_code == 202
    await ann.until("stopped")

    assert (ending["code"], found["stop_reason"], found["can_retry"]) == ("failed", "failed", True)
    assert "The model is down." in caplog.text
    assert "The model is down." not in f"{ending}{found}"
    assert len(desk.client.requests) == calls + 1
    assert desk.effects == ["look:1"]


@pytest.mark.parametrize("message", ["Hello", "pay:1"])
async def test_only_a_stopped_run_can_be_retried(ann, message):
    await ann.say(message)

    assert (await ann.post("/conversations/c/retry")).status_code == 409


async def test_a_message_is_stored_as_the_guards_passed_it(desk, store):
    def mask(text):
        if "bomb" in text:
            raise RefusedError("rule 17")
        return text.replace("4242", "****")

    workflows = {"desk": lambda factory: desk.workflow(input_guards=[mask])}
    async with running(app_of(desk, store, workflows=workflows)) as app:
        ann = Person(app, "ann")
        await ann.say("ask:1")
        await ann.say("It is 4242")
        await ann.say("Card 4242")
        refusal = await ann.say("bomb")

        assert (await ann.texts())[2:] == ["It is ****", "Done.", "Card ****", "Echo: Card ****"]
        assert refusal["code"] == "refused"
        assert "rule 17" not in str(refusal)


@pytest.mark.parametrize(("own", "reason"), [(Limits(), "limit"), (Limits(seconds=9), "completed")])
async def test_the_apps_limits_are_for_a_workflow_with_none(desk, store, own, reason):
    workflows = {"desk": lambda factory: desk.workflow(limits=own)}
    app = app_of(desk, store, workflows=workflows, limits=Limits(model_calls=1))
    async with running(app):
        await Person(app, "ann").say("look:1")

        assert (await Person(app, "ann").read())["stop_reason"] == reason


async def test_an_id_belongs_to_one_workflow_even_if_two_have_one_name(desk, store):
    workflows = dict.fromkeys(["desk", "twin"], lambda factory: desk.workflow())
    async with running(app_of(desk, store, workflows=workflows)) as app:
        ann = Person(app, "ann")
        await ann.say("Hello", workflow="twin", message_id="m")

        for message_id in ("m", "new"):
            assert (await ann.say("Hello", message_id=message_id))["code"] == "conflict"
        assert (await ann.read())["workflow"] == "twin"
        assert await ann.texts() == ["Hello", "Echo: Hello"]


async def test_the_runs_of_a_program_are_shown_among_those_of_the_server(app, ann, desk, store):
    ticket = store.conversation("c", owner="ann")
    await desk.run(ticket, "Hello")
    await desk.run(ticket, "look:1")
    before = (await ann.read())["messages"]

    repeat = await ann.say("look:1", message_id=before[2]["id"])
    await ann.say("Again")
    paused = await desk.run(ticket, "pay:1")
    await Person(app, "rita", is_reviewer=True).decide({"id": paused.pending[0].id}, approved=True)

    assert (await ann.until("ended"))["messages"][:4] == before
    assert repeat["outcome"] == {"type": "success"}
    assert await ann.texts() == [
        *("Hello", "Echo: Hello", "look:1", "Done."),
        *("Again", "Echo: Again", "pay:1", "Done."),
    ]


async def test_the_runs_of_a_program_show_only_what_was_public(desk, store):
    async def look() -> str:
        return "PRIVATE"

    @agent(instructions="PRIVATE")
    class Drafter: ...

    @agent(tools=[look])
    class Judge(Returns[Rating]): ...

    replies = [["PRIVATE", tool_call("look")], "PRIVATE", '{"stars":3}']
    factory = WorkflowFactory(ScriptedChatClient({Drafter: ["PRIVATE"] * 2, Judge: replies * 2}))
    workflows = {"desk": lambda _: factory.create_sequential_workflow(Drafter, Judge)}
    for message in ("One", "Two"):
        ticket = store.conversation("c", owner="ann")
        await run_workflow(workflows["desk"](None), message, conversation=ticket)

    async with running(app_of(desk, store, workflows=workflows)) as app:
        assert await Person(app, "ann").texts() == ["One", '{"stars":3}', "Two", '{"stars":3}']


async def test_long_messages_take_at_most_twice_the_result(desk, store, store_url):
    def check(text):
        if text.startswith("Echo: 3 "):
            raise RefusedError("No.")
        return text

    workflows = {"desk": lambda factory: desk.workflow(output_guards=[check])}
    async with running(app_of(desk, store, workflows=workflows)) as app:
        ann, said = Person(app, "ann"), []
        for number in range(16):
            text = f"{number} {'word-' * 10_000}"
            await ann.say(text)
            said += [text] if number == 3 else [text, f"Echo: {text}"]
            result = await store.conversation("c", owner="ann").result()
            assert len(contents_of(store_url)) <= 2 * len(result.to_json()) + 200_000

        assert await ann.texts() == said
        whole = sql(store_url, "SELECT position FROM needlr_messages WHERE length(message) > 500")
        assert sorted(whole) == [(6,), (29,), (30,)]  # The refused message, and the last run.
        assert (await ann.get("/conversations")).json()["items"][0]["title"].startswith("0 word")


@pytest.mark.parametrize("kind", [ValueError, ConflictError, OSError])
async def test_a_guard_that_crashes_is_a_logged_failure(desk, store, caplog, kind):
    def broken(text):
        if text == "Blue":
            raise kind("rule 17")
        return text

    workflows = {"desk": lambda factory: desk.workflow(input_guards=[broken])}
    async with running(app_of(desk, store, workflows=workflows)) as app:
        ann = Person(app, "ann")
        ending = await ann.say("Blue")
        await ann.say("ask:1")
        reply = await ann.decide(*await ann.inbox(), answer="Blue")

    assert (ending["code"], reply.status_code) == ("failed", 500)
    assert [record.levelname for record in caplog.records] == ["ERROR", "ERROR"]
    assert "rule 17" in caplog.text
    assert "rule 17" not in f"{ending}{reply.text}"


@pytest.mark.parametrize(
    ("limits", "can_retry"), [(Limits(model_calls=1), False), (Limits(seconds=0.2), True)]
)
async def test_a_retry_is_offered_only_after_a_limit_of_time(desk, store, limits, can_retry):
    async with running(app_of(desk, store, limits=limits)) as app:
        await Person(app, "ann").say("look:1 hold:1")
        found = await Person(app, "ann").read()

    assert (found["stop_reason"], found["can_retry"]) == ("limit", can_retry)
