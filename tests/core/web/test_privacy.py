"""A marker is planted in every private place, and no byte that an owner is sent has one."""

import base64
import logging
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import httpx2
import pytest
from agent_framework import MiddlewareTermination, chat_middleware, tool
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel

from needlr_core import (
    KeywordTerminationCondition,
    Limits,
    RefusedError,
    Returns,
    WorkflowFactory,
    agent,
    delegates_to,
    from_request,
    graph_node,
    handoffs_to,
    human,
    shared_state,
    subworkflow,
)
from needlr_core.store import Store
from needlr_core.testing import ScriptedChatClient, cut_off, delegate, handoff, tool_call
from needlr_core.web import Caller, create_app
from tests.support.serving import served

# The owner is a reviewer too, which must show them nothing more of their own conversations.
CALLERS = {
    "owner": Caller("ann", "acme"),
    "reviewing-owner": Caller("ann", "acme", is_reviewer=True),
    "reviewer": Caller("SECRET_reviewer", "acme", is_reviewer=True),
    "neighbour": Caller("SECRET_neighbour", "acme"),
    "namesake": Caller("ann", "SECRET_tenant"),
}


class Notes(BaseModel):
    text: str = ""


class Verdict(BaseModel):
    text: str


def look_up(query: str, notes: Notes = shared_state(), key: str = from_request()) -> str:
    notes.text = "SECRET_state"
    return f"SECRET_result {key}"


def crash() -> str:
    raise RuntimeError("SECRET_tool_error")


@tool(approval_mode="always_require")
def refund(memo: str) -> str:
    return "SECRET_refund_result"


@tool(approval_mode="always_require")
def book_seat(seat: str, key: str = from_request()) -> str:
    return "SECRET_booking_result"


@human(is_user=True)
class Customer: ...


@human
class Manager: ...


@agent(instructions="SECRET_nested_instructions")
@graph_node("audit")
class Expert: ...


@graph_node("audit", after=Expert)
def summarise(text: str) -> str:
    return "SECRET_nested_function"


@subworkflow(graph="audit")
class Audit: ...


@agent(instructions="SECRET_instructions")
@handoffs_to("Clerk", reason="SECRET_handoff_reason", with_note=True)
class Triage: ...


@agent(tools=[look_up, crash, refund, book_seat])
@delegates_to(Audit)
@delegates_to(Manager)
@delegates_to(Customer)
class Clerk: ...


@agent
class Drafter: ...


@agent
class Judge(Returns[Verdict]): ...


@agent(tools=[book_seat])
class Booker: ...


@agent
@graph_node("report")
class Researcher: ...


@graph_node("report", after=Researcher)
def weigh(text: str) -> str:
    if "fail" in text:
        raise ValueError("SECRET_node_error")
    return "SECRET_function_output"


@agent
@graph_node("report", after=weigh, answer=True)
class Writer: ...


def guard(text):
    if "SECRET_refused_text" in text or text == "refuse me":
        raise RefusedError("SECRET_refusal_reason")
    if text == "crash me":
        raise ValueError("SECRET_guard_error")
    return text


@chat_middleware
async def refusing(context, call_next):
    raise MiddlewareTermination("SECRET_middleware_reason")


def broken(factory):
    return factory.create_sequential_workflow(
        Writer, output_guards=[lambda text: int("SECRET_int")]
    )


def pipeline(*stages, **options):
    return lambda factory: factory.create_sequential_workflow(*stages, **options)


@dataclass
class Case:
    """`planted` has the markers that the run must really reach, and `shown` the public words."""

    workflow: object
    script: dict
    planted: str
    shown: str = ""
    message: str = "Hello"
    options: dict = field(default_factory=dict)


