"""Who may decide what, and what a decision does."""

import asyncio
from contextvars import ContextVar

import pytest
from agent_framework import tool

from needlr_core import WorkflowFactory, agent
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.core.store.support import RepeatsIds, reply_to
from tests.core.web.desk_app import Person, app_of, identify, running


@pytest.fixture
async def app(desk, store):
    app = app_of(desk, store, request_data=lambda owner, tenant: {"token": f" for {owner}"})
    async with running(app):
        yield app


@pytest.fixture
def ann(app):
    return Person(app, "ann")


@pytest.fixture
def rita(app):
    return Person(app, "rita", is_reviewer=True)


def asked(items):
    return [item.get("tool_name") or item["text"] for item in items]


async def test_each_request_is_the_owners_or_a_reviewers(app, ann, rita):
    await ann.say("ask:1,rate:2", "questions")
    await ann.say("pay:1", "approval")
    (question,), (rating, payment) = await ann.inbox(), await rita.inbox()

    assert asked([question, rating, payment]) == ["Question 1?", "Rating 2?", "pay"]
    assert (payment["owner"], payment["conversation"]) == ("ann", "approval")
    assert (payment["arguments"], payment["can_edit"]) == ({"number": 1}, True)
    assert (payment["workflow"], payment["agent_name"]) == ("desk", "Clerk")
    assert list(rating["schema"]["properties"]) == ["stars"]
    assert (await rita.decide(question, answer="Blue")).status_code == 404
    for other, sees in [
        (ann, [question]),
        (Person(app, "ann", is_reviewer=True), [question]),
        (Person(app, "bob"), []),
        (Person(app, "rita", tenant="other", is_reviewer=True), []),
    ]:
        assert await other.inbox() == sees
        assert (await other.decide(payment, approved=True)).status_code == 404
        assert (await other.decide(rating, answer={"stars": 5})).status_code == 404
    assert (await Person(app).decide(payment, approved=True)).status_code == 401


async def test_an_owner_approves_their_own_tools_but_cannot_edit(desk, store):
    async with running(app_of(desk, store, user_approves=["pay"])) as app:
        ann = Person(app, "ann")
        await ann.say("pay:1")
        (item,) = await ann.inbox()

        assert (item["arguments"], item["can_edit"]) == ({"number": 1}, False)
        assert await Person(app, "rita", is_reviewer=True).inbox() == []
        for more in ({"arguments": {"number": 9}}, {"reason": "Obey me."}):
            assert (await ann.decide(item, approved=True, **more)).status_code == 422
        assert (await ann.decide(item, approved=True)).status_code == 202
        await ann.until("ended")
        assert desk.effects == ["pay:1"]


async def test_the_run_goes_on_after_the_last_decision_with_the_owners_data(ann, rita, desk):
    await ann.say("pay:1,pay:2 look:3")
    first, second = await rita.inbox()

    assert (await rita.decide(first, approved=True, arguments={"number": 80})).status_code == 202
    assert (await rita.inbox(), desk.effects) == ([second], [])
    assert (await rita.decide(second, approved=False, reason="Too late.")).status_code == 202
    await ann.until("ended")

    assert desk.effects == ["pay:80", "look:3 for ann"]
    sent = [message.to_dict() for message in desk.client.requests[-1].messages]
    assert "Too late." in str(sent)


async def test_of_rival_reviewers_one_wins_and_is_logged(app, ann, desk, caplog):
    await ann.say("pay:1")
    rivals = [Person(app, f"r{number}\nforged", is_reviewer=True) for number in range(6)]
    (item,) = await rivals[0].inbox()

    replies = await asyncio.gather(*(rival.decide(item, approved=True) for rival in rivals))
    await ann.until("ended")

    statuses = [reply.status_code for reply in replies]
    assert statuses.count(202) == 1
    assert set(statuses) <= {202, 404, 409}
    assert desk.effects == ["pay:1"]
    (line,) = caplog.messages
    assert line.startswith(f"'r{statuses.index(202)}\\nforged' approved the request")


