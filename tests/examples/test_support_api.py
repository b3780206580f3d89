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
from tests.support.web_clients import chromium

REFUND = [Call("handoff_to_billing"), Call("refund", '{"number": 7}')]
REVIEWER = ("reviewer", "demo")


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "generated_examples/support_api")
    return importlib.import_module("support_api.__main__")


@pytest.fixture
def serve(example, tmp_path):
    @asynccontextmanager
    async def serving(replies=(), client=None, customer="customer-1", **options):
        with OpenAIServer(replies) as model:
            client = client or model.client()
            app = example.create_desk(client, tmp_path, example.CALLERS, **options)
            async with served(app, auth=(customer, "demo"), timeout=60) as http:
                yield http

    return serving


@pytest.fixture
def demo_client(example):
    return ScriptedChatClient(example.SCRIPT)


@pytest.fixture
def refunds(tmp_path):
    return lambda: rows(tmp_path, "SELECT invoice FROM refunds")


@pytest.fixture
def payouts(tmp_path):
    return lambda: rows(tmp_path, "SELECT invoice, cents FROM payouts")


def rows(folder, query):
    with closing(sqlite3.connect(folder / "support.db")) as connection:
        return connection.execute(query).fetchall()


async def say(http, *texts, thread="chat"):
    """With no text, it waits for the run."""
    messages = [{"id": text, "role": "user", "content": text} for text in texts]
    body = {"threadId": thread, "runId": "run", "messages": messages}
    return (await http.post("/agui/desk", json=body)).raise_for_status()


async def read(http):
    await say(http)
    return (await http.get("/conversations/chat")).json()


async def waiting(http):
    (item,) = (await http.get("/inbox", auth=REVIEWER)).json()["items"]
    return f"/inbox/{item['id']}"


async def decide(http, thread="chat", approved=True, **more):
    body = {"approved": approved, **more}
    response = await http.post(await waiting(http), json=body, auth=REVIEWER)
    await say(http, thread=thread)
    return response.status_code


async def make_a_claim(http):
    await say(http, "My lamp came broken.")
    return await say(http, "Invoice 7, all of it.")


async def test_a_conversation_outlives_the_server(serve, refunds):
    async with serve(REFUND) as http:
        await say(http, "Refund 7")
    assert refunds() == []

    async with serve(["All done."]) as http:
        await decide(http)
        last = (await read(http))["messages"][-1]
    assert (last["name"], last["text"]) == ("BillingAgent", "All done.")
    assert refunds() == [(7,)]


async def test_a_browser_is_asked_for_a_password(serve):
    async with serve() as http:
        for auth in (None, ("reviewer", "wrong")):
            response = await http.get("/inbox", auth=auth)
            assert response.status_code == 401
            assert response.headers["WWW-Authenticate"].startswith("Basic")


async def test_only_a_reviewer_approves_and_only_once(serve, refunds):
    async with serve([*REFUND, "All done."]) as http:
        await say(http, "Refund 7")
        path, body = await waiting(http), {"approved": True}
        for customer in ("customer-1", "customer-2"):
            assert (await http.post(path, json=body, auth=(customer, "demo"))).status_code == 404
        assert refunds() == []
        both = await asyncio.gather(*(http.post(path, json=body, auth=REVIEWER) for _ in "12"))
        await say(http)
    assert [response.status_code for response in both].count(202) == 1
    assert refunds() == [(7,)]


async def test_the_tools_act_as_the_customer_whatever_the_model_asks(serve, refunds):
    async with serve([*REFUND, "Sorry."], customer="customer-2") as http:
        await say(http, "Refund 7")
        assert await decide(http) == 202
        assert (await read(http))["status"] == "ended"
    assert refunds() == []


async def test_a_failure_after_the_refund_is_retried_with_no_new_approval(serve, refunds):
    async with serve([*REFUND, Status(500), "All done."]) as http:
        await say(http, "Refund 7")
        await decide(http)
        assert (await read(http))["status"] == "stopped"
        await http.post("/conversations/chat/retry", json={})
        assert (await read(http))["messages"][-1]["text"] == "All done."
    assert refunds() == [(7,)]


async def test_a_claim_is_asked_about_assessed_and_paid_as_edited(serve, demo_client, payouts):
    async with serve(client=demo_client) as http:
        streamed = await make_a_claim(http)
        assert "We can offer 3000 cents." in json.dumps(await read(http))
        assert "shade" not in streamed.text
        for arguments in ({"cents": -1}, {"euros": 25}):
            assert await decide(http, arguments=arguments) == 422
        assert await decide(http, arguments={"cents": 2500}) == 202
    assert {"DamageAssessor", "PolicyAssessor"} < {call.agent_id for call in demo_client.requests}
    assert payouts() == [(7, 2500)]


async def test_the_model_learns_why_a_payout_was_denied(serve, demo_client, payouts):
    async with serve(client=demo_client) as http:
        await make_a_claim(http)
        await decide(http, approved=False, reason="We sent a new lamp.")
    assert "We sent a new lamp." in demo_client.requests[-1].messages[-1].contents[0].result
    assert payouts() == []


@pytest.mark.parametrize("order", ["refund refund", "refund claim", "claim refund", "claim claim"])
async def test_an_invoice_is_paid_back_once(serve, refunds, payouts, order):
    claim = [Call("handoff_to_claims"), Call("pay_claim", '{"invoice": 7, "cents": 3000}')]
    first, second = ({"refund": REFUND, "claim": claim}[name] for name in order.split())
    async with serve([*first, "Done.", *second, "Sorry."]) as http:
        for thread in ("first", "second"):
            await say(http, "Pay me back.", thread=thread)
            assert await decide(http, thread) == 202
    assert len(refunds() + payouts()) == 1


async def test_the_token_cap_stops_a_run(serve, demo_client):
    async with serve(client=demo_client, limits=Limits(tokens=1)) as http:
        await say(http, "My lamp came broken.")
        assert (await read(http))["stop_reason"] == "limit"
    assert len(demo_client.requests) == 1


async def test_the_deadline_keeps_the_record_of_a_refund(serve, refunds):
    async with serve(REFUND) as http:
        await say(http, "Refund 7")
    is_over = threading.Event()
    async with serve(lambda body: is_over.wait(30) and "Late.", limits=Limits(seconds=1)) as http:
        await decide(http)
        is_over.set()
        assert (await read(http))["stop_reason"] == "limit"
    async with serve(["All done."]) as http:
        await http.post("/conversations/chat/retry", json={})
        assert (await read(http))["stop_reason"] == "completed"
    assert refunds() == [(7,)]


@pytest.mark.web
async def test_the_documented_claim_works_in_a_browser(serve, demo_client, payouts):
    async with serve(client=demo_client) as http, chromium() as browser:
        customer, reviewer = [
            await browser.new_page(http_credentials={"username": name, "password": "demo"})
            for name in ("customer-1", "reviewer")
        ]
        await customer.goto(str(http.base_url))
        for text, reply in [
            ("My lamp came broken.", "Which invoice is it"),
            ("Invoice 7, all of it.", "Waiting for a reviewer"),
        ]:
            await customer.get_by_label("Your message").fill(text)
            await customer.get_by_role("button", name="Send", exact=True).click()
            await customer.get_by_text(reply).first.wait_for()
        await reviewer.goto(f"{http.base_url}#inbox")
        await reviewer.get_by_label("Cents").fill("2500")
        await reviewer.get_by_role("button", name="Approve with changes").click()
        await customer.get_by_text("That is settled.").first.wait_for()
    assert payouts() == [(7, 2500)]
