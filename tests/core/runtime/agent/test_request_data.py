"""`from_request()` and instructions functions."""

import subprocess
import sys
from typing import TYPE_CHECKING

import pytest
from agent_framework import Agent, ContextProvider, tool

from needlr_core import (
    Approve,
    WorkflowFactory,
    WorkflowRunError,
    agent,
    from_request,
    run_workflow,
    stream_workflow,
)
from needlr_core.testing import RecordedChatClient, ScriptedChatClient, tool_call
from tests.support.providers import PROVIDERS, call, say
from tests.support.runs import results_in, stored
from tests.support.trips import USER, Booker, Trip, booking

if TYPE_CHECKING:
    from sqlite3 import Connection


class Database:
    name = "main"


DATA = {"function_invocation_kwargs": {"db": Database()}}


def plain(row: int, db: Database = from_request(), unit: str = from_request(default="kg")) -> str:
    return f"{row} {db.name} {unit}"


@tool(name="plain")
def deferred(row: int, db: "Connection" = from_request(), unit=from_request(default="kg")) -> str:
    return plain(row, db, unit)


class Tools:
    @tool(name="plain")
    async def method(self, row: int, db: Database = from_request()) -> str:
        return plain(row, db, "kg")

    def plain(self, row: int, *, db: "Connection" = from_request()) -> str:
        return plain(row, db, "kg")


class GivesTool(ContextProvider):
    async def before_run(self, *, context, **_):
        context.extend_tools(self.source_id, [tool(plain)])


FORMS = {
    "plain": {"tools": [plain]},
    "decorated": {"tools": [tool(plain)]},
    "deferred": {"tools": [deferred]},
    "class": {"tools": [Tools]},
    "bound": {"tools": [Tools().plain]},
    "options": {"default_options": {"tools": [plain]}},
    "provided": {"context_providers": [GivesTool("gives")]},
}


def clerk(*replies, **settings):
    @agent(**settings)
    class Clerk: ...

    client = ScriptedChatClient({Clerk: replies})
    return client, WorkflowFactory(client), Clerk


async def run_as(way, factory, cls, **data):
    if way == "alone":
        return await factory.create_agent(cls).run("Go.", **data)
    if way == "alone and streamed":
        return await factory.create_agent(cls).run("Go.", stream=True, **data).get_final_response()
    workflow = factory.create_sequential_workflow(
        factory.create_agent(cls) if way == "stage" else cls
    )
    if way == "nested":
        workflow = factory.create_sequential_workflow(workflow.as_agent())
    if way == "streamed":
        return [event async for event in stream_workflow(workflow, "Go.", **data)]
    if way in ("plain", "as_agent"):
        return await (workflow if way == "plain" else workflow.as_agent()).run("Go.", **data)
    return await run_workflow(workflow, "Go.", **data)


WAYS = ["whole", "streamed", "plain", "as_agent", "alone", "alone and streamed", "stage", "nested"]


@pytest.mark.parametrize("way", ["whole", "alone"])
@pytest.mark.parametrize("form", FORMS)
async def test_a_model_neither_sees_nor_sets_request_data(form, way):
    forged = tool_call("plain", row=3, db="forged", unit="forged")
    client, factory, cls = clerk(forged, "Done.", **FORMS[form])
    await run_as(way, factory, cls, **DATA)
    assert results_in(client.requests[1]) == ["3 main kg"]
    (offered,) = client.requests[0].options["tools"]
    assert list(offered.parameters()["properties"]) == ["row"]


@pytest.mark.parametrize("way", WAYS)
async def test_every_way_to_run_gives_the_data_and_checks_it_first(way):
    def instructions(db: Database = from_request(), /, *, tone: str = "kind") -> str:
        return f"Use {db.name}. Be {tone}."

    for settings in ({"tools": [plain]}, {"instructions": instructions}):
        client, factory, cls = clerk(**settings)
        with pytest.raises(ValueError, match="of Clerk needs 'db'"):
            await run_as(way, factory, cls)
        assert not client.requests

    replies = tool_call("plain", row=3), "Done."
    client, factory, cls = clerk(*replies, tools=[plain], instructions=instructions)
    await run_as(way, factory, cls, **DATA)
    assert results_in(client.requests[1]) == ["3 main kg"]
    assert [request.instructions for request in client.requests] == ["Use main. Be kind."] * 2


