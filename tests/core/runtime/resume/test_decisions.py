"""`Approve` and `Deny`, wherever the agent that asks is working."""

from datetime import date

import pytest
from agent_framework import ContextProvider, ToolApprovalMiddleware, function_middleware, tool

from needlr_core import (
    Approve,
    Deny,
    Limits,
    StopReason,
    ToolCalled,
    WorkflowFactory,
    agent,
    run_workflow,
    stream_workflow,
)
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.support.payments import PLACES, Office, calls_of_clerk, look, pay
from tests.support.runs import approve_all, assert_well_formed, failure_of, stored

EIGHTY = Approve(arguments={"amount": 80})
PAID_EIGHTY = 'A person changed the arguments to {"amount": 80, "to": "Ann"}.\npaid 80'


@pytest.fixture(params=PLACES)
def office(request):
    return Office(request.param)


@pytest.fixture
def alone():
    return Office("pipeline")


def deciding(paused, *decisions):
    ids = [each.id for each in paused.pending]
    return {"previous": stored(paused), "decisions": dict(zip(ids, decisions, strict=True))}


async def test_approve_replaces_only_the_arguments_that_it_names(office, run):
    office.play(pay(), "Paid.")
    paused = await run(office.workflow(), "Go.")
    result = await run(office.workflow(), **deciding(paused, EIGHTY))
    assert (result.stop_reason, office.ran) == (StopReason.COMPLETED, [("pay", 80, "Ann")])
    assert calls_of_clerk(stored(result)) == [("pay", {"amount": 80, "to": "Ann"})]
    assert office.told == [PAID_EIGHTY]
    assert_well_formed(office.client)


async def test_each_call_of_a_reply_gets_its_own_decision(office, run):
    office.play([pay(1), look(), pay(2), pay(3), pay(4)], "Paid.")
    paused = await run(office.workflow(), "Go.")
    assert office.ran == []
    result = await run(office.workflow(), **deciding(paused, True, EIGHTY, Deny("Too old."), False))
    assert sorted(office.ran) == [("look", 1), ("pay", 1, "Ann"), ("pay", 80, "Ann")]
    assert [each.get("amount") for _, each in calls_of_clerk(result)] == [1, None, 80]
    assert {"paid 1", "found 1", PAID_EIGHTY} < set(office.told)
    assert sum("Too old." in each for each in office.told) == 1
    assert_well_formed(office.client)


async def test_a_reason_and_an_edit_stay_in_the_conversation(alone, run):
    alone.play(pay(), pay(), "Paid.", "Welcome.")
    paused = await run(alone.workflow(), "Go.")
    paused = await run(alone.workflow(), **deciding(paused, Deny("Too much.")))
    result = await run(alone.workflow(), **deciding(paused, EIGHTY))
    told = alone.told
    await run(alone.workflow(), "Thanks.", previous=stored(result))
    denial = "Error: a person denied this call. Their reason: Too much."
    assert alone.told == told == [denial, PAID_EIGHTY]
    assert calls_of_clerk(result) == [("pay", {"amount": 80, "to": "Ann"})]


async def test_an_edit_holds_for_one_call(alone, run):
    alone.play(pay(), pay(), "Paid.")
    paused = await run(alone.workflow(), "Go.")
    paused = await run(alone.workflow(), **deciding(paused, EIGHTY))
    result = await run(alone.workflow(), **approve_all(paused))
    assert [each["amount"] for _, each in calls_of_clerk(result)] == [80, 100]
    assert alone.told == [PAID_EIGHTY, "paid 100"]


@pytest.mark.parametrize("arguments", [{}, {"amount": 100}])
async def test_an_edit_that_changes_nothing_is_a_plain_approval(alone, arguments):
    alone.play(pay(), "Paid.")
    paused = await run_workflow(alone.workflow(), "Go.")
    result = await run_workflow(alone.workflow(), **deciding(paused, Approve(arguments=arguments)))
    assert (alone.ran, alone.told) == ([("pay", 100, "Ann")], ["paid 100"])
    assert calls_of_clerk(result) == [("pay", {"amount": 100, "to": "Ann"})]