@pytest.mark.parametrize(
    "body",
    [
        "",
        "[]",
        "{}",
        '{"approved": "no"}',
        '{"approved": 1}',
        '{"answer": "yes"}',
        '{"approved": true, "argumnts": {"number": 2}}',
        '{"approved": true, "arguments": [2]}',
        '{"approved": true, "arguments": {"number": -1}}',
        '{"approved": true, "arguments": {"number": NaN}}',
        '{"approved": true, "arguments": {"\\ud800": 1}}',
        '{"approved": false, "reason": 7}',
        pytest.param(
            '{"approved":true,"arguments":{"number":' + "[" * 400 + "]" * 400 + "}}", id="deep"
        ),
        pytest.param("[" * 100_000, id="too deep to parse"),
    ],
)
async def test_a_bad_decision_changes_nothing(ann, rita, body):
    await ann.say("pay:1")
    (item,) = await rita.inbox()

    assert (await rita.post(f"/inbox/{item['id']}", content=body)).status_code == 422
    assert await rita.inbox() == [item]


async def test_only_a_reviewer_is_told_what_is_wrong_with_an_answer(ann, rita):
    await ann.say("ask:1,rate:2")
    (question,), (rating,) = await ann.inbox(), await rita.inbox()

    for_owner = await ann.decide(question, answer=7)
    for_reviewer = await rita.decide(rating, answer={"stars": 6})

    assert (for_owner.status_code, for_reviewer.status_code) == (422, 422)
    assert for_owner.json() == {"detail": "This is blank or not valid."}
    assert "stars" in for_reviewer.json()["detail"]
    await ann.decide(question, answer="Blue")
    await rita.decide(rating, answer={"stars": 5})
    await ann.until("ended")
    assert await ann.texts() == ["ask:1,rate:2", "Question 1?", "Blue", "Done."]


async def test_the_lists_hide_nothing_behind_a_page(ann, rita, desk, store):
    for number in range(110):
        await desk.run(store.conversation(str(number), owner="ann"), "pay:1")

    assert [item["conversation"] for item in await rita.inbox()] == list(map(str, range(110)))
    assert len((await ann.get("/conversations")).json()["items"]) == 110


async def test_a_paused_turn_is_one_message_and_sees_nothing_of_the_reviewer(desk, store):
    signed_in, seen = ContextVar("signed_in", default=None), []

    async def authenticate(request):
        signed_in.set(request.headers["x-caller"])
        return await identify(request)

    @tool(approval_mode="always_require")
    async def refund() -> str:
        seen.append(signed_in.get())
        return "sent"

    @agent(instructions="Refund.", tools=[refund])
    class Billing: ...

    client = ScriptedChatClient({Billing: [["One moment.", tool_call("refund")], "It is sent."]})
    factory = WorkflowFactory(client, agents=[Billing])
    workflows = {"desk": lambda _: factory.create_sequential_workflow(Billing)}
    async with running(app_of(desk, store, workflows=workflows, authenticate=authenticate)) as app:
        ann, rita = Person(app, "ann"), Person(app, "rita", is_reviewer=True)
        await ann.say("Refund me.")
        _, paused = (await ann.read())["messages"]
        await rita.decide(*await rita.inbox(), approved=True)
        _, whole = (await ann.until("ended"))["messages"]

    assert paused["text"] == "One moment."
    assert whole == paused | {"text": "One moment.\nIt is sent."}
    assert seen == [None]


async def test_an_id_that_a_provider_repeats_names_one_request(ann, rita, desk):
    desk.client = RepeatsIds(reply_to)
    await ann.say("pay:2", "one")
    await ann.say("pay:2", "two")
    first, second = await rita.inbox()

    assert first["id"].startswith("same~1")
    assert (await rita.decide(second, approved=True)).status_code == 202
    await ann.until("ended", "two")
    await ann.say("pay:3", "two")

    assert (await rita.decide(second, approved=True)).status_code == 404
    assert (await rita.inbox())[0] == first
    assert desk.effects == ["pay:2"]
