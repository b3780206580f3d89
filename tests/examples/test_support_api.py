"""The example service, on loopback, with the real OpenAI client behind it."""

import asyncio
import importlib
import json
import sqlite3
import threading
from contextlib import asynccontextmanager, closing

import pytest

from tests.support.openai_server import Call, OpenAIServer, Status
from tests.support.projects import REPOSITORY
from tests.support.serving import served

REFUND = [Call("handoff_to_billing"), Call("refund", '{"number": 7}')]


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "generated_examples/support_api")
    create_app = importlib.import_module("support_api.app").create_app

    @asynccontextmanager
    async def serving(replies):
        with OpenAIServer(replies) as model:
            users = {"one": "customer-1", "two": "customer-2"}
            app = create_app(model.client(), tmp_path / "support.db", users)
            async with served(app, headers=as_user("one")) as http:
                yield http

    return serving


@pytest.fixture
def refunds(tmp_path):
    def read():
        with closing(sqlite3.connect(tmp_path / "support.db")) as connection:
            return connection.execute("SELECT invoice FROM refunds").fetchall()

    return read


def as_user(token):
    return {"Authorization": f"Bearer {token}"}


def events(response):
    assert response.headers["content-type"].startswith("text/event-stream"), response.text
    return [
        json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: ")
    ]


async def ask_for_a_refund(http):
    path = "/conversations/" + (await http.post("/conversations")).json()["id"]
    finished = events(await http.post(f"{path}/messages", json={"text": "Refund 7"}))[-1]
    (request,) = finished["result"]["pending"]
    return path, {request["id"]: True}


async def test_a_conversation_outlives_the_server(serve, refunds):
    async with serve(REFUND) as http:
        path, approval = await ask_for_a_refund(http)
    assert refunds() == []

    async with serve(["All done."]) as http:
        streamed = events(await http.post(f"{path}/decisions", json=approval))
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
        send = lambda: http.post(f"{path}/decisions", json=approval)  # noqa: E731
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
        streamed = events(await http.post(f"{path}/decisions", json=approval))
    assert streamed[1]["tool_call"]["result"].startswith("Not refunded")
    assert refunds() == []


async def test_a_failure_after_the_refund_is_retried_without_it(serve):
    async with serve([*REFUND, Status(500), "All done."]) as http:
        path, approval = await ask_for_a_refund(http)
        assert events(await http.post(f"{path}/decisions", json=approval))[-1] == {
            "type": "run_failed"
        }
        result = events(await http.post(f"{path}/retry"))[-1]["result"]
    assert [call["result"] for call in result["turns"][-1]["tool_calls"]] == ["Refunded."]


async def test_a_client_that_hangs_up_loses_nothing(serve):
    hung_up = threading.Event()
    async with serve(lambda body: hung_up.wait(30) and "Hello.") as http:
        path = "/conversations/" + (await http.post("/conversations")).json()["id"]
        async with http.stream("POST", f"{path}/messages", json={"text": "Hi"}) as response:
            await anext(response.aiter_lines())
        hung_up.set()
    async with serve([]) as http:
        assert (await http.get(path)).json()["messages"][-1]["text"] == "Hello."
