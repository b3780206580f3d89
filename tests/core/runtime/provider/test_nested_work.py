"""Delegates, decisions, moderators and what agents pass on, on each provider's real client."""

import base64
import json

import pytest
from agent_framework import Content

from needlr_core import (
    Approve,
    Deny,
    Limits,
    StopReason,
    WorkflowFactory,
    agent,
    delegates_to,
    group_chat_member,
    group_chat_moderator,
    handoffs_to,
    human,
)
from tests.core.runtime.provider.support import (
    Billing,
    Triage,
    find_invoice,
    only,
    refund,
    tools_run,
)
from tests.support.providers import Anthropic, Reply, Responses, call, fail, say
from tests.support.runs import approve_all, failure_of, speakers, stored

PICTURE = b"not really a picture."


async def scan() -> list[Content]:
    """Scan the receipt."""
    return [Content.from_text("A receipt."), Content.from_data(PICTURE, "image/png")]


@human
class Customer: ...


@agent(instructions="You are Clerk.", tools=[find_invoice, refund])
@delegates_to(Customer)
@group_chat_member("panel", 1)
class Clerk: ...


@agent(instructions="You are Scanner.", tools=[scan], shares_tool_results=True)
class Scanner: ...


@agent(instructions="You are Boss.", tools=[find_invoice, refund])
@delegates_to(Clerk)
@delegates_to(Scanner)
@handoffs_to(Clerk, "Money matters", with_note=True)
class Boss: ...


@agent(instructions="You are Chair.")
@group_chat_moderator("panel")
class Chair: ...


def factory(service, store=None):
    overrides = {} if store is None else {"default_options": {"store": store}}
    agents = [Customer, Clerk, Scanner, Boss, Chair]
    return WorkflowFactory(service.client, agents=agents, configure=lambda _: overrides)


def calls(*pairs):
    return Reply(calls=pairs)


def context_of(service):
    """All that the model read in the last request, with what the provider had stored."""
    is_stored = isinstance(service.mock, Responses)
    return json.dumps(service.mock.contexts[-1]) if is_stored else service.last_request


ASK = ("ask_clerk", {"task": "Settle it."})


def find(number):
    return "find_invoice", {"number": number}


def pay(number):
    return "refund", {"number": number}


async def test_a_delegate_stops_for_each_reason_and_nothing_is_repeated(service, run):
    def workflow(**limits):
        return factory(service).create_delegation_workflow(Boss, limits=Limits(**limits))

    script = [
        calls(ASK, find(1)),
        calls(pay(2), find(2)),
        calls(("ask_customer", {"task": "Which card?"}), find(3)),
        fail(500),
        calls(find(4), find(5)),
        say("Settled."),
        say("Done."),
        say("Welcome."),
    ]
    service.play(*script)
    paused = await run(workflow(), "Help.")
    assert [(each.agent_id, each.tool_name) for each in paused.pending] == [("Clerk", "refund")]
    asked = await run(workflow(), **approve_all(paused))
    answers = {asked.questions[0].id: "The blue one."}
    failed = await failure_of(run(workflow(), previous=stored(asked), answers=answers))
    held = await run(workflow(tool_calls=7), previous=failed)
    assert (held.stopped_by.condition, tools_run[-1]) == (
        "Limits(tool_calls=7)",
        ("find_invoice", 4),
    )
    held = await run(workflow(model_calls=6), previous=stored(held))
    assert (held.stop_reason, held.stopped_by.agent_id) == (StopReason.LIMIT, "Boss")
    for told in ("refunded 2", "The blue one.", *(f"invoice {n}:" for n in range(2, 6))):
        assert context_of(service).count(told) == 1

    result = await run(workflow(), previous=stored(held))
    assert (speakers(result), result.text) == (["Customer", "Clerk", "Boss"], "Done.")
    assert sorted(tools_run) == [*(("find_invoice", n) for n in range(1, 6)), ("refund", 2)]
    assert result.usage.output_tokens == 3 * result.turns[-1].usage.output_tokens > 0
    assert [context_of(service).count(each) for each in ("Settled.", "invoice 1:")] == [1, 1]
    assert (await run(workflow(), "Thanks.", previous=stored(result))).text == "Welcome."
    assert len(service.mock.requests) == len(script)


async def test_an_approved_call_beside_a_delegate_that_pauses_and_is_abandoned(service, run):
    workflow = factory(service).create_delegation_workflow(Boss)
    service.play(calls(pay(1), ASK), calls(pay(2)), calls(pay(3)), say("Fine."))
    paused = await run(workflow, "Help.")
    for _ in range(2):
        paused = await run(workflow, **approve_all(paused))
    result = await run(workflow, "Stop.", previous=stored(paused))
    assert (result.text, tools_run) == ("Fine.", [("refund", 1), ("refund", 2)])
    assert [context_of(service).count(each) for each in ("refunded 1", "interrupted")] == [1, 1]


