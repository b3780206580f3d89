"""The example service, on loopback, with the real OpenAI client behind it."""

import asyncio
import importlib
import json
import sqlite3
import threading
from contextlib import asynccontextmanager, closing

import pytest

from needlr_core import Limits
from needlr_core.testing import ScriptedChatClient
from tests.support.openai_server import Call, OpenAIServer, Status
from tests.support.projects import REPOSITORY
from tests.support.serving import served

REFUND = [Call("handoff_to_billing"), Call("refund", '{"number": 7}')]
REVIEWER = {"Authorization": "Bearer three"}


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "generated_examples/support_api")
    create_app = importlib.import_module("support_api.app").create_app

    @asynccontextmanager
    async def serving(replies=(), client=None, **options):
        with OpenAIServer(replies) as model:
            users = {"one": "customer-1", "two": "customer-2", "three": "reviewer"}
            database = tmp_path / "support.db"
            app = create_app(client or model.client(), database, users, {"reviewer"}, **options)
            async with served(app, headers=as_user("one")) as http:
                yield http

    return serving


@pytest.fixture
def demo_client(serve):
    return ScriptedChatClient(importlib.import_module("support_api.__main__").SCRIPT)


@pytest.fixture
def refunds(tmp_path):
    return lambda: rows(tmp_path, "SELECT invoice FROM refunds")


@pytest.fixture
def payouts(tmp_path):
    return lambda: rows(tmp_path, "SELECT invoice, cents FROM payouts")


def rows(folder, query):
    with closing(sqlite3.connect(folder / "support.db")) as connection:
        return connection.execute(query).fetchall()


def as_user(token):
    return {"Authorization": f"Bearer {token}"}


def events(response):
    assert response.headers["content-type"].startswith("text/event-stream"), response.text
    return [
        json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: ")
    ]


async def new_conversation(http):
    return "/conversations/" + (await http.post("/conversations")).json()["id"]


async def say(http, path, text):
    return events(await http.post(f"{path}/messages", json={"text": text}))[-1]["result"]


async def decide(http, path, decisions):
    return await http.post(f"{path}/decisions", json=decisions, headers=REVIEWER)


async def make_a_claim(http):
    path = await new_conversation(http)
    await say(http, path, "My lamp came broken.")
    (request,) = (await say(http, path, "Invoice 7, all of it."))["pending"]
    return path, request["id"]


async def ask_for_a_refund(http):
    path = await new_conversation(http)
    (request,) = (await say(http, path, "Refund 7"))["pending"]
    return path, {request["id"]: True}


async def test_a_conversation_outlives_the_server(serve, refunds):
    async with serve(REFUND) as http:
        path, approval = await ask_for_a_refund(http)
    assert refunds() == []

    async with serve(["All done."]) as http:
        streamed = events(await decide(http, path, approval))
        shown = (await http.get(path)).json()
    assert [event["type"] for event in streamed[:3]] == [
        "turn_started",
        "tool_called",
        "text_delta",
    ]
    assert shown["messages"][-1] == {"from": "BillingAgent", "text": "All done."}
    assert refunds() == [(7,)]


async def test_an_approval_sent_twice_calls_the_tool_once(serve, refunds):
    async with serve([*REFUND, "All done."]) as http:
        path, approval = await ask_for_a_refund(http)
        send = lambda: decide(http, path, approval)  # noqa: E731
        responses = [*await asyncio.gather(send(), send()), await send()]
    assert sorted(response.status_code for response in responses) == [200, 409, 409]
    assert refunds() == [(7,)]


async def test_one_user_cannot_read_or_approve_anothers_conversation(serve, refunds):
    async with serve(REFUND) as http:
        path, approval = await ask_for_a_refund(http)
        for token, status in [("two", 404), ("forged", 401)]:
            headers = as_user(token)
            attempts = [
                await http.get(path, headers=headers),
                await http.post(f"{path}/decisions", json=approval, headers=headers),
                await http.post(f"{path}/messages", json={"text": "Hi"}, headers=headers),
            ]
            assert {response.status_code for response in attempts} == {status}
        assert len((await http.get(path)).json()["pending"]) == 1
    assert refunds() == []


async def test_the_tools_act_as_the_user_whatever_the_model_asks(serve, refunds):
    async with serve([*REFUND, "Sorry."]) as http:
        http.headers.update(as_user("two"))
        path, approval = await ask_for_a_refund(http)
        streamed = events(await decide(http, path, approval))
    assert streamed[1]["tool_call"]["result"].startswith("Not refunded")
    assert refunds() == []


async def test_a_failure_after_the_refund_is_retried_without_it(serve):
    async with serve([*REFUND, Status(500), "All done."]) as http:
        path, approval = await ask_for_a_refund(http)
        assert events(await decide(http, path, approval))[-1] == {"type": "run_failed"}
        result = events(await http.post(f"{path}/retry", headers=REVIEWER))[-1]["result"]
    assert [call["result"] for call in result["turns"][-1]["tool_calls"]] == ["Refunded."]


async def test_a_client_that_hangs_up_loses_nothing(serve):
    hung_up = threading.Event()
    async with serve(lambda body: hung_up.wait(30) and "Hello.") as http:
        path = await new_conversation(http)
        async with http.stream("POST", f"{path}/messages", json={"text": "Hi"}) as response:
            await anext(response.aiter_lines())
        hung_up.set()
    async with serve([]) as http:
        assert (await http.get(path)).json()["messages"][-1]["text"] == "Hello."


