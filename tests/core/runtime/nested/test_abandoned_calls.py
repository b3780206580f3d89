"""A tool ran, and then its turn came to nothing. The call stays, and its agent still sees it."""

import asyncio

import pytest
from agent_framework import InMemoryCheckpointStorage

from needlr_core import (
    KeywordTerminationCondition,
    WorkflowFactory,
    WorkflowRunError,
    agent,
    delegates_to,
    edge_from,
    graph_node,
    handoffs_to,
    loops_to,
    run_workflow,
    sequence_member,
    subworkflow,
)
from needlr_core.testing import delegate, handoff, tool_call
from tests.support.graphs import AnsweringClient, agent_node, broken, forever, node, step
from tests.support.runs import assert_well_formed, failure_of, requests_of, results_in, stored

PLACES = ["node", "delegate", "subworkflow", "delegate in a subworkflow"]


class Desk:
    """Payer pays unless it can see that it has paid. Its first reply after that is `mishap`."""

    def __init__(self, mishap=broken):
        self.payments, self.mishaps = [], [mishap]
        self.has_paid = asyncio.Event()
        self.client = AnsweringClient(self.answer)
        self.last_reply = "It is paid."

    async def answer(self, agent_id, messages):
        if agent_id == "Boss":
            return "Done." if messages[-1].role == "tool" else delegate("Payer", "Pay.")
        if agent_id != "Payer":
            return "Done."
        if not any(c.result == "Receipt 81" for m in messages for c in m.contents):
            return tool_call("pay")
        self.has_paid.set()
        return await self.mishaps.pop()() if self.mishaps else self.last_reply

    def payer(self):
        def pay() -> str:
            self.payments.append(1)
            return "Receipt 81"

        return agent(tools=[pay])(type("Payer", (), {}))

    def members(self, place, **options):
        """The last one is the node of the graph "g"."""
        members = [self.payer()]
        if "delegate" in place:
            members.append(agent(delegates_to(members[0])(type("Boss", (), {}))))
        if "subworkflow" in place:
            sequence_member("inner", 1)(members[-1])
            members.append(subworkflow(pipeline="inner")(type("Inner", (), {})))
        node(**options)(members[-1])
        return members

    def graph(self, members, **options):
        return WorkflowFactory(self.client, agents=members).create_graph_workflow("g", **options)


def receipts(result):
    turns = stored(result).turns
    return [turn.agent_id for turn in turns for call in turn.tool_calls if call.name == "pay"]


@pytest.mark.parametrize("place", PLACES)
async def test_a_new_message_after_a_failed_graph(run, place):
    desk = Desk()
    members = desk.members(place)
    failed = await failure_of(run(desk.graph(members), "Pay it."))
    result = await run(desk.graph(members), "Are you there?", previous=failed)
    assert desk.payments == [1]
    assert "Receipt 81" in result.to_json()
    assert_well_formed(desk.client)
    assert all(request.messages[0].role == "user" for request in desk.client.requests)
    assert not any("Receipt 81" in results_in(r) for r in requests_of(desk.client, "Boss"))


async def test_a_new_message_after_a_later_node_failed(run):
    desk = Desk()
    desk.mishaps.clear()
    (payer,) = desk.members("node")
    members = [payer, step("mail", broken, after=payer)]
    failed = await failure_of(run(desk.graph(members), "Pay it."))
    await failure_of(run(desk.graph(members), "Are you there?", previous=failed))
    assert desk.payments == [1]


async def test_a_new_message_after_a_failed_delegation(run):
    desk = Desk()
    payer, boss = desk.members("delegate")
    factory = WorkflowFactory(desk.client, agents=[payer, boss])
    failed = await failure_of(run(factory.create_delegation_workflow(boss), "Pay it."))
    result = await run(factory.create_delegation_workflow(boss), "Hello?", previous=failed)
    assert (result.text, desk.payments) == ("Done.", [1])


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("fate", ["optional", "race", "condition"])
async def test_the_call_stays_in_a_run_that_goes_on_to_its_end(run, fate, place):
    desk = Desk(broken if fate == "optional" else forever)
    members = desk.members(place, optional=fate == "optional")
    rival = step("rival", desk.has_paid.wait)
    join = "race" if fate == "race" else "settled"
    members += [rival, step("last", after=[members[-1], rival], join=join)]
    conditions = [KeywordTerminationCondition("rival")] if fate == "condition" else []

    result = await run(desk.graph(members, termination_conditions=conditions), "Pay it.")
    assert receipts(result) == ["Payer"]
    assert all(turn.error for turn in result.turns if turn.agent_id not in ("rival", "last"))
    assert result.usage.total_tokens == sum(turn.usage.total_tokens for turn in result.turns)

    waiting = step("rival", forever)
    members[-2:] = [waiting, step("last", after=[members[-3], waiting], join="race")]
    await run(desk.graph(members), "Again.", previous=stored(result))
    assert desk.payments == [1]


