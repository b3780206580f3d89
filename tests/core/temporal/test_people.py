"""Questions, edits and denials. A bad one is its sender's error, and the run keeps waiting."""

import asyncio

import pytest
from temporalio.client import WorkflowFailureError

from needlr_core import Approve, ConflictError, Deny, WorkflowFactory, run_workflow
from needlr_core.temporal import DurabilityError, get_run
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.core.temporal.support import add_graphs, failure_of

pytestmark = pytest.mark.temporal

SOURCE = """
from typing import Annotated
from agent_framework import ContextProvider, tool
from pydantic import AfterValidator, BaseModel, Field
from needlr_core import *
from .agents import calls

class Consent(BaseModel):
    percent: int = Field(le=100)

@human(is_user=True)
class Customer: ...

@human
class Manager(Returns[Consent]): ...

@tool(approval_mode="always_require")
def pay(cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]) -> str:
    calls.append(cents)
    return "paid"

@agent(instructions="Go.", tools=[pay])
@delegates_to(Customer)
@delegates_to(Manager)
class Clerk: ...

def clerk(factory):
    return factory.create_delegation_workflow(Clerk)

class Counter(ContextProvider):
    async def before_run(self, *, context, state, **_):
        state["runs"] = state.get("runs", 0) + 1
        context.extend_instructions(self.source_id, f"Run {state['runs']}")

def counted(factory):
    settings = {"context_providers": [Counter("counter")]}
    return factory.create_sequential_workflow(Clerk, configure=lambda cls: settings)

def customer(factory):
    return factory.create_sequential_workflow(Customer)

class Essay(BaseModel):
    text: str

@human
class Expert(Returns[Essay]): ...

@agent(instructions="Go.")
@delegates_to(Expert)
@graph_node("report")
class Editor: ...

def report(factory):
    return factory.create_graph_workflow("report")
"""
ASK_CUSTOMER, ASK_MANAGER = delegate("Customer", "Card?"), delegate("Manager", "How much?")


@pytest.fixture
def team(shop, project, monkeypatch):
    monkeypatch.setattr("needlr_core.temporal.client._WORKER_WAIT_SECONDS", 1)
    return add_graphs(project, SOURCE)


def clerk_says(*replies):
    return ScriptedChatClient({"Clerk": [*replies, "Done."]})


@pytest.mark.parametrize("cached", [100, 0], ids=["cached", "replayed at every step"])
async def test_a_bad_answer_is_refused(cluster, team, cached):
    model = clerk_says([ASK_CUSTOMER, ASK_MANAGER])
    await cluster.serve(model, workflows=[team.clerk], max_cached_workflows=cached)
    run = await cluster.start(team.clerk, "Go")
    assert await run.pending() == ()
    customer, manager = await run.questions()
    good = {customer.id: "Visa", manager.id: team.Consent(percent=50)}
    for answers, reason in [
        ({customer.id: "Visa"}, "Answers are missing"),
        (good | {"other": "Yes"}, "Unknown question"),
        (good | {customer.id: " "}, "not blank"),
        (good | {manager.id: object()}, "cannot be stored as JSON"),
        (good | {manager.id: {"percent": 101}}, "(?s)Manager is not valid.*percent"),
        (good | {manager.id: "Half"}, "Manager is not valid"),
    ]:
        with pytest.raises(ValueError, match=reason):
            await run.decide(answers=answers)
    with pytest.raises(ValueError, match="Unknown approval"):
        await run.decide(good)
    assert await run.questions() == (customer, manager)

    await run.decide({}, answers=good)
    result = await run.result()
    assert (result.output_of(team.Customer), result.output_of(team.Manager)) == (*good.values(),)
    assert await run.questions() == ()
    with pytest.raises(ValueError, match="answered already"):
        await run.decide(answers=good)


async def test_a_message_answers_only_the_user(cluster, team):
    await cluster.serve(clerk_says(), workflows=[team.clerk])
    for_manager, for_customer = [
        await run_workflow(team.clerk(WorkflowFactory(clerk_says(reply))), "Go")
        for reply in (ASK_MANAGER, ASK_CUSTOMER)
    ]
    with pytest.raises(ConflictError, match="waits for Manager"):
        await cluster.run(team.clerk, '{"percent": 100}', previous=for_manager)
    result = await cluster.run(team.clerk, "Visa", previous=for_customer)
    assert result.output_of(team.Customer) == "Visa"


@pytest.mark.parametrize("cached", [100, 0], ids=["cached", "replayed at every step"])
async def test_a_providers_state_outlasts_a_pause_and_a_run(cluster, team, cached):
    model = clerk_says(tool_call("pay", cents=9), "Paid.")
    await cluster.serve(model, workflows=[team.counted], max_cached_workflows=cached)
    run = await cluster.start(team.counted, "Go")
    await run.decide({request.id: True for request in await run.pending()})
    await cluster.run(team.counted, "Thanks", previous=await run.result())
    assert [request.instructions[-5:] for request in model.requests] == ["Run 1", "Run 2", "Run 3"]