DRAFT = {Drafter: ["SECRET_stage"]}
CASES = {
    "handoff": Case(
        lambda factory: factory.create_handoff_workflow(Triage),
        {
            Triage: [["<think>SECRET_reasoning</think>Welcome", handoff(Clerk, "SECRET_note")]],
            Clerk: [
                [tool_call("look_up", query="SECRET_arguments"), tool_call("crash")],
                delegate(Audit, "SECRET_task"),
                [delegate(Manager, "SECRET_question"), delegate(Customer, "Which?")],
                tool_call("refund", memo="SECRET_denied"),
                [tool_call("refund", memo="SECRET_edited"), tool_call("book_seat", seat="Aisle")],
                "Settled",
            ],
            Expert: ["SECRET_nested_turn"],
        },
        planted="instructions nested_instructions note arguments result request_data state task "
        "tool_error nested_turn nested_function question answer denied reason edited edit "
        "refund_result booking_result",
        shown="Welcome Which? Aisle Settled",
    ),
    "pipeline": Case(pipeline(Drafter, Writer), {**DRAFT, Writer: ["Final"]}, "stage", "Final"),
    "person": Case(
        pipeline(Drafter, Manager, Writer), {**DRAFT, Writer: ["Final"]}, "stage answer", "Final"
    ),
    "stopped early": Case(
        pipeline(
            Drafter, Writer, termination_conditions=[KeywordTerminationCondition("SECRET_stage")]
        ),
        DRAFT,
        "stage",
    ),
    "typed, stopped early": Case(
        pipeline(Judge, Writer, termination_conditions=[KeywordTerminationCondition("text")]),
        {Judge: [Verdict(text="SECRET_typed")]},
        "typed",
    ),
    "limit": Case(pipeline(Drafter, Writer, limits=Limits(model_calls=1)), DRAFT, "stage"),
    "graph": Case(
        lambda factory: factory.create_graph_workflow("report"),
        {Researcher: ["SECRET_node"], Writer: ["Final"]},
        "node function_output",
        "Final",
    ),
    "failed node": Case(
        lambda factory: factory.create_graph_workflow("report"),
        {Researcher: ["SECRET_node fail"]},
        "node node_error",
    ),
    "failed model": Case(
        pipeline(Drafter, Writer), {**DRAFT, Writer: [ValueError("SECRET_error")]}, "stage error"
    ),
    "failed stage": Case(pipeline(Drafter, Writer), {Drafter: [cut_off("SECRET_cut")]}, "cut"),
    "refused reply": Case(
        pipeline(Drafter, Writer, output_guards=[guard]),
        {**DRAFT, Writer: ["SECRET_refused_text"]},
        "refusal_reason",
    ),
    "failed output guard": Case(broken, {Writer: ["SECRET_unchecked"]}, "int"),
    "refused by middleware": Case(
        pipeline(Writer),
        {},
        "middleware_reason",
        options={"configure": lambda cls: {"extra_middleware": [refusing] * (cls is Writer)}},
    ),
    "refused input": Case(pipeline(Writer, input_guards=[guard]), {}, "", message="refuse me"),
    "failed input guard": Case(
        pipeline(Writer, input_guards=[guard]), {}, "guard_error", message="crash me"
    ),
}


