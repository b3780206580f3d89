"""Retries, timeouts, cancellation, and what is refused."""

import asyncio
from datetime import timedelta

import pytest
from agent_framework import (
    ContextProvider,
    FunctionTool,
    InMemoryCheckpointStorage,
    MCPStdioTool,
    tool,
)
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.exceptions import CancelledError

from needlr_core import StopReason, TopologyError, WorkflowRunError
from needlr_core.temporal import CallPolicy, DurabilityError, idempotency_key
from needlr_core.testing import ScriptedChatClient, handoff, tool_call
from tests.support.openai_server import API_KEY, Call, OpenAIServer, Status
from tests.support.runs import speakers

pytestmark = pytest.mark.temporal

THRICE = CallPolicy(retry_policy=RetryPolicy(timedelta(milliseconds=10), maximum_attempts=3))


def with_tools(*tools):
    return lambda cls: {"tools": list(tools)}


async def failure_of(running, match):
    with pytest.raises(WorkflowRunError, match=match) as caught:
        await running
    assert caught.value.result.stop_reason is StopReason.FAILED
    return caught.value.result


async def test_a_model_call_is_retried(cluster):
    with OpenAIServer([Status(429), Status(500), "Done."]) as model:
        await cluster.serve(model.client())
        assert (await cluster.run("billing", "Go")).text == "Done."


@pytest.mark.parametrize(("status", "attempts"), [(401, 1), (400, 1), (503, 3)])
async def test_a_failure_keeps_the_turns_and_not_the_key(cluster, shop, status, attempts):
    done = [Call("handoff_to_billing"), Call("find_invoice", '{"number": 7}')]
    with OpenAIServer([*done, *[Status(status)] * attempts, "Done."]) as model:
        await cluster.serve(model.client(), model_calls=THRICE)
        run = await cluster.start("handoff", "Go")
        failed = await failure_of(run.result(), f"Billing failed.*status {status}")
        assert speakers(failed) == ["Triage"]
        assert (await cluster.run("handoff", previous=failed)).text == "Done."
    assert shop.module.calls == [("find_invoice", 7)]
    history = b"".join(e.SerializeToString() for e in (await run.handle.fetch_history()).events)
    assert f"status {status}".encode() in history
    assert API_KEY.encode() not in history


async def test_a_key_of_any_shape_is_kept_out(cluster):
    model = ScriptedChatClient({"Billing": [TypeError("hunter2hunter2 was refused")]})
    model.settings = {"x-api-key": "hunter2hunter2"}
    await cluster.serve(model)
    await failure_of(cluster.run("billing", "Go"), r"TypeError: \*\*\* was refused")


@pytest.mark.parametrize(
    ("policies", "attempts"),
    [
        ({}, 1),
        ({"tool_calls": CallPolicy(timeout=timedelta(minutes=1))}, 1),
        ({"tool_calls": THRICE}, 3),
        ({"tools": {"pay": THRICE}}, 3),
    ],
)
async def test_a_tool_gets_one_attempt_unless_told_and_one_key(cluster, policies, attempts):
    keys = []

    def pay() -> str:
        keys.append(idempotency_key())
        raise ConnectionError

    model = ScriptedChatClient({"Billing": [tool_call("pay"), tool_call("pay"), "Sorry."] * 2})
    await cluster.serve(model, configure=with_tools(pay), **policies)
    for _ in range(2):
        await cluster.run("billing", "Go", id=cluster.queue)
    assert [keys.count(key) for key in set(keys)] == [attempts] * 4
    assert idempotency_key() is None


class Waits:
    def __init__(self):
        self.started, self.cancelled = asyncio.Event(), asyncio.Event()

    @tool
    async def wait(self) -> str:
        self.started.set()
        try:
            await asyncio.Event().wait()
        finally:
            self.cancelled.set()


async def test_the_model_is_told_that_a_tool_timed_out(cluster):
    model = ScriptedChatClient({"Billing": [tool_call("wait"), "Sorry."]})
    brief = CallPolicy(timeout=timedelta(seconds=1))
    await cluster.serve(model, configure=with_tools(Waits()), tool_calls=brief)
    (call,) = (await cluster.run("billing", "Go")).turns[0].tool_calls
    assert "may or may not" in call.result


