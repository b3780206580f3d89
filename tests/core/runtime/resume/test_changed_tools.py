"""A stored run whose tools or output types have changed is refused before anything runs."""

import json

import pytest
from agent_framework import ToolApprovalMiddleware, tool
from pydantic import BaseModel

from needlr_core import (
    Approve,
    Returns,
    WorkflowChangedError,
    WorkflowFactory,
    agent,
    delegates_to,
    graph_node,
    run_workflow,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.support.runs import approve_all

REFUND = tool_call("refund", euros=9)


def original(euros: int) -> str:
    return f"Paid {euros}."


def with_an_option(euros: int, note: str = "") -> str:
    return f"Paid {euros}."


def with_a_need(euros: int, reason: str) -> str:
    return f"Paid {euros}."


def with_another_name(amount: int = 500) -> str:
    return f"Paid {amount}."


def with_another_type(euros: list[int]) -> str:
    return f"Paid {euros}."


def office(replies, function=original, name="refund", *, is_nested=False, **settings):
    @agent(tools=[tool(function, name=name, approval_mode="always_require")], **settings)
    class Clerk: ...

    @agent
    @delegates_to(Clerk)
    @graph_node("inner")
    class Lead: ...

    @subworkflow(graph="inner")
    @graph_node("outer")
    class Team: ...

    client = ScriptedChatClient({Clerk: replies, Lead: [delegate(Clerk, "Refund.")]})
    factory = WorkflowFactory(client, agents=[Lead, Team])
    if is_nested:
        return factory.create_graph_workflow("outer")
    return factory.create_sequential_workflow(Clerk)


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    ("function", "name", "problem"),
    [
        (original, "pay_back", "is gone"),
        (with_a_need, "refund", r"now needs \['reason'\]"),
        (with_another_name, "refund", r"no longer takes \['euros'\]"),
        (with_another_type, "refund", r"no longer takes the values of \['euros'\]"),
    ],
)
async def test_an_approved_call_that_no_longer_fits(function, name, problem, is_nested):
    paused = await run_workflow(office([REFUND], is_nested=is_nested), "Go.")
    with pytest.raises(WorkflowChangedError, match=f"Clerk, but its tool 'refund' {problem}"):
        await run_workflow(office([], function, name, is_nested=is_nested), **approve_all(paused))


@pytest.mark.parametrize("decision", [True, Approve(arguments={"euros": 1})])
async def test_middleware_or_an_edit_does_not_hide_that_a_tool_is_gone(decision):
    settings = {"middleware": [ToolApprovalMiddleware()]}
    paused = await run_workflow(office([REFUND], **settings), "Go.")
    renamed = office([], name="pay_back", **settings)
    with pytest.raises(WorkflowChangedError, match="'refund' is gone"):
        await run_workflow(renamed, previous=paused, decisions={paused.pending[0].id: decision})


@pytest.mark.parametrize(
    ("function", "decision"),
    [(with_an_option, True), (with_a_need, Approve(arguments={"reason": "late"}))],
)
async def test_a_call_that_still_fits_runs(function, decision):
    paused = await run_workflow(office([REFUND]), "Go.")
    decisions = {paused.pending[0].id: decision}
    result = await run_workflow(office(["Done."], function), previous=paused, decisions=decisions)
    assert result.turns[0].tool_calls[0].result.endswith("Paid 9.")


async def test_a_call_whose_tool_is_gone_can_be_denied():
    paused = await run_workflow(office([REFUND]), "Go.")
    renamed, decisions = office(["No."], name="pay_back"), {paused.pending[0].id: False}
    assert (await run_workflow(renamed, previous=paused, decisions=decisions)).text == "No."


@pytest.mark.parametrize("arguments", [{}, {"euros": "many"}, {"euros": 9, "why": "late"}])
async def test_a_models_own_mistake_is_not_a_change(arguments):
    paused = await run_workflow(office([tool_call("refund", **arguments)]), "Go.")
    assert (await run_workflow(office(["Done."]), **approve_all(paused))).text == "Done."


def in_format_2(paused):
    data = json.loads(paused.to_json()) | {"format": 2}
    del data["cursor"]["flaws"]
    return type(paused).from_json(json.dumps(data))


@pytest.mark.parametrize("arguments", [{}, {"euros": "many"}])
async def test_an_older_pause_sends_a_models_mistake_back_to_it(arguments):
    paused = in_format_2(await run_workflow(office([tool_call("refund", **arguments)]), "Go."))
    result = await run_workflow(office(["Done."]), **approve_all(paused))
    assert (result.text, result.turns[0].tool_calls[0].failed) == ("Done.", True)


async def test_an_older_pause_never_runs_without_an_approved_argument():
    paused = in_format_2(await run_workflow(office([REFUND]), "Go."))
    with pytest.raises(WorkflowChangedError, match="no longer takes"):
        await run_workflow(office([], with_another_name), **approve_all(paused))


class Town(BaseModel):
    name: str


class TownInCountry(Town):
    country: str


def trip(base, script, booked, graph_name):
    @tool(approval_mode="always_require")
    def book() -> str:
        booked.append("trip")
        return "Booked."

    @agent
    @graph_node("inner")
    class Finder(base): ...

    @agent(tools=[book])
    @graph_node("inner", after=Finder)
    class Booker: ...

    @subworkflow(graph="inner")
    @graph_node("outer")
    class Team: ...

    factory = WorkflowFactory(ScriptedChatClient(script), agents=[Finder, Booker, Team])
    return factory.create_graph_workflow(graph_name)


@pytest.mark.parametrize("graph_name", ["inner", "outer"])
@pytest.mark.parametrize(
    ("old", "problem"),
    [
        (Returns[Town], r"Finder no longer loads \(TownInCountry.country"),
        (object, "text from Finder"),
    ],
)
async def test_a_stored_output_that_no_longer_loads(old, problem, graph_name):
    booked, script = [], {"Finder": ['{"name": "Bergen"}'], "Booker": [tool_call("book")]}
    paused = await run_workflow(trip(old, script, booked, graph_name), "Go.")
    changed = trip(Returns[TownInCountry], {}, booked, graph_name)
    with pytest.raises(WorkflowChangedError, match=problem):
        await run_workflow(changed, **approve_all(paused))
    assert booked == []


async def test_a_renamed_node_is_the_one_that_is_named():
    def release(name, script):
        @agent
        @graph_node("g")
        class Intake: ...

        @agent(name=name, tools=[tool(original, name="refund", approval_mode="always_require")])
        @graph_node("g", after=Intake)
        class Clerk: ...

        factory = WorkflowFactory(ScriptedChatClient(script), agents=[Intake, Clerk])
        return factory.create_graph_workflow("g")

    paused = await run_workflow(release("Clerk", {"Intake": ["Seen."], "Clerk": [REFUND]}), "Go.")
    with pytest.raises(WorkflowChangedError, match="reached Clerk,"):
        await run_workflow(release("Cashier", {}), **approve_all(paused))
