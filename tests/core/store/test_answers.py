"""People answer one at a time, and a message never drops what waits."""

import asyncio

import pytest
from agent_framework import tool

from needlr_core import (
    Approve,
    ConflictError,
    Deny,
    RefusedError,
    StopReason,
    graph_node,
    human,
    run_workflow,
)
from tests.core.store.support import Manager, Rating, bytes_of, status_of
from tests.support.graphs import agent_node, graph
from tests.support.guards import mask, no_cards
from tests.support.runs import give_one_id, results_in


def approval_and_question(desk):
    @tool(approval_mode="always_require")
    async def pay(number: int) -> None:
        desk.note(f"pay:{number}")

    @human(is_user=True)
    @graph_node("g")
    class Buyer: ...

    return graph(agent_node("Payer", tools=[pay]), Buyer, client=desk.client)


async def test_nothing_runs_until_all_have_answered(store, ticket, desk, run):
    paused = await run(desk.workflow(), "pay:1,pay:2,pay:3", conversation=ticket)
    first, second, third = paused.pending
    for request, decision, left in [
        (second, Approve(arguments={"number": 20}), (first, third)),
        (first, Deny("Too late."), (third,)),
    ]:
        result = await run(desk.workflow(), decisions={request.id: decision}, conversation=ticket)
        (info,) = await store.conversations()
        assert (result.pending, info.pending, info.status) == (left, left, "waiting")
        assert result == await ticket.result() == await desk.run(ticket)
        assert (desk.effects, len(desk.client.requests)) == ([], 1)
    result = await run(desk.workflow(), decisions={third.id: True}, conversation=ticket)
    assert (result.text, sorted(desk.effects)) == ("Done.", ["pay:20", "pay:3"])
    assert "Too late." in str(results_in(desk.client.requests[-1]))


async def test_typed_answers_are_kept_until_the_last_one(ticket, desk, run):
    first, second, third = (await desk.run(ticket, "rate:1,rate:2,rate:3")).questions
    for question, answer in [(first, Rating(stars=1)), (second, {"stars": 2})]:
        result = await run(desk.workflow(), answers={question.id: answer}, conversation=ticket)
        assert question not in result.questions
    result = await run(desk.workflow(), answers={third.id: '{"stars": 3}'}, conversation=ticket)
    assert sorted(rating.stars for rating in result.outputs_of(Manager)) == [1, 2, 3]


async def test_the_stop_reason_says_what_still_waits(ticket, desk):
    paused = await run_workflow(approval_and_question(desk), "pay:1", conversation=ticket)
    decisions = {paused.pending[0].id: True}
    result = await run_workflow(
        approval_and_question(desk), decisions=decisions, conversation=ticket
    )
    assert (result.stop_reason, result.pending) == (StopReason.AWAITING_INPUT, ())
    assert (result.questions, desk.effects) == (paused.questions, [])
    result = await run_workflow(approval_and_question(desk), "Yes.", conversation=ticket)
    assert (result.stop_reason, desk.effects) == (StopReason.COMPLETED, ["pay:1"])


async def test_a_message_answers_the_user_while_an_approval_waits(ticket, desk):
    paused = await run_workflow(approval_and_question(desk), "pay:1", conversation=ticket)
    result = await run_workflow(approval_and_question(desk), "Yes.", conversation=ticket)
    assert (result.pending, result.questions, desk.effects) == (paused.pending, (), [])


async def test_a_decision_for_what_does_not_wait_stores_nothing(ticket, desk):
    first, second, third = (await desk.run(ticket, "pay:1,pay:2,pay:3")).pending
    await desk.run(ticket, decisions={first.id: False})
    for arguments in [
        {"decisions": {first.id: True}},
        {"decisions": {first.id: False}},
        {"decisions": {second.id: True, "unknown": True}},
        {"answers": {second.id: "Yes."}},
    ]:
        with pytest.raises(ConflictError):
            await desk.run(ticket, **arguments)
    await desk.run(ticket, decisions={second.id: False, third.id: True})
    assert desk.effects == ["pay:3"]


async def test_an_old_decision_does_not_approve_the_next_request(ticket, desk):
    decisions = {(await desk.run(ticket, "pay:1 pay:1")).pending[0].id: True}
    again = await desk.run(ticket, decisions=decisions)
    with pytest.raises(ConflictError):
        await desk.run(ticket, decisions=decisions)
    assert (await ticket.result(), desk.effects) == (again, ["pay:1"])


async def test_answers_to_different_requests_never_conflict(ticket, desk):
    paused = await desk.run(ticket, ",".join(f"pay:{number}" for number in range(1, 21)))
    deciding = [desk.run(ticket, decisions={request.id: True}) for request in paused.pending]
    results = await asyncio.gather(*deciding)
    assert sum(result.stop_reason is StopReason.COMPLETED for result in results) == 1
    assert len(desk.effects) == len(set(desk.effects)) == 20


