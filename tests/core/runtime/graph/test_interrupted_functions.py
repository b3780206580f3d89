"""A function that was cut off may have taken effect, so it runs again only if a person agrees."""

import asyncio

import pytest
from agent_framework import InMemoryCheckpointStorage
from pydantic import BaseModel

from needlr_core import (
    Approve,
    ConflictError,
    Deny,
    KeywordTerminationCondition,
    Limits,
    Returns,
    StopReason,
    WorkflowFactory,
    WorkflowRunError,
    agent,
    edge_from,
    graph_node,
    idempotency_key,
    subworkflow,
    workflow_run_termination_condition,
)
from needlr_core.testing import ScriptedChatClient
from tests.support.graphs import AnsweringClient, forever, graph, node, step
from tests.support.payments import hang_for_an_hour
from tests.support.runs import approve_all, failure_of, responses_to, speakers, stored


class Bank:
    """Its function `pay` hangs the first `hangs` times."""

    def __init__(self, cause="deadline", *, hangs=1, is_nested=False, **options):
        self.calls, self.cause = 0, cause
        timeout = 60 if cause == "timeout" else None

        @graph_node("inner" if is_nested else "g", timeout=timeout, **options)
        async def pay() -> str:
            self.calls += 1
            if self.calls <= hangs and cause == "cancellation":
                raise asyncio.CancelledError
            if self.calls <= hangs:
                await hang_for_an_hour()
            return "paid"

        members = [pay]
        if is_nested:
            members.append(subworkflow(graph="inner")(node()(type("Inner", (), {}))))
        self.factory = WorkflowFactory(ScriptedChatClient({}), agents=members)

    def workflow(self):
        limits = Limits(seconds=60) if self.cause == "deadline" else Limits()
        return self.factory.create_graph_workflow("g", limits=limits)

    async def interrupted(self, run, *message, **arguments):
        running = run(self.workflow(), *message, **arguments)
        return stored(await running) if self.cause == "deadline" else await failure_of(running)

    async def paused(self, run):
        return stored(await run(self.workflow(), previous=await self.interrupted(run, "Go.")))


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("cause", ["deadline", "timeout", "cancellation"])
async def test_it_waits_for_approval_and_then_runs_again(run, cause, is_nested):
    bank = Bank(cause, is_nested=is_nested)
    paused = await bank.paused(run)
    assert (paused.stop_reason, bank.calls) == (StopReason.AWAITING_APPROVAL, 1)
    assert [(r.agent_id, r.tool_name, r.arguments) for r in paused.pending] == [("pay", "pay", {})]

    result = await run(bank.workflow(), **approve_all(paused))
    assert (result.text, bank.calls) == ("paid", 2)
    with pytest.raises(ConflictError):
        await run(bank.workflow(), **approve_all(paused))


@pytest.mark.parametrize("denial", [False, Deny("It went through.")])
async def test_a_denial_fails_it_and_a_retry_asks_again(run, denial):
    bank = Bank()
    paused = await bank.paused(run)
    with pytest.raises(WorkflowRunError, match=r"pay failed .* was denied") as caught:
        await run(bank.workflow(), previous=paused, decisions={paused.pending[0].id: denial})
    again = await run(bank.workflow(), previous=stored(caught.value.result))
    assert (again.pending[0].id != paused.pending[0].id, bank.calls) == (True, 1)
    assert (await run(bank.workflow(), **approve_all(again))).text == "paid"


async def test_each_interruption_is_a_new_request(run):
    bank = Bank(hangs=2)
    first = await bank.paused(run)
    second = await run(bank.workflow(), previous=await bank.interrupted(run, **approve_all(first)))
    assert (second.pending[0].id != first.pending[0].id, bank.calls) == (True, 2)


async def test_its_arguments_cannot_be_edited(run):
    bank = Bank()
    paused = await bank.paused(run)
    decisions = {paused.pending[0].id: Approve(arguments={"amount": 1})}
    with pytest.raises(ValueError, match="cannot be changed"):
        await run(bank.workflow(), previous=paused, decisions=decisions)