def markers_in(data):
    """Also those in an id that is base64."""
    texts = [data]
    for word in re.findall(rb"[\w+/-]{12,}", data):
        texts.append(base64.urlsafe_b64decode(word[: len(word) // 4 * 4]))
    return {name.decode() for name in re.findall(rb"SECRET_(\w*)", b" ".join(texts))}


class Tap:
    """Keeps all that an app sends to one caller, headers included."""

    def __init__(self, app, caller):
        self.app, self.caller, self.sent = app, caller, b""

    async def __call__(self, scope, receive, send):
        async def record(message):
            if (b"authorization", self.caller.encode()) in scope.get("headers", ()):
                self.sent += b"".join(b" %s: %s " % tuple(h) for h in message.get("headers", ()))
                self.sent += message.get("body", b"")
            await send(message)

        await self.app(scope, receive, record)


async def identify(request):
    return CALLERS.get(request.headers.get("Authorization"))


@dataclass
class Visitor:
    http: object
    name: str

    async def get(self, path):
        return await self.http.get(path, headers={"Authorization": self.name})

    async def post(self, path, body=None):
        return await self.http.post(path, json=body or {}, headers={"Authorization": self.name})

    async def inbox(self):
        return (await self.get("/inbox")).json()["items"]

    async def agui(self, text=None, *, workflow="desk", thread="chat"):
        messages = [{"id": "m-1", "role": "user", "content": text}] if text else []
        body = {"threadId": thread, "runId": "run", "messages": messages}
        return await self.post(f"/agui/{workflow}", body)

    async def mcp(self, text):
        url = f"{self.http.base_url}".rstrip("/") + "/mcp"
        async with (
            httpx2.AsyncClient(headers={"Authorization": self.name}, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            await client.list_tools()
            await client.call_tool("desk", {"message": text, "conversation": "chat"})

    async def look_around(self):
        """Every way to read. An AG-UI request with nothing new also waits for the run."""
        await self.agui()
        await self.agui(workflow="seats")
        for path in ["/", "/conversations", "/conversations/chat", "/inbox"]:
            await self.get(path)


@asynccontextmanager
async def site(case, store, owner):
    def booker(request):
        return [request.messages[0].text, tool_call("book_seat", seat="SECRET_other_seat")]

    client = ScriptedChatClient({**case.script, Booker: booker})
    client.function_invocation_configuration["include_detailed_errors"] = True
    agents = [Triage, Clerk, Expert, summarise, Audit, Researcher, weigh, Writer]
    app = create_app(
        WorkflowFactory(client, agents=agents, **case.options),
        store,
        workflows={"desk": case.workflow, "seats": pipeline(Booker)},
        authenticate=identify,
        request_data=lambda owner, tenant: {"key": "SECRET_request_data"},
        user_approves=["book_seat"],
    )
    tap = Tap(app, owner)
    async with served(tap, timeout=60) as http:
        yield http, tap, client


def decision_for(item):
    if "tool_name" not in item:
        return {"answer": "SECRET_answer"}
    if item["arguments"] == {"memo": "SECRET_denied"}:
        return {"approved": False, "reason": "SECRET_reason"}
    return {"approved": True, "arguments": {"memo": "SECRET_edit"}}


async def play(case, protocol, owner, path):
    """Takes the case to its end. Gives what the owner was sent, and what the server knew."""
    async with Store(path) as store, site(case, store, owner) as (http, tap, client):
        owner, reviewer = Visitor(http, owner), Visitor(http, "reviewer")
        for name in ("neighbour", "namesake"):
            for thread in ("chat", "SECRET_thread"):
                await Visitor(http, name).agui("SECRET_message", workflow="seats", thread=thread)
        others = await Visitor(http, "namesake").inbox()
        assert len(others) == 2

        await getattr(owner, protocol)(case.message)
        for _ in range(10):
            await owner.look_around()
            own = [item for item in await owner.inbox() if item["owner"] == "ann"]
            reviewed = [item for item in await reviewer.inbox() if item["owner"] == "ann"]
            if not own + reviewed:
                break
            if not own:  # A message may not pass what waits for others.
                await getattr(owner, protocol)(case.message)
            for item in reviewed:
                for body in ({"approved": True}, {"answer": 5}, {}):
                    assert (await owner.post(f"/inbox/{item['id']}", body)).is_client_error
                await reviewer.post(f"/inbox/{item['id']}", decision_for(item))
                await owner.look_around()
            for item in own:
                await owner.post(f"/inbox/{item['id']}", {"answer": {"wrong": []}})
                body = {"approved": True} if "tool_name" in item else {"answer": "This one"}
                assert (await owner.post(f"/inbox/{item['id']}", body)).status_code == 202
        else:
            pytest.fail("The conversation does not end.")

        result = await store.conversation("chat", owner="ann", tenant="acme").result()
        for action in ("retry", "cancel", "retry"):
            await owner.post(f"/conversations/chat/{action}")
            await owner.look_around()
        for item in others:
            assert (await owner.post(f"/inbox/{item['id']}", {"approved": True})).is_client_error
    instructions = [request.instructions for request in client.requests]
    return tap.sent, f"{result and result.to_json()} {instructions}"


@pytest.mark.parametrize("protocol", ["agui", "mcp"])
@pytest.mark.parametrize(
    ("name", "owner"), [*((name, "owner") for name in CASES), ("handoff", "reviewing-owner")]
)
async def test_an_owner_is_sent_nothing_private(name, owner, protocol, tmp_path, caplog):
    case = CASES[name]
    caplog.set_level(logging.INFO, "needlr_core")
    sent, known = await play(case, protocol, owner, tmp_path / "store.db")

    assert markers_in(sent) == set()
    assert set(case.planted.split()) <= markers_in(f"{known} {caplog.text}".encode())
    assert all(word.encode() in sent for word in case.shown.split())


@pytest.mark.parametrize("protocol", ["agui", "mcp"])
async def test_the_search_finds_a_marker_that_is_made_public(protocol, tmp_path):
    case = Case(pipeline(Drafter), DRAFT, "stage")
    sent, _ = await play(case, protocol, "owner", tmp_path / "store.db")
    assert markers_in(sent) == {"stage"}


def test_the_search_reads_base64():
    assert markers_in(b'"' + base64.urlsafe_b64encode(b'["a", "SECRET_id"] ') + b'"') == {"id"}