async def decide_and_go_on(service, run, store, *, allowed):
    def workflow(**limits):
        return factory(service, store).create_delegation_workflow(Boss, limits=Limits(**limits))

    service.play(calls(find(1), pay(2), pay(3), pay(4)), say("Done."), say("Welcome."))
    paused = await run(workflow(), "Refund them.")
    choices = [Approve(arguments={"number": 20}), Deny("Too old."), True]
    decisions = {each.id: choice for each, choice in zip(paused.pending, choices, strict=True)}
    result = await run(workflow(tool_calls=allowed), previous=stored(paused), decisions=decisions)
    if allowed is not None:
        assert (result.stop_reason, len(tools_run)) == (StopReason.LIMIT, allowed)
        result = await run(workflow(), previous=stored(result))
    assert sorted(tools_run) == [("find_invoice", 1), ("refund", 4), ("refund", 20)]
    assert [each.arguments["number"] for each in result.turns[0].tool_calls] == [1, 20, 4]
    told = ("invoice 1:", "changed the arguments", "refunded 20", "Too old.", "refunded 4")
    assert [context_of(service).count(each) for each in told] == [1] * 5
    await run(workflow(), "Thanks.", previous=stored(result))
    assert [context_of(service).count(each) for each in told] == [1] * 5


@pytest.mark.parametrize("allowed", [None, 1], ids=["unbroken", "held back"])
async def test_an_edit_and_a_denial_beside_other_calls(service, run, allowed):
    await decide_and_go_on(service, run, None, allowed=allowed)


@only(Responses)
@pytest.mark.parametrize("allowed", [None, 1], ids=["unbroken", "held back"])
@pytest.mark.parametrize("store", [True, False])
async def test_an_edit_and_a_denial_whether_or_not_replies_are_stored(service, run, store, allowed):
    await decide_and_go_on(service, run, store, allowed=allowed)


async def test_a_lone_edit_and_a_lone_denial(service, run):
    service.play(calls(pay(1)), calls(pay(2)), say("Done."))
    result = await run(service.alone(Billing), "Refund it.")
    for decision in (Deny("Too old."), Approve(arguments={"number": 20})):
        decisions = {result.pending[0].id: decision}
        result = await run(service.alone(Billing), previous=stored(result), decisions=decisions)
    assert (result.text, tools_run) == ("Done.", [("refund", 20)])
    assert [context_of(service).count(each) for each in ("Too old.", "A person changed")] == [1, 1]


async def test_a_moderator_picks_a_member_twice_and_then_answers(service, run):
    pick = call("handoff_to_clerk")
    service.play(pick, say("One."), pick, say("Two."), say("Done."))
    result = await run(factory(service).create_group_chat_workflow("panel"), "Discuss.")
    assert speakers(result) == ["Chair", "Clerk", "Chair", "Clerk", "Chair"]
    assert (result.text, result.stop_reason) == ("Done.", StopReason.COMPLETED)
    assert "Clerk: Two." in service.last_request


async def test_a_handoff_note_reaches_its_target(service, run):
    service.play(call("handoff_to_clerk", note="It is urgent."), say("Done."))
    result = await run(factory(service).create_handoff_workflow(Boss), "Help.")
    assert (result.turns[0].handoff_note, result.text) == ("It is urgent.", "Done.")
    assert service.last_request.count("Note from Boss: It is urgent.") == 1


SHARED = "Scanner called scan({}), and got: A receipt."
ENCODED = base64.b64encode(PICTURE).decode()


async def test_shared_tool_results_with_an_image(service, run):
    service.play(call("scan"), say("Scanned."), say("Done."))
    await run(factory(service).create_sequential_workflow(Scanner, Triage), "Help.")
    assert [service.last_request.count(each) for each in (SHARED, ENCODED)] == [1, 1]


async def test_a_delegates_shared_tool_results(service, run):
    service.play(call("ask_scanner", task="Scan it."), call("scan"), say("Scanned."), say("Done."))
    await run(factory(service).create_delegation_workflow(Boss), "Help.")
    # They are part of a tool's result, of which the other clients send only the text.
    takes_images = isinstance(service.mock, Responses | Anthropic)
    assert [service.last_request.count(each) for each in (SHARED, ENCODED)] == [1, takes_images]