@pytest.mark.parametrize("call", [tool_call("wait"), tool_call("refund", number=1)])
async def test_cancelling_stops_the_run_and_its_call(cluster, shop, call):
    model, waits = ScriptedChatClient({"Billing": [call, "Never."]}), Waits()
    await cluster.serve(model, configure=with_tools(waits, shop.module.refund))
    run = await cluster.start("billing", "Go")
    await (waits.started.wait() if call.name == "wait" else run.pending())
    await run.cancel()
    with pytest.raises(WorkflowFailureError) as caught:
        await run.result()
    assert (type(caught.value.cause), len(model.requests)) == (CancelledError, 1)
    if call.name == "wait":
        await asyncio.wait_for(waits.cancelled.wait(), 60)


async def test_a_workflow_that_the_worker_was_not_given(cluster, shop):
    await cluster.serve(ScriptedChatClient({}), workflows=[shop.flows.chat])
    failed = await failure_of(cluster.run("billing", "Go"), "not given .*shop.flows.billing")
    assert [message.text for message in failed.history] == ["Go"]


class AddsTool(ContextProvider):
    async def before_run(self, *, context, **arguments):
        context.extend_tools(self.source_id, [tool(lambda: "", name="extra")])


@pytest.mark.parametrize(
    ("overrides", "problem"),
    [
        ({"tools": [MCPStdioTool("sums", "unused")]}, "MCP tool 'sums' of Billing"),
        ({"tools": [FunctionTool(name="ask", input_model={})]}, "'ask' of Billing has no function"),
        ({"context_providers": [AddsTool("x")]}, "the tool 'extra' during the run"),
        ({"tools": [dict]}, "No method of the tool class"),
    ],
)
async def test_a_tool_that_cannot_run_this_way(cluster, overrides, problem):
    model = ScriptedChatClient({})
    await cluster.serve(model, configure=lambda cls: overrides)
    await failure_of(cluster.run("billing", "Go"), problem)
    assert model.requests == []


async def test_checkpoints_are_refused(cluster, shop):
    shop.flows.options["checkpoint_storage"] = InMemoryCheckpointStorage()
    await cluster.serve(ScriptedChatClient({}))
    await failure_of(cluster.run("billing", "Go"), "Temporal takes its place")


async def test_a_failing_condition(cluster, shop):
    class Broken:
        def should_terminate(self, context):
            raise KeyError("oops")

    shop.flows.options["termination_conditions"] = [Broken()]
    await cluster.serve(ScriptedChatClient({"Billing": ["Hi."]}))
    assert speakers(await failure_of(cluster.run("billing", "Go"), "oops")) == ["Billing"]


async def test_mistakes_that_are_refused_before_anything_starts(cluster, shop):
    with pytest.raises(TypeError, match="module-level function"):
        cluster.worker(ScriptedChatClient({}), workflows=[lambda factory: None])
    with pytest.raises(TypeError, match=r"must be JSON; \['db'\]"):
        await cluster.start("billing", "Go", function_invocation_kwargs={"db": object()})
    with pytest.raises(ValueError, match="blank"):
        await cluster.start("billing", " ")
    with pytest.raises(DurabilityError, match="limit for a payload"):
        await cluster.start("billing", "x" * 2_000_000)
    with pytest.raises(ValueError, match="timedelta"):
        CallPolicy(timeout=30)
    shop.flows.create_desk_sequential_workflow = lambda f: f.create_sequential_workflow("dsek")
    with pytest.raises(TopologyError, match="did you mean"):
        cluster.worker(ScriptedChatClient({}))


@pytest.mark.parametrize("size", [1_000_000, 3_000_000])
@pytest.mark.parametrize("source", ["model", "tool"])
async def test_a_payload_near_the_limit_fails_with_the_finished_turns(cluster, source, size):
    reply = "x" * size if source == "model" else tool_call("dump")
    model = ScriptedChatClient({"Triage": [handoff("Billing")], "Billing": [reply, "Never."]})
    await cluster.serve(model, configure=with_tools(tool(lambda: "x" * size, name="dump")))
    failed = await failure_of(cluster.run("handoff", "Go"), "limit for a payload")
    assert (speakers(failed), len(model.requests)) == (["Triage"], 2)


async def test_a_history_near_the_limit_fails_and_a_new_run_goes_on(cluster, shop):
    shop.flows.options["max_iterations"] = 60
    await cluster.serve(
        ScriptedChatClient({name: ["On."] * 20 for name in ("Triage", "Billing", "Tech")})
    )
    failed = await failure_of(cluster.run("chat", "x" * 850_000), "history has .* bytes")
    assert 45 < len(failed.turns) < 60
    assert len((await cluster.run("chat", previous=failed)).turns) == 60