async def test_a_bad_edit_is_an_error_and_leaves_the_result_usable(office):
    office.play([pay(1), pay(2)], "Paid.")
    workflow = office.workflow()
    paused = await run_workflow(workflow, "Go.")
    before, (first, second) = paused.to_json(), paused.pending
    for arguments, message in [
        ({"amuont": 80}, r"no arguments \['amuont'\]; it has \['amount', 'to'\]"),
        ({"amount": "much"}, "'pay' would refuse(?s:.*)amount"),
        ({"amount": -1}, "'pay' would refuse(?s:.*)amount"),
        ({"to": None}, "'pay' would refuse"),
        ({"to": object()}, "'pay' would refuse"),
    ]:
        decisions = {first.id: EIGHTY, second.id: Approve(arguments=arguments)}
        with pytest.raises(ValueError, match=message):
            await run_workflow(workflow, previous=paused, decisions=decisions)
    assert (office.ran, paused.to_json()) == ([], before)
    await run_workflow(workflow, previous=paused, decisions={first.id: True, second.id: True})
    assert office.ran == [("pay", 1, "Ann"), ("pay", 2, "Ann")]


async def test_a_request_that_was_edited_in_place_cannot_be_approved(office):
    office.play(pay(), "Paid.")
    paused = await run_workflow(office.workflow(), "Go.")
    (request,) = paused.pending
    request.arguments["amount"] = 80
    for decision in (True, Approve(arguments={"to": "Bob"})):
        with pytest.raises(ValueError, match=r"edited in place.*Approve\(arguments="):
            await run_workflow(office.workflow(), previous=paused, decisions={request.id: decision})
    decisions = {request.id: Approve(arguments=request.arguments)}
    await run_workflow(office.workflow(), previous=paused, decisions=decisions)
    assert office.ran == [("pay", 80, "Ann")]


async def test_a_request_that_was_edited_in_place_can_be_denied(alone):
    alone.play(pay(), "Sorry.")
    paused = await run_workflow(alone.workflow(), "Go.")
    paused.pending[0].arguments["amount"] = 80
    decisions = {paused.pending[0].id: Deny("No.")}
    result = await run_workflow(alone.workflow(), previous=paused, decisions=decisions)
    assert (result.text, alone.ran) == ("Sorry.", [])


async def test_an_edit_can_repair_arguments_that_the_tool_would_refuse(alone, run):
    alone.play(tool_call("pay", to="Ann", amount=-5), "Paid.")
    paused = await run(alone.workflow(), "Go.")
    await run(alone.workflow(), **deciding(paused, EIGHTY))
    assert alone.ran == [("pay", 80, "Ann")]


@pytest.mark.parametrize("amount", [100, -5])
@pytest.mark.parametrize("allowed", [0, 1])
async def test_decisions_outlast_a_limit(office, run, allowed, amount):
    office.play([pay(1), pay(amount), pay(3)], "Paid.")
    paused = await run(office.workflow(), "Go.")
    limits = Limits(tool_calls=office.overhead + allowed)
    held = await run(office.workflow(limits=limits), **deciding(paused, True, EIGHTY, Deny("No.")))
    assert (held.stop_reason, held.pending, len(office.ran)) == (StopReason.LIMIT, (), allowed)
    result = await run(office.workflow(), previous=stored(held))
    assert office.ran == [("pay", 1, "Ann"), ("pay", 80, "Ann")]
    assert [each["amount"] for _, each in calls_of_clerk(result)] == [1, 80]
    denial = "Error: a person denied this call. Their reason: No."
    assert sorted(office.told) == [PAID_EIGHTY, denial, "paid 1"]


async def test_decisions_outlast_a_failure(office, run):
    office.play([pay(), pay(3)], OSError("down"), "Paid.")
    paused = await run(office.workflow(), "Go.")
    failed = await failure_of(run(office.workflow(), **deciding(paused, EIGHTY, Deny("No."))))
    told = office.told
    result = await run(office.workflow(), previous=failed)
    assert (office.ran, office.told) == ([("pay", 80, "Ann")], told)
    assert calls_of_clerk(result) == [("pay", {"amount": 80, "to": "Ann"})]


