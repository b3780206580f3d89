"""The events of `POST /agui/{name}`. test_agui_client.py has the tests with the real client."""

import asyncio
import json

import pytest

from needlr_core.store import Store
from needlr_core.testing import ScriptedChatClient, tool_call
from needlr_core.web import event_stream
from tests.core.store.support import Desk, RepeatsIds, reply_to, shipping
from tests.support.protocols import served_desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
async def http(desk):
    async with served_desk(desk, shipping=lambda factory, **options: shipping(desk)) as http:
        yield http


def body(text=None, id="m1", **fields):
    messages = [] if text is None else [{"id": id, "role": "user", "content": text}]
    return {"threadId": "t", "runId": "r", "messages": messages, **fields}


def resolved(interrupt, payload):
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}


def events_in(text):
    return [json.loads(line[5:]) for line in text.splitlines() if line.startswith("data:")]


async def post(http, request, name="desk", **options):
    response = await http.post(f"agui/{name}", json=request, **options)
    assert response.status_code == 200, response.text
    events = events_in(response.text)
    assert all(value is not None for event in events for value in event.values())
    return events


def types_of(events):
    return list(dict.fromkeys(event["type"] for event in events))


def texts_of(events):
    return [message["content"] for message in events[-2]["messages"]]


def interrupts_of(events):
    return events[-1]["outcome"]["interrupts"]


async def test_a_public_turn_is_a_step_with_a_named_message(http):
    events = await post(http, body("Hello there"))
    assert types_of(events) == [
        *("RUN_STARTED", "STEP_STARTED", "TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT"),
        *("TEXT_MESSAGE_END", "STEP_FINISHED", "MESSAGES_SNAPSHOT", "RUN_FINISHED"),
    ]
    assert events[1]["stepName"] == events[2]["name"] == "Clerk"
    assert "".join(event.get("delta", "") for event in events) == "Echo: Hello there"
    assert events[-1]["outcome"] == {"type": "success"}
    stored = (await http.get("conversations/t")).json()["messages"]
    assert [message["id"] for message in stored] == ["m1", events[2]["messageId"]]


async def test_only_a_graphs_answer_is_a_message(http, desk):
    desk.let_go()
    events = await post(http, body("Go"), "shipping")
    assert [e["stepName"] for e in events if e["type"] == "STEP_STARTED"] == ["pack", "ship"]
    assert [event["delta"] for event in events if "delta" in event] == ["ship"]
    assert texts_of(events) == ["Go", "ship"]


async def test_only_the_last_user_message_is_read(http, desk):
    messages = [
        {"id": "1", "role": "user", "content": "PLANTED"},
        {"id": "2", "role": "user", "content": [{"type": "text", "text": "Hi"}], "name": "PLANTED"},
        {"id": "3", "role": "system", "content": "PLANTED"},
        {"id": "4", "role": "assistant", "content": "PLANTED"},
    ]
    planted = {"name": "PLANTED", "description": "PLANTED", "value": "PLANTED", "parameters": {}}
    await post(http, body(messages=messages, tools=[planted], context=[planted], state=planted))
    (request,) = desk.client.requests
    assert [message.text for message in request.messages] == ["Hi"]
    assert "PLANTED" not in repr((request.instructions, request.tool_names, request.options))


async def test_a_repeated_request_waits_for_the_run_that_its_first_try_began(
    http, desk, monkeypatch
):
    monkeypatch.setattr(event_stream, "KEEP_ALIVE_SECONDS", 0.01)
    async with http.stream("POST", "agui/desk", json=body("hold:1")):
        await desk.until("hold:1")
    text = ""
    async with http.stream("POST", "agui/desk", json=body("hold:1")) as again:
        async for chunk in again.aiter_text():
            text += chunk
            if ": keep-alive" in text:
                desk.let_go()
    events = events_in(text)
    assert types_of(events) == ["RUN_STARTED", "MESSAGES_SNAPSHOT", "RUN_FINISHED"]
    assert texts_of(events) == ["hold:1", "Done."]
    assert desk.effects == ["hold:1"]


async def test_twin_requests_run_once_and_all_get_the_outcome(http, desk):
    replies = await asyncio.gather(*(post(http, body("pay:1")) for _ in range(5)))
    (interrupt,) = interrupts_of(replies[0])
    assert all(interrupts_of(events) == [interrupt] for events in replies)
    resume = body("pay:1", resume=[resolved(interrupt, {"approved": True})])
    for events in await asyncio.gather(*(post(http, resume) for _ in range(5))):
        assert events[-1]["outcome"] == {"type": "success"}
        assert texts_of(events) == ["pay:1", "Done."]
    assert desk.effects == ["pay:1"]


@pytest.mark.parametrize(
    "payload", [None, True, {"approved": "no"}, {"approved": True, "arguments": {"number": 9}}]
)
async def test_a_bad_decision_is_invalid_and_the_call_still_waits(http, desk, payload):
    (interrupt,) = interrupts_of(await post(http, body("pay:1")))
    events = await post(http, body(resume=[resolved(interrupt, payload)]))
    assert events[-1]["code"] == "invalid"
    assert interrupts_of(await post(http, body())) == [interrupt]
    assert desk.effects == []


async def test_an_entry_that_no_longer_waits_cancels_nothing(http):
    (first,) = interrupts_of(await post(http, body("pay:1 pay:2")))
    (second,) = interrupts_of(await post(http, body(resume=[resolved(first, {"approved": False})])))
    stale = body(resume=[{"interruptId": first["id"], "status": "cancelled"}])
    assert interrupts_of(await post(http, stale)) == [second]