async def test_a_repeatable_function_runs_again_unasked(run):
    assert (await Bank(repeatable=True).paused(run)).text == "paid"


async def test_a_function_that_has_become_repeatable_no_longer_asks(run):
    stopped = await Bank().interrupted(run, "Go.")
    assert (await run(Bank(hangs=0, repeatable=True).workflow(), previous=stopped)).text == "paid"


async def test_a_function_that_raised_runs_again_unasked(run):
    errors = [TimeoutError("its own")]

    async def flaky():
        if errors:
            raise errors.pop()

    failed = await failure_of(run(graph(step("pay", flaky)), "Go."))
    assert (await run(graph(step("pay", flaky)), previous=failed)).text == "pay"


class Receipt(BaseModel):
    number: int


def wasteful_graph(fault, keys, **options):
    """The first output of its function `pay` is of no use."""
    in_subworkflow = fault.endswith("subworkflow")
    route = {"route": "one"} if fault == "route" else {}

    @graph_node("inner" if in_subworkflow else "g", **route, **options)
    def pay() -> int if fault == "type" else str:
        keys.append(idempotency_key())
        good = '{"number": 7}' if in_subworkflow else "7"
        return good if len(keys) > 1 else "paid"

    if fault == "route":
        return graph(pay, step("next", after=edge_from(pay).when(str.isdigit)))
    if not in_subworkflow:
        return graph(pay)
    is_deep = fault == "deep subworkflow"

    @subworkflow(graph="middle" if is_deep else "inner")
    @node()
    class Team(Returns[Receipt]): ...

    @subworkflow(graph="inner")
    @graph_node("middle")
    class Middle: ...

    return graph(pay, Team, *[Middle] * is_deep)


FAULTS = ["type", "route", "subworkflow", "deep subworkflow"]


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_function_whose_output_was_of_no_use_asks_too(run, fault):
    keys = []
    failed = await failure_of(run(wasteful_graph(fault, keys), "Go."))
    paused = stored(await run(wasteful_graph(fault, keys), previous=stored(failed)))
    assert ([request.tool_name for request in paused.pending], len(keys)) == (["pay"], 1)
    result = await run(wasteful_graph(fault, keys), **approve_all(paused))
    assert (result.stop_reason, keys) == (StopReason.COMPLETED, [keys[0]] * 2)


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_repeatable_function_gives_a_new_output_unasked(run, fault):
    keys = []
    workflow = wasteful_graph(fault, keys, repeatable=True)
    result = await run(workflow, previous=await failure_of(run(workflow, "Go.")))
    assert (result.stop_reason, keys) == (StopReason.COMPLETED, [keys[0]] * 2)


async def test_a_function_that_hides_its_cancellation_in_an_error_asks_too(run):
    async def hides():
        try:
            await hang_for_an_hour()
        except asyncio.CancelledError:
            raise OSError("closed") from None

    pay = step("pay", hides, timeout=60)
    failed = await failure_of(run(graph(pay), "Go."))
    assert (await run(graph(pay), previous=failed)).pending


async def test_a_map_asks_once_for_each_item_that_was_under_way(run):
    started, hanging = [], {"bob", "cy"}
    staff = step("staff")

    @node(after=edge_from(staff).each(lambda _: ["ann", "bob", "cy", "di"], limit=2))
    async def pay(name: str) -> str:
        started.append(name)
        if name in hanging:
            await (hang_for_an_hour() if name == "cy" else forever())
        return name

    stopped = await run(graph(staff, pay, limits=Limits(seconds=60)), "Go.")
    hanging.clear()
    paused = await run(graph(staff, pay), previous=stored(stopped))
    assert [request.arguments for request in paused.pending] == [{"name": "bob"}, {"name": "cy"}]
    assert started == ["ann", "bob", "cy", "di"]
    result = await run(graph(staff, pay), **approve_all(paused))
    assert result.outputs_of(pay) == ["ann", "bob", "cy", "di"]


