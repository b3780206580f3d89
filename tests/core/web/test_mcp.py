"""`/mcp`, with the real client of the `mcp` package."""

import json
from contextlib import asynccontextmanager
from datetime import date
from decimal import Decimal
from typing import Any

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel, Field

from needlr_core import WorkflowFactory
from needlr_core.testing import ScriptedChatClient
from tests.core.store.support import Desk
from tests.support.graphs import agent_node, graph, node
from tests.support.protocols import served_desk


class Brief(BaseModel, strict=True):
    topic: str
    due: date = Field(alias="dueDate")


class Section(BaseModel):
    title: str = Field(alias="heading")


@node()
def outline(brief: Brief) -> int:
    return brief.due.day


@node(after=outline)
def write(day: int) -> list[Section]:
    return [Section(heading=f"Day {day}")]


def create_report(factory, **options):
    return graph(outline, write, **options)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
async def http(desk):
    async with served_desk(desk, report=create_report) as http:
        yield http


@asynccontextmanager
async def connected(http, user="ann", mode="auto"):
    headers = {"X-User": user, "Host": "agents.example"}  # As a proxy sends it.
    async with httpx2.AsyncClient(headers=headers, trust_env=False, timeout=30) as transport:
        streams = streamable_http_client(f"{http.base_url}mcp", http_client=transport)
        async with Client(streams, mode=mode) as client:
            yield client


async def call(http, name="desk", user="ann", **arguments):
    async with connected(http, user) as client:
        return await client.call_tool(name, arguments)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_graph_is_typed_by_its_root_and_its_answer(http, mode):
    async with connected(http, mode=mode) as client:
        desk, report = (await client.list_tools()).tools
        message = {"topic": "bees", "dueDate": "2030-01-07"}
        reply = await client.call_tool("report", {"message": message})
    assert desk.input_schema["properties"]["message"]["type"] == "string"
    assert report.input_schema["$defs"]["Brief"]["required"] == ["topic", "dueDate"]
    assert report.output_schema["properties"]["answer"]["anyOf"] == [
        {"type": "array", "items": {"$ref": "#/$defs/Section"}},
        {"type": "null"},
    ]
    assert reply.structured_content["answer"] == [{"heading": "Day 7"}]
    assert json.loads(reply.content[0].text) == reply.structured_content


class Tree(BaseModel):
    branches: list["Tree"] = []


@pytest.mark.parametrize(
    ("annotation", "value", "answer"),
    [
        (Tree, Tree(branches=[Tree()]), {"branches": [{"branches": []}]}),
        (Decimal, Decimal("1.10"), "1.10"),
        (dict[int, date], {1: date(2030, 1, 7)}, {"1": "2030-01-07"}),
        (Any, [1, None], [1, None]),
        (int | None, None, None),
        (list[float], [float("inf")], None),
        (bytes, b"\xff", None),
        (str, "half \ud83d", "half \ufffd"),
    ],
)
async def test_an_answer_fits_its_schema(desk, annotation, value, answer):
    @node()
    def give() -> annotation:
        return value

    async with served_desk(desk, give=lambda factory: graph(give)) as http:
        reply = await call(http, "give", message="Go")
    assert not reply.is_error
    assert reply.structured_content["answer"] == answer


async def test_the_next_message_answers_a_question_on_any_server(http, desk):
    asked = (await call(http, message="ask:1")).structured_content
    assert (asked["stop_reason"], asked["answer"]) == ("awaiting_input", None)
    assert [question["text"] for question in asked["questions"]] == ["Question 1?"]
    async with served_desk(desk) as other:
        reply = await call(other, message="Blue", conversation=asked["conversation"])
    assert reply.structured_content == {
        "conversation": asked["conversation"],
        "stop_reason": "completed",
        "text": "Done.",
        "answer": "Done.",
        "questions": [],
    }


async def test_a_question_to_someone_else_is_not_given(http):
    reply = await call(http, message="rate:1")
    assert reply.structured_content["stop_reason"] == "awaiting_input"
    assert "Rating" not in reply.model_dump_json()


async def test_text_that_is_not_public_is_not_given(desk):
    def create_chain(factory):
        first, last = agent_node("First"), agent_node("Last")
        client = ScriptedChatClient({first: ["PRIVATE"], last: [OSError("down")]})
        return WorkflowFactory(client, agents=[]).create_sequential_workflow(first, last)

    async with served_desk(desk, chain=create_chain) as http:
        reply = await call(http, "chain", message="Go")
    assert reply.structured_content["text"] == ""
    assert "PRIVATE" not in reply.model_dump_json()


async def test_a_conflict_is_an_error_and_callers_do_not_share_conversations(http):
    paused = await call(http, message="pay:1", conversation="c")
    assert not paused.is_error
    assert paused.structured_content["stop_reason"] == "awaiting_approval"
    assert (await call(http, message="Hi", conversation="c")).is_error
    bobs = await call(http, user="bob", message="Hi", conversation="c")
    assert bobs.structured_content["text"] == "Echo: Hi"


async def test_a_failure_names_its_conversation_but_not_its_cause(http):
    reply = await call(http, message="fail:1")
    assert reply.is_error
    assert "model is down" not in reply.model_dump_json()
    conversation = reply.structured_content["conversation"]
    assert (await http.get(f"conversations/{conversation}")).json()["status"] == "stopped"


@pytest.mark.parametrize(
    ("name", "arguments", "named"),
    [
        ("desk", {}, "message"),
        ("desk", {"message": "Hi", "user": "bob"}, "user"),
        ("desk", {"message": " "}, "blank"),
        ("desk", {"message": "a secret"}, "refused"),
        ("report", {"message": {"topic": "bees"}}, "dueDate"),
    ],
)
async def test_bad_arguments_run_nothing(http, name, arguments, named):
    async with connected(http) as client:
        reply = await client.call_tool(name, arguments)
    assert reply.is_error
    assert named in reply.content[0].text
    assert (await http.get("conversations")).json()["items"] == []


async def test_an_unknown_tool_is_a_protocol_error(http):
    async with connected(http) as client:
        with pytest.raises(MCPError, match="no such tool"):
            await client.call_tool("other", {"message": "Hi"})


async def test_it_has_the_rules_of_the_other_routes(http):
    async def status(megabytes=0, is_chunked=False, **headers):
        ping = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}' + b" " * megabytes * 10**6

        async def chunks():
            yield ping

        headers |= {"Accept": "application/json, text/event-stream"}
        headers.setdefault("Content-Type", "application/json")
        response = await http.post("mcp", content=chunks() if is_chunked else ping, headers=headers)
        return response.status_code

    assert await status(megabytes=9) == 200
    assert await status(megabytes=11) == await status(megabytes=11, is_chunked=True) == 413
    assert await status(**{"X-User": ""}) == 401
    assert await status(Origin="https://other.example", **{"Content-Type": "text/plain"}) == 403
