"""One approval runs its tool once, however often its paused result is continued."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import svcs
from agent_framework import ContextProvider, InMemoryCheckpointStorage, ToolApprovalMiddleware, tool

from needlr_core import (
    ConflictError,
    Limits,
    WorkflowFactory,
    agent,
    delegates_to,
    graph_node,
    run_workflow,
    subworkflow,
)
from needlr_core.svcs import using_agent_framework
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.support.runs import approve_all, failure_of, responses_to, stored

REFUND = tool_call("refund", euros=120)
TWO_REFUNDS = [REFUND, tool_call("refund", euros=5)]


class Desk:
    """A clerk who may refund, and one factory for all of its workflows."""

    def __init__(self, *replies, seconds=0, **settings):
        self.paid = []
        self.has_started = asyncio.Event()

        @tool(approval_mode="always_require")
        async def refund(euros: int) -> str:
            self.paid.append(euros)
            self.has_started.set()
            await asyncio.sleep(seconds)
            return "Refunded."

        @agent(tools=[refund], **settings)
        class Clerk: ...

        self.clerk = Clerk
        self.client = ScriptedChatClient({Clerk: list(replies)})
        self.factory = WorkflowFactory(self.client)

    def workflow(self, **options):
        return self.factory.create_sequential_workflow(self.clerk, **options)

    async def pause(self):
        return await run_workflow(self.workflow(), "Refund it.")


@pytest.mark.parametrize("again", ["approve", "deny", "message"])
async def test_a_pause_whose_tool_has_run_cannot_be_continued_again(run, again):
    desk = Desk(REFUND, "Done.", "Welcome.")
    paused = await desk.pause()
    result = await run(desk.workflow(), **approve_all(paused))
    decisions = {paused.pending[0].id: again == "approve"}
    arguments = {"message": "Well?"} if again == "message" else {"decisions": decisions}

    with pytest.raises(ConflictError, match=r"already continued.*Clerk"):
        await run(desk.workflow(), previous=stored(paused), **arguments)
    assert (await run(desk.workflow(), "Thanks.", previous=result)).text == "Welcome."
    assert desk.paid == [120]


async def test_a_denied_pause_can_still_be_approved():
    desk = Desk(REFUND, "No.", "Done.")
    paused = await desk.pause()
    await run_workflow(desk.workflow(), previous=paused, decisions={paused.pending[0].id: False})
    await run_workflow(desk.workflow(), **approve_all(paused))
    assert desk.paid == [120]


async def test_of_many_resumes_at_once_one_runs():
    desk = Desk(REFUND, "Done.")
    paused, barrier = await desk.pause(), Barrier(6)

    def click(workflow):
        barrier.wait()
        try:
            return asyncio.run(run_workflow(workflow, **approve_all(paused))).text
        except ConflictError:
            return "conflict"

    with ThreadPoolExecutor(6) as pool:
        outcomes = sorted(pool.map(click, [desk.workflow() for _ in range(6)]))
    assert (outcomes, desk.paid) == (["Done.", *["conflict"] * 5], [120])


async def test_a_failure_after_the_tool_is_retried_from_the_newer_result(run):
    desk = Desk(REFUND, RuntimeError("down"), "Done.")
    paused = await desk.pause()
    failed = await failure_of(run(desk.workflow(), **approve_all(paused)))
    with pytest.raises(ConflictError):
        await run(desk.workflow(), **approve_all(paused))
    assert (await run(desk.workflow(), previous=failed)).text == "Done."
    assert desk.paid == [120]


@pytest.mark.parametrize("winner", [0, 1])
async def test_a_failure_before_the_tool_leaves_one_use_for_both_results(winner):
    class Broken(ContextProvider):
        async def before_run(self, **_):
            raise RuntimeError("down")

    desk = Desk(REFUND, "Done.")
    paused = await desk.pause()
    broken = desk.workflow(configure=lambda _: {"context_providers": [Broken("x")]})
    failed = await failure_of(run_workflow(broken, **approve_all(paused)))
    ways = [approve_all(paused), {"previous": failed}]

    await run_workflow(desk.workflow(), **ways[winner])
    with pytest.raises(ConflictError):
        await run_workflow(desk.workflow(), **ways[1 - winner])
    assert desk.paid == [120]


async def test_a_cancelled_tool_has_used_its_approval():
    desk = Desk(REFUND, seconds=60)
    paused = await desk.pause()
    task = asyncio.create_task(run_workflow(desk.workflow(), **approve_all(paused)))
    await desk.has_started.wait()
    task.cancel()
    await asyncio.wait([task])
    with pytest.raises(ConflictError):
        await run_workflow(desk.workflow(), **approve_all(paused))


async def test_an_approved_call_that_a_limit_held_back_runs_once():
    desk = Desk(TWO_REFUNDS, "Done.")
    limited = desk.workflow(limits=Limits(tool_calls=1))
    held = await run_workflow(limited, **approve_all(await desk.pause()))
    assert desk.paid == [120]
    await run_workflow(desk.workflow(), previous=held)
    with pytest.raises(ConflictError):
        await run_workflow(desk.workflow(), previous=held)
    assert desk.paid == [120, 5]


async def test_a_denial_that_frees_an_earlier_approval_counts():
    desk = Desk(TWO_REFUNDS, "Done.", middleware=[ToolApprovalMiddleware()])
    second = await run_workflow(desk.workflow(), **approve_all(await desk.pause()))
    denial = {"previous": second, "decisions": {second.pending[0].id: False}}
    await run_workflow(desk.workflow(), **denial)
    with pytest.raises(ConflictError):
        await run_workflow(desk.workflow(), **denial)
    assert desk.paid == [120]


async def test_an_approval_deep_in_nested_work_is_used_once():
    desk = Desk()

    @agent
    @delegates_to(desk.clerk)
    @graph_node("inner")
    class Lead: ...

    @subworkflow(graph="inner")
    @graph_node("outer")
    class Team: ...

    script = {Lead: [delegate(desk.clerk, "Refund."), "Paid."], desk.clerk: [REFUND, "Done."]}
    factory = WorkflowFactory(ScriptedChatClient(script), agents=[Lead, Team])
    paused = await run_workflow(factory.create_graph_workflow("outer"), "Go.")
    await run_workflow(factory.create_graph_workflow("outer"), **approve_all(paused))
    with pytest.raises(ConflictError):
        await run_workflow(factory.create_graph_workflow("outer"), **approve_all(paused))
    assert desk.paid == [120]


async def test_an_interrupted_function_runs_again_once_for_each_approval():
    starts = []

    @graph_node("g", timeout=0.01)
    async def pay() -> None:
        starts.append("pay")
        await asyncio.sleep(60 if len(starts) < 3 else 0)

    factory = WorkflowFactory(ScriptedChatClient({}), agents=[pay])

    def run(*message, **arguments):
        return run_workflow(factory.create_graph_workflow("g"), *message, **arguments)

    first = await run(previous=await failure_of(run("Go.")))
    second = await run(previous=await failure_of(run(**approve_all(first))))
    await run(**approve_all(second))
    for paused in (first, second):
        with pytest.raises(ConflictError):
            await run(**approve_all(paused))
    assert len(starts) == 3


async def test_the_factories_of_svcs_share_what_is_spent():
    desk, registry = Desk(REFUND, "Done."), svcs.Registry()
    using_agent_framework(registry, desk.client)
    paused = await desk.pause()

    async def click():
        with svcs.Container(registry) as container:
            workflow = container.get(WorkflowFactory).create_sequential_workflow(desk.clerk)
            await run_workflow(workflow, **approve_all(paused))

    await click()
    with pytest.raises(ConflictError):
        await click()


async def test_a_factory_forgets_its_oldest_approvals(monkeypatch):
    monkeypatch.setattr("needlr_core.runtime.resume.spent_approvals.MAX_SPENT", 1)
    desk = Desk(REFUND, REFUND, "Done.", "Done.", "Done.")
    oldest, newest = await desk.pause(), await desk.pause()
    for paused in (oldest, newest):
        await run_workflow(desk.workflow(), **approve_all(paused))
    with pytest.raises(ConflictError):
        await run_workflow(desk.workflow(), **approve_all(newest))
    assert (await run_workflow(desk.workflow(), **approve_all(oldest))).text == "Done."


@pytest.mark.parametrize("is_graph", [False, True])
async def test_the_checkpoint_of_a_pause_pays_once(is_graph):
    paid, storage = [], InMemoryCheckpointStorage()

    @tool(approval_mode="always_require")
    def pay() -> None:
        paid.append(True)

    @agent(tools=[pay])
    @graph_node("g")
    class Payer: ...

    client = ScriptedChatClient({Payer: [tool_call("pay"), "Paid."]})
    factory = WorkflowFactory(client, agents=[Payer])

    def build():
        if is_graph:
            return factory.create_graph_workflow("g", checkpoint_storage=storage)
        return factory.create_sequential_workflow(Payer, checkpoint_storage=storage)

    responses = responses_to(await build().run("Go."), None)
    pause = await storage.get_latest(workflow_name=build().name)
    await build().run(checkpoint_id=pause.checkpoint_id, responses=responses)
    with pytest.raises(ConflictError):
        await build().run(checkpoint_id=pause.checkpoint_id, responses=responses)
    assert paid == [True]