async def test_a_function_that_lost_a_race_asks_nothing(run):
    slow, fast = step("slow", forever), step("fast")
    last = step("last", hang_for_an_hour, after=[slow, fast], join="race")
    stopped = await run(graph(slow, fast, last, limits=Limits(seconds=60)), "Go.")
    paused = await run(graph(slow, fast, last), previous=stored(stopped))
    assert ([request.tool_name for request in paused.pending], speakers(paused)) == (
        ["last"],
        ["fast"],
    )


def in_subworkflow(function, name, graph_name="g"):
    """The function as the only node of a graph, and a node that stands for that graph."""
    team = subworkflow(graph=name)(graph_node(graph_name)(type(name, (), {})))
    return graph_node(name)(function), team


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("is_approved", [True, False])
async def test_in_a_race_it_asks_before_a_rival_can_wait_for_ever(run, is_nested, is_approved):
    is_first_try = True

    async def pay() -> str:
        if is_first_try:
            await hang_for_an_hour()
        return "paid"

    async def watch():
        if is_first_try or is_approved:
            await forever()

    racer = in_subworkflow(pay, "Payer") if is_nested else [node()(pay)]
    check, rival = step("check", after=racer[-1]), step("rival", watch, repeatable=True)
    members = *racer, check, rival, step("last", after=[check, rival], join="race")
    stopped = await run(graph(*members, limits=Limits(seconds=60)), "Go.")
    is_first_try = False
    async with asyncio.timeout(10):
        paused = stored(await run(graph(*members), previous=stored(stopped)))
        (request,) = paused.pending
        result = await run(graph(*members), previous=paused, decisions={request.id: is_approved})
    assert speakers(result)[-2:] == ["check" if is_approved else "rival", "last"]


@pytest.mark.parametrize("place", ["node", "nested", "nested and finished"])
@pytest.mark.parametrize("cause", ["race", "condition"])
async def test_a_cancelled_function_asks_when_its_subworkflow_starts_again(run, cause, place):
    calls, has_paid, replies = [], asyncio.Event(), ["No receipt.", '{"number": 7}']

    async def pay() -> str:
        calls.append("pay")
        has_paid.set()
        return "paid" if place == "nested and finished" else await forever()

    async def answer(*_):
        await has_paid.wait()
        await asyncio.sleep(0.01)
        return replies.pop(0)

    quick = agent(graph_node("inner")(type("Quick", (), {})))

    if place == "node":
        losers = [graph_node("inner")(pay)]
    else:
        losers = in_subworkflow(pay, "Payer", "inner")
    if place == "nested and finished":

        @graph_node("Payer", after=pay, repeatable=True)
        async def confirm() -> str:
            return await forever()

        losers = [confirm, *losers]

    @graph_node("inner", after=[quick, losers[-1]], join="race", repeatable=True)
    def last() -> str:
        return "No receipt."

    if cause == "condition":
        quick = workflow_run_termination_condition(KeywordTerminationCondition, "No receipt")(quick)

    @subworkflow(graph="inner", output_from=quick)
    @node()
    class Team(Returns[Receipt]): ...

    workflow = graph(*losers, quick, last, Team, client=AnsweringClient(answer))
    retried = await run(workflow, previous=stored(await failure_of(run(workflow, "Go."))))
    assert calls == ["pay"]
    # A nested function asks only once its rival has started, and here the rival then wins.
    assert [request.tool_name for request in retried.pending] == ["pay"] * (place == "node")


async def test_a_plain_run_asks_through_request_info():
    bank, storage = Bank("timeout"), InMemoryCheckpointStorage()
    workflow = bank.factory.create_graph_workflow("g", checkpoint_storage=storage)
    with pytest.raises(WorkflowRunError):
        await workflow.run("Go.")
    workflow = bank.factory.create_graph_workflow("g", checkpoint_storage=storage)
    latest = await storage.get_latest(workflow_name=workflow.name)
    events = await workflow.run(checkpoint_id=latest.checkpoint_id)
    assert bank.calls == 1
    await workflow.run(responses=responses_to(events, None))
    assert bank.calls == 2