async def test_a_lost_race_is_resumed_without_its_loser(run):
    desk, errors = Desk(forever), [OSError("down")]

    async def flaky():
        if errors:
            raise errors.pop()

    members = [*desk.members("delegate"), rival := step("rival", desk.has_paid.wait)]
    members.append(step("last", flaky, after=[members[1], rival], join="race"))
    failed = await failure_of(run(desk.graph(members), "Pay it."))
    calls = len(desk.client.requests)
    result = await run(desk.graph(members), previous=failed)
    assert (result.text, receipts(result), len(desk.client.requests)) == ("last", ["Payer"], calls)


@pytest.mark.parametrize("place", PLACES)
async def test_the_next_round_of_a_loop_sees_the_call(run, place):
    desk, head = Desk(), step("head")
    members = desk.members(place, optional=True, after=head)
    tail = step("tail", after=[head, members[-1]])
    loops_to("g", head, when=lambda _: True, max_rounds=2)(tail)
    await run(desk.graph([*members, head, tail]), "Pay it.")
    assert desk.payments == [1]


async def test_the_retry_of_a_subworkflow_with_no_output(run):
    async def forgets():
        return "I forgot to hand off."

    desk = Desk(forgets)
    reporter = agent(type("Reporter", (), {}))
    payer = handoffs_to(reporter)(desk.payer())
    payment = subworkflow(handoff=payer, output_from=reporter)(node()(type("Payment", (), {})))
    desk.last_reply = handoff(reporter)
    failed = await failure_of(run(desk.graph([payer, reporter, payment]), "Pay it."))
    result = await run(desk.graph([payer, reporter, payment]), previous=failed)
    assert (result.text, desk.payments, receipts(result)) == ("Done.", [1], ["Payer"])


async def test_an_item_sees_only_its_own_calls_wherever_it_now_stands(run):
    names, paid, is_down = ["ann", "bob"], [], True

    def pay(name: str) -> str:
        paid.append(name)
        return f"paid {name}"

    async def answer(_, messages):
        (name,) = [message.text for message in messages if message.text in ("ann", "bob", "cy")]
        results = [c.result for m in messages for c in m.contents if c.type == "function_result"]
        if not results:
            return tool_call("pay", name=name)
        assert results == [f"paid {name}"]
        return await broken() if is_down and name == "bob" else "Done."

    staff = step("staff")
    payer = agent_node("Payer", tools=[pay], after=edge_from(staff).each(lambda _: names, limit=1))
    factory = WorkflowFactory(AnsweringClient(answer), agents=[staff, payer])
    failed = await failure_of(run(factory.create_graph_workflow("g"), "Pay."))
    names[:], is_down = ["cy", "bob", "ann"], False
    await run(factory.create_graph_workflow("g"), "Pay Cy too.", previous=failed)
    assert paid == ["ann", "bob", "cy"]


@pytest.mark.parametrize("kind", ["pipeline", "graph"])
async def test_the_checkpoint_of_a_failed_run(kind):
    desk, storage = Desk(), InMemoryCheckpointStorage()
    first = graph_node("g")(agent(type("First", (), {})))
    (payer,) = desk.members("node", after=first)
    factory = WorkflowFactory(desk.client, agents=[first, payer])

    def workflow():
        if kind == "graph":
            return factory.create_graph_workflow("g", checkpoint_storage=storage)
        return factory.create_sequential_workflow(first, payer, checkpoint_storage=storage)

    with pytest.raises(WorkflowRunError):
        await run_workflow(workflow(), "Pay it.")
    latest = await storage.get_latest(workflow_name=workflow().name)
    outputs = (await workflow().run(checkpoint_id=latest.checkpoint_id)).get_outputs()
    assert (outputs[-1].text, desk.payments) == ("It is paid.", [1])
