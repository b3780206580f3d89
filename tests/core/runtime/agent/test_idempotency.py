"""`idempotency_key()` is the same for each try at a call, and differs for every other call."""

import asyncio
from uuid import UUID

import pytest
from agent_framework import InMemoryCheckpointStorage, tool

from needlr_core import (
    Approve,
    WorkflowFactory,
    agent,
    edge_from,
    graph_node,
    idempotency_key,
    run_workflow,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.support.runs import approve_all, failure_of, give_one_id, run_streamed, stored


def clerk(pay, replies, middleware=()):
    @agent(tools=[pay], middleware=middleware)
    class Clerk: ...

    return WorkflowFactory(ScriptedChatClient({Clerk: replies})).create_sequential_workflow(Clerk)


def pay_sync() -> str:
    return idempotency_key()


async def pay_async() -> str:
    return idempotency_key()


@pytest.mark.parametrize("pay", [pay_sync, pay_async])
@pytest.mark.parametrize(
    ("run", "middleware"),
    [(run_workflow, [give_one_id]), (run_streamed, [])],
    ids=["whole", "live"],
)
async def test_each_call_of_each_run_has_its_own_key(pay, run, middleware):
    call = tool_call(pay.__name__)
    results = [await run(clerk(pay, [[call, call], call, "Ok."], middleware), "Go") for _ in "ab"]
    keys = {UUID(call.result) for result in results for call in result.turns[0].tool_calls}
    assert (len(keys), idempotency_key()) == (6, None)


async def test_an_approved_call_has_one_key_wherever_it_is_resumed():
    pay = tool(pay_sync, approval_mode="always_require")
    paused = await run_workflow(clerk(pay, [tool_call("pay_sync")]), "Go")
    results = [await run_workflow(clerk(pay, ["Ok."]), **approve_all(paused)) for _ in "ab"]
    ((call_id, key),) = {(c.id, c.result) for r in results for c in r.turns[0].tool_calls}
    assert (call_id, UUID(key).version) == (paused.pending[0].id, 5)


class Bank:
    """Its first payment is interrupted."""

    def __init__(self, **settings):
        self.keys = []

        async def pay(amount: int) -> str:
            self.keys.append(idempotency_key())
            if len(self.keys) == 1:
                raise asyncio.CancelledError
            return "Paid."

        self.pay = tool(pay, **settings)


def pay(amount):
    return tool_call("pay", amount=amount)


@pytest.mark.parametrize("run", [run_workflow, run_streamed])
@pytest.mark.parametrize("message", [None, "Try again."])
async def test_asking_again_for_an_interrupted_call_gives_its_key(run, message):
    bank = Bank()
    stopped = await failure_of(run(clerk(bank.pay, [pay(5)]), "Go"))
    replies = [pay(9), [pay(5), pay(5)], pay(5), "Ok."]
    await run(clerk(bank.pay, replies), message, previous=stopped)
    interrupted, other, again, *later = bank.keys
    assert again == interrupted
    assert len({interrupted, other, *later}) == 4


@pytest.mark.parametrize(
    ("asked", "approved", "keys"),
    [(120, 80, 1), (120, 120, 1), (120, 90, 1), (80, 80, 1), (50, 80, 1), (50, 50, 2)],
)
async def test_an_edited_call_is_repeated_as_it_was_asked_or_made(asked, approved, keys):
    bank = Bank(approval_mode="always_require")

    def edited(paused, amount):
        decisions = {paused.pending[0].id: Approve(arguments={"amount": amount})}
        return run_workflow(clerk(bank.pay, ["Ok."]), previous=stored(paused), decisions=decisions)

    stopped = await failure_of(edited(await run_workflow(clerk(bank.pay, [pay(120)]), "Go"), 80))
    paused = await run_workflow(clerk(bank.pay, [pay(asked)]), "Again.", previous=stopped)
    await edited(paused, approved)
    assert (len(bank.keys), len(set(bank.keys))) == (2, keys)


def paying_graph(keys, **options):
    """Two items of a map each run a subworkflow that pays. The first payment fails."""

    @graph_node("inner")
    def charge(item: str) -> str:
        keys.append(idempotency_key())
        if len(keys) == 1:
            raise ConnectionError
        return "Paid."

    @graph_node("outer")
    def orders() -> list[str]:
        return ["lamp", "lamp"]

    @subworkflow(graph="inner")
    @graph_node("outer", after=edge_from(orders).each(lambda found: found, limit=1))
    class Order: ...

    factory = WorkflowFactory(ScriptedChatClient({}), agents=[charge, orders, Order])
    return factory.create_graph_workflow("outer", **options)


async def test_a_function_node_keeps_its_key_in_a_retry_and_not_in_another_run():
    keys = []
    failed = await failure_of(run_workflow(paying_graph(keys), "Go"))
    await run_workflow(paying_graph(keys), previous=failed)
    await run_workflow(paying_graph(keys), "Go")
    assert (keys[:3].count(keys[0]), len(keys), len(set(keys))) == (2, 5, 4)


async def test_a_function_node_keeps_its_key_after_a_checkpoint():
    keys, storage = ["earlier"], InMemoryCheckpointStorage()
    workflow = paying_graph(keys, checkpoint_storage=storage)
    await workflow.run("Go")
    checkpoints = await storage.list_checkpoints(workflow_name=workflow.name)
    await paying_graph(keys, checkpoint_storage=storage).run(
        checkpoint_id=checkpoints[1].checkpoint_id
    )
    assert keys[1:3] == keys[3:]
