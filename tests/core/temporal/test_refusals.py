"""What cannot run on Temporal, or does not fit it, fails at once."""

import asyncio

import pytest
from agent_framework import (
    ContextProvider,
    FunctionTool,
    InMemoryCheckpointStorage,
    MCPStdioTool,
    chat_middleware,
    tool,
)

from needlr_core import TopologyError
from needlr_core.temporal import CallPolicy, DurabilityError, get_run
from needlr_core.testing import ScriptedChatClient, handoff, tool_call
from tests.core.temporal.support import failure_of, with_tools
from tests.support.runs import speakers

pytestmark = pytest.mark.temporal


async def test_a_workflow_that_the_worker_was_not_given(cluster, shop):
    await cluster.serve(ScriptedChatClient({}), workflows=[shop.flows.chat])
    failed = await failure_of(cluster.run("billing", "Go"), "not given .*shop.flows.billing")
    assert failed.history == ()  # That workflow may have a guard, which the message has not passed.


async def test_a_newer_format(cluster):
    await cluster.serve(ScriptedChatClient({}))
    await cluster.client.start_workflow(
        "needlr.run", {"format": 99}, id=cluster.queue, task_queue=cluster.queue
    )
    await failure_of(get_run(cluster.client, cluster.queue).result(), "Upgrade needlr-agents")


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


async def test_a_limit_on_the_tool_loops_duration_is_refused(cluster):
    model = ScriptedChatClient({})
    model.function_invocation_configuration["max_duration_seconds"] = 1
    await cluster.serve(model)
    await failure_of(cluster.run("billing", "Go"), "max_duration_seconds")


@pytest.mark.parametrize(
    ("act", "problem"),
    [
        (lambda: asyncio.to_thread(print), "no I/O and no thread"),
        (lambda: {}["x" * 3_000_000], "KeyError"),
        (lambda: exec("raise ValueError('\\ud83d')"), "ValueError"),
    ],
)
async def test_middleware_that_fails_in_any_way_ends_the_run(cluster, act, problem):
    @chat_middleware
    async def fails(context, call_next):
        await act()

    await cluster.serve(ScriptedChatClient({}), configure=lambda cls: {"middleware": [fails]})
    await failure_of(cluster.run("billing", "Go"), problem)


async def test_calls_that_are_too_large_together_wait_for_each_other(cluster, shop):
    await cluster.serve(
        ScriptedChatClient({"Billing": [[tool_call("find_invoice", number=1)] * 5, "Done."]})
    )
    blob = {"blob": "x" * 1_000_000}
    assert (await cluster.run("billing", "Go", function_invocation_kwargs=blob)).text == "Done."
    assert shop.module.calls == [("find_invoice", 1)] * 5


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
        await cluster.start("billing", "x" * 1_000_000)
    with pytest.raises(ValueError, match=r"has the tools \['refnud'\]"):
        cluster.worker(ScriptedChatClient({}), tools={"refnud": CallPolicy()})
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