async def test_middleware_and_the_stream_see_the_edited_call_once(office):
    seen = []

    @function_middleware
    async def audit(context, call_next):
        seen.append(dict(context.arguments))
        await call_next()

    office.play(pay(), "Paid.")
    paused = await run_workflow(office.workflow([audit]), "Go.")
    events = stream_workflow(office.workflow([audit]), **deciding(paused, EIGHTY))
    calls = [event.tool_call async for event in events if isinstance(event, ToolCalled)]
    (call,) = [each for each in calls if each.name == "pay"]
    assert seen == [call.arguments] == [{"amount": 80, "to": "Ann"}]
    assert call.result == PAID_EIGHTY


@pytest.mark.parametrize("step", [None, 1], ids=["unbroken", "call by call"])
async def test_decisions_with_approval_only_above_an_amount(alone, run, step):
    def workflow(allowed):
        rules = [lambda call: call.parse_arguments().get("amount", 0) < 50]
        middleware = [ToolApprovalMiddleware(auto_approval_rules=rules)]
        return alone.workflow(middleware, limits=Limits(tool_calls=step and allowed))

    alone.play(pay(1), [pay(2), pay(100), pay(200), look()], pay(100), "Paid.")
    result, asked = await run(workflow(0), "Go."), []
    for allowed in range(12):
        if result.stop_reason is not StopReason.COMPLETED:
            amounts = [each.arguments["amount"] for each in result.pending]
            decisions = [EIGHTY if each == 100 else Deny("Too much.") for each in amounts]
            result = await run(
                workflow(len(alone.ran) + allowed % 2), **deciding(result, *decisions)
            )
            asked += amounts
    assert (result.text, asked) == ("Paid.", [100, 200, 100])
    assert sorted(each[1] for each in alone.ran if each[0] == "pay") == [1, 2, 80, 80]
    assert [each.get("amount") for _, each in calls_of_clerk(result)] == [1, 2, 80, None, 80]
    assert alone.told.count(PAID_EIGHTY) == 2
    assert sum("Too much." in each for each in alone.told) == 1
    assert_well_formed(alone.client)


async def test_a_tool_that_only_a_run_knows_can_be_edited(run):
    @tool(approval_mode="always_require")
    async def pay(amount: int, to: str) -> str:
        return f"paid {amount}"

    class AddsTool(ContextProvider):
        async def before_run(self, *, context, **arguments):
            context.extend_tools(self.source_id, [pay])

    @agent(context_providers=[AddsTool("bank")])
    class Clerk: ...

    client = ScriptedChatClient({Clerk: [tool_call("pay", amount=100, to="Ann"), "Paid."]})
    workflow = WorkflowFactory(client).create_sequential_workflow(Clerk)
    paused = await run(workflow, "Go.")
    for arguments in ({"amuont": 80}, {"amount": "much"}):
        with pytest.raises(ValueError, match=r"no arguments|would refuse"):
            await run(workflow, **deciding(paused, Approve(arguments=arguments)))
    result = await run(workflow, **deciding(paused, EIGHTY))
    assert result.turns[0].tool_calls[0].result == PAID_EIGHTY


@pytest.mark.parametrize("allowed", [None, 0], ids=["unbroken", "held back"])
async def test_an_edit_takes_python_values_and_arguments_that_the_model_left_out(alone, allowed):
    class Post:
        @tool(approval_mode="always_require")
        async def ship(self, day: date, express: bool = False) -> str:
            alone.ran.append((day, express))
            return "Shipped."

    def workflow(**options):
        return alone.workflow(configure=lambda _: {"tools": [Post]}, **options)

    alone.play(tool_call("ship", day="2030-01-01"), "Done.")
    paused = await run_workflow(workflow(), "Go.")
    edit = Approve(arguments={"day": date(2030, 2, 2), "express": True})
    result = await run_workflow(
        workflow(limits=Limits(tool_calls=allowed)), **deciding(paused, edit)
    )
    if allowed is not None:
        await run_workflow(workflow(), previous=stored(result))
    assert alone.ran == [(date(2030, 2, 2), True)]


@pytest.mark.parametrize("make", [lambda: Approve(arguments=[80]), lambda: Deny(None)])
def test_a_decision_checks_its_type(make):
    with pytest.raises(TypeError, match="takes"):
        make()