@pytest.mark.parametrize("message", ["pay:1", "pay:1,pay:2"])
async def test_a_bad_decision_is_refused_at_once(store, ticket, desk, message):
    paused, listed = await desk.run(ticket, message), await store.conversations()
    for bad in [Approve(arguments={"number": -1}), Approve(arguments={"euros": 1}), "no", None]:
        with pytest.raises((ValueError, TypeError)) as caught:
            await desk.run(ticket, decisions={paused.pending[0].id: bad})
        assert not isinstance(caught.value, ConflictError)
        assert (await ticket.result(), await store.conversations()) == (paused, listed)
    await desk.run(ticket, decisions={request.id: True for request in paused.pending})
    assert sorted(desk.effects) == message.split(",")


@pytest.mark.parametrize("message", ["rate:1", "rate:1,rate:2"])
async def test_a_bad_answer_is_refused_at_once(store, ticket, desk, message):
    paused = await desk.run(ticket, message)
    with pytest.raises(ValueError, match="stars"):
        await desk.run(ticket, answers={paused.questions[0].id: {"stars": 6}})
    assert (await ticket.result(), await status_of(store)) == (paused, "waiting")


async def test_guards_check_each_answer_once_before_it_is_stored(store_url, ticket, desk, run):
    def guarded():
        return desk.workflow(input_guards=[no_cards, mask, lambda text: text.replace("!", "!!")])

    paused = await run(guarded(), "ask:1,ask:2", conversation=ticket)
    first, _ = paused.questions
    with pytest.raises(RefusedError):
        await run(guarded(), answers={first.id: "Card 4111 1111"}, conversation=ticket)
    assert await ticket.result() == paused
    await run(guarded(), answers={first.id: "A secret!"}, conversation=ticket)
    assert b"A secret" not in bytes_of(store_url)
    await run(guarded(), "No secret!", conversation=ticket)
    assert sorted(results_in(desk.client.requests[-1])) == ["A [hidden]!!", "No [hidden]!!"]
    assert not any(text in bytes_of(store_url) for text in (b"4111 1111", b" secret"))


async def test_a_message_answers_the_one_question_to_the_user(ticket, desk, run):
    paused = await desk.run(ticket, "ask:1,rate:1")
    result = await run(desk.workflow(), "Invoice 7.", conversation=ticket)
    (rating,) = result.questions
    assert (rating in paused.questions, rating.is_for_user) == (True, False)
    with pytest.raises(ConflictError):
        await run(desk.workflow(), "Five stars.", conversation=ticket)
    await run(desk.workflow(), answers={rating.id: {"stars": 5}}, conversation=ticket)
    assert "Invoice 7." in results_in(desk.client.requests[-1])


@pytest.mark.parametrize("waits", ["pay:1", "rate:1", "ask:1,ask:2"])
async def test_any_other_message_to_a_waiting_conversation_is_refused(ticket, desk, run, waits):
    paused = await desk.run(ticket, waits)
    with pytest.raises(ConflictError):
        await run(desk.workflow(), "Hello", conversation=ticket)
    assert await ticket.result() == paused


async def test_what_waits_has_its_schema(store, desk):
    await desk.run(store.conversation("approval"), "pay:1")
    await desk.run(store.conversation("questions"), "ask:1,rate:1")
    approval, questions = await store.conversations()
    assert approval.pending[0].schema["properties"]["number"]["exclusiveMinimum"] == 0
    asked, rated = questions.questions
    assert (asked.schema["type"], asked.is_for_user) == ("string", True)
    assert rated.schema["properties"]["stars"]["maximum"] == 5


@pytest.mark.parametrize("kind", ["delegate", "graph"])
async def test_an_old_answer_does_not_answer_the_next_run(ticket, desk, kind):
    workflow = desk.workflow if kind == "delegate" else lambda: approval_and_question(desk)
    message = "ask:1" if kind == "delegate" else "Hello"
    (question,) = (await run_workflow(workflow(), message, conversation=ticket)).questions
    await run_workflow(workflow(), answers={question.id: "Yes."}, conversation=ticket)
    await run_workflow(workflow(), message, conversation=ticket)
    with pytest.raises(ConflictError):
        await run_workflow(workflow(), answers={question.id: "Yes."}, conversation=ticket)


async def test_an_old_decision_is_refused_if_the_provider_repeats_its_ids(ticket, desk):
    def workflow():
        return desk.workflow(configure=lambda cls: {"extra_middleware": [give_one_id]})

    paused = await run_workflow(workflow(), "pay:1 pay:1", conversation=ticket)
    decisions = {paused.pending[0].id: True}
    await run_workflow(workflow(), decisions=decisions, conversation=ticket)
    with pytest.raises(ConflictError):
        await run_workflow(workflow(), decisions=decisions, conversation=ticket)
    assert desk.effects == ["pay:1"]


@pytest.mark.parametrize("given", ["decision", "answer"])
async def test_cancel_drops_what_was_given_and_what_waits(ticket, desk, given):
    paused = await run_workflow(approval_and_question(desk), "pay:1", conversation=ticket)
    part = (
        {"decisions": {paused.pending[0].id: True}} if given == "decision" else {"message": "Yes"}
    )
    await run_workflow(approval_and_question(desk), conversation=ticket, **part)
    await ticket.cancel()
    result = await run_workflow(approval_and_question(desk), "Hello", conversation=ticket)
    assert (desk.effects, len(result.questions), result.pending) == ([], 1, ())
    assert desk.client.requests[-1].messages[-1].text == "Hello"
