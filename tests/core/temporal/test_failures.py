"""Retries, timeouts and cancellation."""

import asyncio
from datetime import timedelta

import pytest
from agent_framework import (
    chat_middleware,
    tool,
)
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.exceptions import CancelledError

from needlr_core.temporal import CallPolicy, idempotency_key
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.core.temporal.support import NO_GRACE, failure_of, with_tools
from tests.support.openai_server import API_KEY, Call, OpenAIServer, Status
from tests.support.runs import speakers
from tests.support.temporal import history_of

pytestmark = pytest.mark.temporal

THRICE = CallPolicy(retry_policy=RetryPolicy(timedelta(milliseconds=10), maximum_attempts=3))


async def test_a_model_call_is_retried(cluster):
    with OpenAIServer([Status(429), "Done."]) as model:
        await cluster.serve(model.client())
        run = await cluster.start("billing", "Go")
        assert (await run.result()).text == "Done."
    events = (await run.handle.fetch_history()).events
    calls = (each.activity_task_scheduled_event_attributes for each in events)
    assert [each.retry_policy.maximum_attempts for each in calls if each.activity_id] == [6]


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
    history = await history_of(run)
    assert f"status {status}".encode() in history
    assert API_KEY.encode() not in history


async def test_a_declared_header_stays_out_when_middleware_adds_another(cluster):
    @chat_middleware
    async def adds(context, call_next):
        context.options["extra_headers"] = {**context.options["extra_headers"], "tenant": "t"}
        await call_next()

    model = ScriptedChatClient({"Billing": ["Hi."]})
    overrides = {"default_options": {"extra_headers": {"key": API_KEY}}, "middleware": [adds]}
    await cluster.serve(model, configure=lambda cls: overrides)
    run = await cluster.start("billing", "Go")
    await run.result()
    assert model.requests[0].options["extra_headers"] == {"key": API_KEY, "tenant": "t"}
    assert API_KEY.encode() not in await history_of(run)


async def test_a_key_of_any_shape_in_the_client_or_the_options_is_kept_out(cluster):
    model = ScriptedChatClient({"Billing": [TypeError("hunter2hunter2 and sesame-7 are refused")]})
    model.settings = {"x-api-key": "hunter2hunter2"}
    options = {"extra_headers": {"x-tenant-token": "sesame-7"}}
    await cluster.serve(model, configure=lambda cls: {"default_options": options})
    await failure_of(cluster.run("billing", "Go"), r"TypeError: \*\*\* and \*\*\* are refused")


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
    await cluster.serve(model, configure=with_tools(Waits()), tool_calls=brief, **NO_GRACE)
    (call,) = (await cluster.run("billing", "Go")).turns[0].tool_calls
    assert "may or may not" in call.result


async def test_a_tool_that_a_shutdown_cuts_short_is_not_called_a_failure(cluster):
    model, waits = ScriptedChatClient({"Billing": [tool_call("wait"), "Sorry."]}), Waits()
    options = {"configure": with_tools(waits), **NO_GRACE}
    async with cluster.worker(model, max_cached_workflows=0, **options):
        run = await cluster.start("billing", "Go")
        await waits.started.wait()
    await cluster.serve(model, **options)
    assert "may or may not" in (await run.result()).turns[0].tool_calls[0].result


async def test_a_passing_error_in_resolve_is_retried(cluster):
    errors = [ConnectionError()]

    def resolve(cls):
        if errors:
            raise errors.pop()
        return cls()

    model = ScriptedChatClient({"Billing": ["Hi."]})
    await cluster.serve(model, configure=with_tools(Waits), resolve=resolve, model_calls=THRICE)
    assert ((await cluster.run("billing", "Go")).text, errors) == ("Hi.", [])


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