async def test_a_customer_cannot_approve_and_a_reviewer_cannot_speak_for_them(serve, refunds):
    async with serve(REFUND) as http:
        path, approval = await ask_for_a_refund(http)
        assert (await http.post(f"{path}/decisions", json=approval)).status_code == 403
        said = await http.post(f"{path}/messages", json={"text": "Hi"}, headers=REVIEWER)
        assert said.status_code == 403
    assert refunds() == []


async def test_a_claim_is_asked_about_assessed_and_paid_as_edited(serve, demo_client, payouts):
    async with serve(client=demo_client) as http:
        path = await new_conversation(http)
        assert (await say(http, path, "My lamp came broken."))["stop_reason"] == "awaiting_input"
    async with serve(client=demo_client) as http:
        (question,) = (await http.get(path)).json()["questions"]
        answered = await http.post(f"{path}/answers", json={question["id"]: "Invoice 7."})
        (request,) = events(answered)[-1]["result"]["pending"]
    async with serve(client=demo_client) as http:
        edit = {request["id"]: {"arguments": {"cents": 2500}}}
        turns = events(await decide(http, path, edit))[-1]["result"]["turns"]

    assert [turn["agent_id"] for turn in turns if turn["parent"] == "Assessment"] == [
        "Intake",
        "DamageAssessor",
        "PolicyAssessor",
        "offer",
    ]
    asked, assessed, paid = turns[-1]["tool_calls"]
    assert asked["result"] == "Invoice 7."
    assert json.loads(assessed["result"])["cents"] == 3000
    assert paid["arguments"] == {"invoice": 7, "cents": 2500}
    assert payouts() == [(7, 2500)]


async def test_the_customer_is_not_shown_the_assessors_work(serve, demo_client):
    async with serve(client=demo_client) as http:
        path = await new_conversation(http)
        await say(http, path, "My lamp came broken.")
        streamed = await http.post(f"{path}/messages", json={"text": "Invoice 7."})
        own, reviewers = await http.get(path), await http.get(path, headers=REVIEWER)
    assert "DamageAssessor" in streamed.text
    assert "new shade" not in streamed.text + own.text
    assert own.json()["pending"][0]["arguments"] == {}
    assert reviewers.json()["pending"][0]["arguments"] == {"invoice": 7, "cents": 3000}


@pytest.mark.parametrize("text", ["NaN", r'"\ud800"', '" "'])
async def test_a_message_that_is_no_text_is_refused(serve, demo_client, text):
    async with serve(client=demo_client) as http:
        path, _ = await make_a_claim(http)
        body, headers = f'{{"text": {text}}}', {"Content-Type": "application/json"}
        assert (
            await http.post(f"{path}/messages", content=body, headers=headers)
        ).status_code == 422


async def test_a_bad_edit_is_refused_and_the_claim_still_waits(serve, demo_client, payouts):
    async with serve(client=demo_client) as http:
        path, request = await make_a_claim(http)
        for decision, status in [
            ({"arguments": {"cents": -1}}, 409),
            ({"arguments": {"euros": 25}}, 409),
            ({"arguments": {}, "reason": "Too much."}, 422),
            ("no", 422),
        ]:
            assert (await decide(http, path, {request: decision})).status_code == status
        await decide(http, path, {request: True})
    assert payouts() == [(7, 3000)]


async def test_the_model_learns_why_a_payout_was_denied(serve, demo_client, payouts):
    async with serve(client=demo_client) as http:
        path, request = await make_a_claim(http)
        await decide(http, path, {request: {"reason": "We sent a new lamp."}})
    assert "We sent a new lamp." in demo_client.requests[-1].messages[-1].contents[0].result
    assert payouts() == []


@pytest.mark.parametrize("order", [1, -1], ids=["refund first", "claim first"])
async def test_an_invoice_is_not_both_refunded_and_paid_as_a_claim(serve, refunds, payouts, order):
    claim = [Call("handoff_to_claims"), Call("pay_claim", '{"invoice": 7, "cents": 3000}')]
    first, second = [REFUND, claim][::order]
    async with serve([*first, "Done.", *second, "Sorry."]) as http:
        for _ in range(2):
            streamed = events(await decide(http, *await ask_for_a_refund(http)))
    assert "paid back before" in streamed[1]["tool_call"]["result"]
    assert len(refunds() + payouts()) == 1


async def test_the_token_cap_stops_a_run(serve, demo_client):
    async with serve(client=demo_client, limits=Limits(tokens=1)) as http:
        result = await say(http, await new_conversation(http), "My lamp came broken.")
    assert result["stop_reason"] == "limit"
    assert len(demo_client.requests) == 1


async def test_the_deadline_keeps_the_record_of_a_refund(serve):
    async with serve(REFUND) as http:
        path, approval = await ask_for_a_refund(http)
    is_over = threading.Event()
    async with serve(lambda body: is_over.wait(30) and "Late.", limits=Limits(seconds=1)) as http:
        stopped = events(await decide(http, path, approval))[-1]["result"]
        is_over.set()
    async with serve(["All done."]) as http:
        result = events(await http.post(f"{path}/retry", headers=REVIEWER))[-1]["result"]
    assert stopped["stop_reason"] == "limit"
    assert [call["result"] for call in result["turns"][-1]["tool_calls"]] == ["Refunded."]
