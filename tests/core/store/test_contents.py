"""What the database holds: all of the result, little more, and nothing private."""

import asyncio
import random

import pytest
from pydantic import BaseModel

from needlr_core import Deny, RefusedError, StopReason, WorkflowRunError, run_workflow, shared_state
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.core.store.support import bytes_of, contents_of
from tests.support.graphs import agent_node, graph, step
from tests.support.guards import mask, no_cards


async def outcome_of(running):
    try:
        return await running
    except WorkflowRunError as error:
        return error.result


def outline(result):
    """A result without its random ids."""
    turns = [(turn.agent_id, turn.text, turn.tool_calls) for turn in result.turns]
    history = [(message.role, message.text) for message in result.history]
    return result.stop_reason, turns, history, result.usage, len(result.pending)


@pytest.mark.parametrize("seed", range(4))
async def test_the_stored_result_is_the_returned_one_and_as_with_previous(ticket, desk, run, seed):
    chance = random.Random(seed)

    def message():
        names = ["look", "look", "add", "pay", "ask", "rate"]
        replies = [chance.choices(names, k=chance.randint(1, 3)) for _ in range(2)]
        orders = " ".join(",".join(f"{name}:1" for name in reply) for reply in replies)
        return chance.choice([orders, orders, f"{orders} fail:1", "nul \0, \ud800 and \U0001f600"])

    def replies_to(result, decision):
        answers = {q.id: "Yes." if q.is_for_user else {"stars": 3} for q in result.questions}
        return {"decisions": {one.id: decision for one in result.pending}, "answers": answers}

    result = kept = None
    for _ in range(8):
        given = given_to_kept = {"message": message()}
        if result and (result.pending or result.questions):
            decision = chance.choice([True, False, Deny("No.")])
            given, given_to_kept = replies_to(result, decision), replies_to(kept, decision)
        result = await outcome_of(run(desk.workflow(), conversation=ticket, **given))
        kept = await outcome_of(run(desk.workflow(), previous=kept, **given_to_kept))
        assert await ticket.result() == result
        assert outline(result) == outline(kept)


async def test_request_data_is_never_stored(store_url, ticket, desk, run):
    data = {"function_invocation_kwargs": {"token": "-private-token"}}
    paused = await run(desk.workflow(), "look:1 pay:1,pay:2 look:2", conversation=ticket, **data)
    for request in paused.pending:
        await run(desk.workflow(), decisions={request.id: True}, conversation=ticket, **data)
    assert desk.effects[-1] == "look:2-private-token"
    assert b"found 2" in bytes_of(store_url)
    assert b"private-token" not in bytes_of(store_url)


async def test_a_refused_message_changes_nothing(store, store_url, ticket, desk, run):
    for _ in ("unknown", "ended"):
        before = await ticket.result(), await store.conversations()
        with pytest.raises(RefusedError):
            await run(desk.workflow(input_guards=[no_cards]), "4111 1111", conversation=ticket)
        assert (await ticket.result(), await store.conversations()) == before
        await run(desk.workflow(input_guards=[mask]), "My secret", conversation=ticket)
    assert b"My [hidden]" in bytes_of(store_url)
    assert not any(text in bytes_of(store_url) for text in (b"4111 1111", b"My secret"))


async def test_no_save_holds_a_reply_that_a_guard_changed_or_refused(store_url, ticket, desk, run):
    saved = []
    desk.during_look = lambda: saved.append(bytes_of(store_url))
    replies = [["The secret", tool_call("look", number=1)], "Card 4111 1111"]
    desk.client = ScriptedChatClient({"Clerk": replies})
    result = await run(desk.workflow(output_guards=[no_cards, mask]), "Hi", conversation=ticket)
    assert (result.stop_reason, len(saved)) == (StopReason.REFUSED, 1)
    assert await ticket.result() == result
    for held in (*saved, bytes_of(store_url)):
        assert b"The secret" not in held
        assert b"4111 1111" not in held


async def test_a_conversation_takes_at_most_twice_its_result(store_url, ticket, desk):
    for number in range(20):
        await desk.run(ticket, f"{number} {'word ' * 4000}")
        paused = await desk.run(ticket, "look:1 look:2 pay:1")
        result = await desk.run(ticket, decisions={paused.pending[0].id: True})
    assert len(contents_of(store_url)) <= 2 * len(result.to_json()) + 200_000


class Scores(BaseModel):
    by_name: dict[str, int] = {}


async def test_a_dict_keeps_its_order(ticket, desk):
    async def add(number: int, scores: Scores = shared_state()) -> None:
        scores.by_name = dict(sorted({**scores.by_name, f"n{number}": number}.items()))

    workflow = graph(agent_node("Scorer", tools=[add]), client=desk.client)
    await outcome_of(run_workflow(workflow, "add:2 add:1 add:3 fail:1", conversation=ticket))
    assert list((await ticket.result()).state_of(Scores).by_name) == ["n1", "n2", "n3"]


@pytest.mark.parametrize("seed", range(3))
async def test_each_save_of_parallel_branches_can_be_read(ticket, desk, run, seed):
    chance, finished = random.Random(seed), set()

    def member(name, before):
        async def work():
            await asyncio.sleep(chance.random() / 100)
            stored = {turn.agent_id for turn in (await ticket.result()).turns}
            assert {one.__name__ for one in before} <= stored <= finished
            finished.add(name)

        return step(name, work, after=before)

    members = []
    for number in range(15):
        members.append(member(f"step{number}", chance.sample(members, min(number // 4, 2))))
    for _ in range(2):
        result = await run(graph(*members), "Go", conversation=ticket)
        assert (len(result.turns), await ticket.result()) == (15, result)