async def test_an_edit_is_checked_and_then_validated_once(cluster, team, shop):
    model = clerk_says([tool_call("pay", cents=9), tool_call("pay", cents=8)])
    await cluster.serve(model, workflows=[team.clerk])
    run = await cluster.start(team.clerk, "Go")
    assert await run.questions() == ()
    first, second = await run.pending()
    for edit, reason in [({"euros": 1}, "has no arguments"), ({"cents": "a"}, "would refuse")]:
        with pytest.raises(ValueError, match=reason):
            await run.decide({first.id: Approve(arguments=edit), second.id: True})
    await run.decide({first.id: Approve(arguments={"cents": 5}), second.id: Deny("Paid before.")})
    (edited,) = (await run.result()).turns[0].tool_calls
    assert (edited.arguments, shop.module.calls) == ({"cents": 5}, [500])
    assert "Paid before." in str([each.to_dict() for each in model.requests[-1].messages])


@pytest.fixture
async def unserved(cluster, team):
    """Starts a run, and lets it wait for the given reply with no worker."""

    async def start(reply):
        model = clerk_says(reply)
        async with cluster.worker(model, workflows=[team.clerk], max_cached_workflows=0):
            run = await cluster.start(team.clerk, "Go")
            await run.pending()
        return run, model

    return start


async def test_text_needs_no_worker(cluster, team, unserved):
    run, model = await unserved(ASK_CUSTOMER)
    (question,) = await run.questions()
    await run.decide(answers={question.id: "Visa"})
    with pytest.raises(ValueError, match=r"answered already.*Visa"):
        await run.decide(answers={question.id: "Cash"})
    await cluster.serve(model, workflows=[team.clerk])
    assert (await run.result()).output_of(team.Customer) == "Visa"


@pytest.mark.parametrize(
    ("edits", "outcomes", "paid"),
    [
        (["a", 5, None], ["would refuse", "None", "answered already"], 500),
        (["a", None, 5], ["would refuse", "None", "answered already"], 900),
    ],
)
async def test_the_first_valid_one_wins_when_a_worker_comes(
    cluster, team, shop, unserved, edits, outcomes, paid
):
    run, model = await unserved(tool_call("pay", cents=9))
    (request,) = await run.pending()
    sending = []
    for edit in edits:
        decision = True if edit is None else Approve(arguments={"cents": edit})
        length = len((await run.handle.fetch_history()).events)
        sender = get_run(cluster.client, run.id)
        sending.append(asyncio.create_task(sender.decide({request.id: decision})))
        while len((await run.handle.fetch_history()).events) == length:
            await asyncio.sleep(0.05)
    assert not any(each.done() for each in sending)
    await cluster.serve(model, workflows=[team.clerk])
    said = await asyncio.gather(*sending, return_exceptions=True)
    for expected, outcome in zip(outcomes, said, strict=True):
        assert expected in str(outcome)
    assert ((await run.result()).text, shop.module.calls) == ("Done.", [paid])


async def test_a_pause_in_one_process_goes_on_on_temporal(cluster, team, shop):
    model = clerk_says(ASK_MANAGER)
    paused = await run_workflow(team.clerk(WorkflowFactory(model, packages="shop")), "Go")
    key, consent = paused.questions[0].id, team.Consent(percent=5)
    await cluster.serve(model, workflows=[team.clerk])
    with pytest.raises(ValueError, match="Answers are missing"):
        await cluster.start(team.clerk, previous=paused)
    with pytest.raises(DurabilityError, match="the run's result needs"):
        await cluster.start(team.clerk, previous=paused, answers={key: "x" * 700_000})
    bad = cluster.run(team.clerk, previous=paused, answers={key: "Half"})
    failed = await failure_of(bad, "Manager is not valid")
    result = await cluster.run(team.clerk, previous=failed, answers={key: consent})
    assert (result.text, result.output_of(team.Manager)) == ("Done.", consent)


async def test_an_answer_after_a_cancellation_does_not_complete_the_run(cluster, team):
    async with cluster.worker(clerk_says(), workflows=[team.customer], max_cached_workflows=0):
        run = await cluster.start(team.customer, "Go")
        (question,) = await run.questions()
    await run.cancel()
    with pytest.raises(ValueError, match="cancelled"):
        await run.decide(answers={question.id: "Too late"})
    await cluster.serve(clerk_says(), workflows=[team.customer])
    with pytest.raises(WorkflowFailureError):
        await run.result()


async def test_an_answer_that_the_result_has_no_room_for_is_refused(cluster, team, monkeypatch):
    monkeypatch.setattr("needlr_core.temporal.client._WORKER_WAIT_SECONDS", 60)
    script = [delegate("Expert", "One"), delegate("Expert", "Two"), TypeError("No model")]
    await cluster.serve(ScriptedChatClient({"Editor": script}), workflows=[team.report])
    run = await cluster.start(team.report, "Go")
    (first,) = await run.questions()
    await run.decide(answers={first.id: {"text": "x" * 230_000}})
    (second,) = await run.questions()
    with pytest.raises(ValueError, match="has room for"):
        await run.decide(answers={second.id: {"text": "x" * 230_000}})
    await run.decide(answers={second.id: {"text": "Short"}})
    failed = await failure_of(run.result(), "No model$")  # A result is largest after a failure.
    assert [len(each.text) for each in failed.outputs_of(team.Expert)] == [230_000, 5]


async def test_questions_that_are_too_large_together_fail_the_run(cluster, team):
    await cluster.serve(clerk_says(), workflows=[team.customer])
    await failure_of(cluster.run(team.customer, "é" * 400_000), "what the run asks needs")