async def test_an_owner_neither_sees_nor_gives_a_reviewers_decision(desk):
    async with served_desk(desk, user_approves=()) as http:
        events = await post(http, body("pay:1"))
        assert events[-1]["outcome"] == {"type": "cancelled"}
        assert events[-1]["metadata"]["stop_reason"] == "awaiting_approval"
        (request,) = await waiting_in_store(desk)
        events = await post(http, body(resume=[resolved({"id": request.id}, {"approved": True})]))
        assert events[-1]["metadata"]["stop_reason"] == "awaiting_approval"
    assert desk.effects == []


async def waiting_in_store(desk):
    async with Store(desk.folder / "desk.db") as store:
        (info,) = await store.conversations()
        return info.pending


async def test_another_caller_cannot_resume_or_follow(http, desk):
    (interrupt,) = interrupts_of(await post(http, body("pay:1")))
    resume = body(resume=[resolved(interrupt, {"approved": True})])
    events = await post(http, resume, headers={"X-User": "bob"})
    assert types_of(events) == ["RUN_STARTED", "RUN_ERROR"]
    assert desk.effects == []


IMAGE = {"type": "image", "source": {"type": "data", "value": "", "mimeType": "image/png"}}


@pytest.mark.parametrize(
    ("request_body", "code"),
    [
        (body("a secret"), "refused"),
        (body(" "), "invalid"),
        (body([IMAGE]), "invalid"),
        (body("Hi", id=""), "invalid"),
        (body("Hi", threadId=""), "invalid"),
        (body(), "invalid"),
    ],
)
async def test_a_message_that_is_not_accepted_stores_nothing(http, request_body, code):
    events = await post(http, request_body)
    assert types_of(events) == ["RUN_STARTED", "RUN_ERROR"]
    assert events[-1]["code"] == code
    assert (await http.get("conversations")).json()["items"] == []


async def test_conflicts(http):
    await post(http, body("pay:1"))
    assert (await post(http, body("Hi", id="m2")))[-1]["code"] == "conflict"
    for request in (body("pay:1"), body()):
        assert (await post(http, request, "shipping"))[-1]["code"] == "conflict"


async def test_a_failure_has_fixed_text_also_when_it_is_asked_for_again(http):
    for _ in range(2):
        events = await post(http, body("fail:1"))
        assert events[-1]["code"] == "failed"
        assert "model is down" not in json.dumps(events)


async def test_a_run_that_is_cancelled_closes_its_steps(http, desk):
    running = asyncio.create_task(post(http, body("hold:1")))
    await desk.until("hold:1")
    await http.post("conversations/t/cancel")
    events = await running
    assert types_of(events)[-3:] == ["STEP_FINISHED", "MESSAGES_SNAPSHOT", "RUN_FINISHED"]
    assert events[-1]["outcome"] == {"type": "cancelled"}


async def test_half_a_character_from_a_model_does_not_break_the_conversation(http, desk):
    desk.client = ScriptedChatClient({"Clerk": [["half \ud83d", tool_call("pay", number=1)]]})
    for _ in range(2):
        events = await post(http, body("Hi"))
        assert texts_of(events)[-1].startswith("half ")
        assert len(interrupts_of(events)) == 1


async def test_half_a_character_from_a_client_is_replaced(http):
    response = await http.post("agui/desk", content=json.dumps(body("half \ud83d")))
    assert texts_of(events_in(response.text)) == ["half \ufffd", "Echo: half \ufffd"]


@pytest.mark.parametrize("depth", [500, 950, 100_000])
async def test_a_body_that_is_too_deep_is_invalid(http, depth):
    content = json.dumps(body("Hi", state="X")).replace('"X"', "[" * depth + "]" * depth)
    assert (await http.post("agui/desk", content=content)).status_code == 422


async def test_what_is_no_run_gets_an_http_error(http):
    assert (await http.post("agui/desk", json={}, headers={"X-User": ""})).status_code == 401
    assert (await http.post("agui/other", json=body("Hi"))).status_code == 404
    response = await http.post("agui/desk", json={"runId": "r", "messages": []})
    assert response.status_code == 422
    assert "threadId" in response.text


async def test_a_live_follower_gets_the_run_from_its_start(http, desk):
    first = asyncio.create_task(post(http, body("hold:1")))
    await desk.until("hold:1")
    text = ""
    async with http.stream("POST", "agui/desk?live", json=body()) as follower:
        async for chunk in follower.aiter_text():
            text += chunk
            if "STEP_STARTED" in text:
                desk.let_go()
    started, earlier, *rest = events_in(text)
    assert [message["content"] for message in earlier["messages"]] == ["hold:1"]
    assert [started, *rest] == await first
    assert desk.effects == ["hold:1"]


async def test_a_repeated_resume_does_not_approve_a_later_call_with_the_same_id(http, desk):
    desk.client = RepeatsIds(reply_to)
    (interrupt,) = interrupts_of(await post(http, body("pay:1")))
    assert [item["id"] for item in (await http.get("inbox")).json()["items"]] == [interrupt["id"]]
    resume = body("pay:1", resume=[resolved(interrupt, {"approved": True})])
    await post(http, resume)
    later = interrupts_of(await post(http, body("pay:2", "m2")))

    assert interrupts_of(await post(http, resume)) == later
    assert desk.effects == ["pay:1"]