async def test_an_agent_that_no_factory_made_gets_the_data_in_a_workflow():
    client = ScriptedChatClient({"Own": [tool_call("plain", row=3), "Done."]})
    workflow = WorkflowFactory(client).create_sequential_workflow(
        Agent(client, name="Own", tools=[plain])
    )
    result = await run_workflow(workflow, "Go.", **DATA)
    assert result.turns[0].tool_calls[0].result == "3 main kg"


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_no_provider_is_sent_the_parameters_or_their_values(provider):
    replies = [call("choose", seat="1A", user="forged"), say("Done."), say("Yes.")]
    with provider(replies) as mock:
        workflow = WorkflowFactory(mock.client()).create_sequential_workflow(Booker)
        result = await run_workflow(workflow, "Go.", **USER)
        await run_workflow(workflow, "Sure?", previous=stored(result), **USER)
    assert not mock.violations
    assert result.state_of(Trip).seats == ["1A for u-17"]
    first, _, last = map(str, mock.requests)
    assert "Seats so far: 0" in first
    assert "Seats so far: 1" in last
    assert "'seat'" in first
    assert not [text for text in ("trip", "Trip", "'user':", "'User'") if text in first]
    assert "u-17" not in last
    assert "not for models" not in last


async def test_a_person_neither_sees_nor_sets_them_and_a_resumed_turn_has_new_instructions():
    client, factory = booking(tool_call("upgrade", seat="1A"), "Done.")
    workflow = factory.create_sequential_workflow(Booker)
    paused = stored(await run_workflow(workflow, "Go.", **USER))
    (request,) = paused.pending
    assert request.arguments == {"seat": "1A"}
    assert "u-17" not in paused.to_json()

    def resume(data, **edit):
        decisions = {request.id: Approve(arguments=edit)}
        return run_workflow(
            workflow, previous=paused, decisions=decisions, function_invocation_kwargs=data
        )

    for name in ("user", "trip"):
        with pytest.raises(ValueError, match=name):
            await resume({"user": "u-17"}, **{name: "forged"})
    with pytest.raises(ValueError, match="needs 'user'"):
        await resume({}, seat="2B")
    result = await resume({"user": "u-18", "language": "fr"}, seat="2B")
    assert result.state_of(Trip).seats == ["2B for u-18"]
    assert client.requests[1].instructions == "Speak fr. Seats so far: 0."


async def test_configure_replaces_and_extends_an_instructions_function():
    client, factory = booking("A.", "B.", "C.", configure=lambda _: {"extra_instructions": "One."})
    for overrides in (
        {"extra_instructions": "Two."},
        {"instructions": "Fixed."},
        {"instructions": lambda *, user: f"Help {user}."},
    ):
        workflow = factory.create_sequential_workflow(Booker, configure=lambda _, o=overrides: o)
        await run_workflow(workflow, "Go.", **USER)
    assert [request.instructions for request in client.requests] == [
        "Speak en. Seats so far: 0.\n\nOne.\n\nTwo.",
        "Fixed.\n\nOne.",
        "Help u-17.\n\nOne.",
    ]


async def test_an_error_quotes_neither_the_instructions_nor_a_secret():
    def failing(request):
        raise OSError(f"Cannot take {request.instructions} with hunter2-hunter2")

    _, factory = booking(failing)
    data = {"user": "u-17", "api_key": "hunter2-hunter2"}
    with pytest.raises(WorkflowRunError, match=r"Cannot take \[prompt\] with \*\*\*"):
        await run_as("whole", factory, Booker, function_invocation_kwargs=data)


async def test_instructions_that_are_no_text_fail_the_turn():
    client, factory, cls = clerk(instructions=lambda: None)
    with pytest.raises(WorkflowRunError, match="must return a string, not a NoneType"):
        await run_as("whole", factory, cls)
    assert not client.requests


async def test_a_recording_replays_with_the_state(tmp_path):
    real, _ = booking(tool_call("choose", seat="1A"), "Done.")
    for client in (
        lambda: RecordedChatClient(tmp_path / "trip.json", record=real),
        lambda: RecordedChatClient(tmp_path / "trip.json"),
    ):
        result = await run_as("whole", WorkflowFactory(client()), Booker, **USER)
        assert result.state_of(Trip).seats == ["1A for u-17"]
    assert len(real.requests) == 2


def test_the_markers_do_not_import_agent_framework():
    code = (
        "import sys; from needlr_core import from_request, shared_state; "
        "from_request(), shared_state(); assert 'agent_framework' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
