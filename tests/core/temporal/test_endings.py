"""A run ends on Temporal as it does in one process, and providers accept what it sends."""

from datetime import UTC, datetime, timedelta

import pytest
from agent_framework import (
    Agent,
    MiddlewareTermination,
    ResponseInvalidatedException,
    SlidingWindowStrategy,
    ToolApprovalMiddleware,
    agent_middleware,
)
from temporalio import activity

from needlr_core import (
    IncompleteReplyError,
    StopReason,
    WorkflowFactory,
    WorkflowRunError,
    run_workflow,
)
from needlr_core.temporal import get_run
from needlr_core.testing import ScriptedChatClient, cut_off, filtered, tool_call
from tests.core.temporal.support import failure_of
from tests.support.providers import PROVIDERS, Gemini, call, say
from tests.support.runs import approve_all, refund, seen, speakers
from tests.support.temporal import history_of

pytestmark = pytest.mark.temporal


async def ending_of(running):
    try:
        return await running, None
    except WorkflowRunError as error:
        return error.result, (str(error), type(error.__cause__), str(error.__cause__))


def summary(result):
    history = [(message.role, message.text) for message in result.history]
    reasons = [turn.finish_reason for turn in result.turns]
    return result.turns, reasons, result.stop_reason, result.stopped_by, result.usage, history


@agent_middleware
async def guard(context, call_next):
    if context.agent.name == "Billing":
        raise MiddlewareTermination("Not allowed.")
    await call_next()


@pytest.mark.parametrize(
    ("reply", "middleware", "reason"),
    [
        (filtered("Red"), [], StopReason.FAILED),
        (cut_off(tool_call("find_invoice", number=7)), [], StopReason.FAILED),
        (ResponseInvalidatedException("Cut."), [], StopReason.FAILED),
        (cut_off("Half a"), [], StopReason.INCOMPLETE),
        ("", [], StopReason.INCOMPLETE),
        ("Never.", [guard], StopReason.REFUSED),
        ("<think>Hm.</think>Billing: Paid.", [], StopReason.COMPLETED),
    ],
    ids=["filtered", "cut call", "noticed by the client", "cut text", "silent", "guard", "thinks"],
)
async def test_the_same_ending(cluster, shop, reply, middleware, reason):
    script = {"Triage": ["Draft."], "Billing": [reply], "Tech": ["Sent."]}
    wiring = {"configure": lambda cls: {"middleware": middleware}}
    factory = WorkflowFactory(ScriptedChatClient(script), packages="shop", **wiring)
    local, local_error = await ending_of(run_workflow(shop.flows.pipeline(factory), "Go"))
    await cluster.serve(ScriptedChatClient(script), **wiring)
    durable, error = await ending_of(cluster.run("pipeline", "Go"))

    assert (summary(durable), error) == (summary(local), local_error)
    assert (durable.stop_reason, shop.module.calls) == (reason, [])
    assert error is None or error[1] is IncompleteReplyError
    assert all(turn.started_at.tzinfo and turn.duration >= 0 for turn in durable.turns)


@pytest.mark.parametrize("cached", [100, 0], ids=["cached", "replayed at every step"])
async def test_tool_approval_middleware(cluster, shop, cached):
    script = {"Billing": [[refund(1), refund(2)], "Done."]}
    wiring = {"configure": lambda cls: {"middleware": [ToolApprovalMiddleware()]}}
    factory = WorkflowFactory(ScriptedChatClient(script), packages="shop", **wiring)
    workflow = shop.flows.billing(factory)
    local = await run_workflow(workflow, "Go")
    while local.pending:
        local = await run_workflow(workflow, **approve_all(local))

    await cluster.serve(ScriptedChatClient(script), max_cached_workflows=cached, **wiring)
    run = await cluster.start("billing", "Go")
    while requests := await run.pending():
        await run.decide({request.id: True for request in requests})
    assert summary(await run.result()) == summary(local)
    assert sorted(shop.module.calls) == [("refund", 1)] * 2 + [("refund", 2)] * 2


@pytest.mark.parametrize("cached", [100, 0], ids=["cached", "replayed at every step"])
async def test_a_calls_time_leaves_out_the_wait_for_a_person(cluster, shop, cached):
    script = {"Billing": [tool_call("find_invoice", number=7), refund(1), "Done."]}
    await cluster.serve(ScriptedChatClient(script), max_cached_workflows=cached)
    run = await cluster.start("billing", "Go")
    (request,) = await run.pending()
    decided_at = datetime.now(UTC)
    await run.decide({request.id: True})
    looked_up, refunded = (await run.result()).turns[0].tool_calls
    assert looked_up.started_at + timedelta(seconds=looked_up.duration) <= decided_at
    assert decided_at <= refunded.started_at
    assert min(looked_up.duration, refunded.duration) > 0


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_strict_provider_accepts_every_request(cluster, shop, provider):
    handoffs = [call("handoff_to_billing"), call("refund", number=7), call("handoff_to_triage")]
    stages = [say("One."), call("find_invoice", number=7), say("Two."), say("Three.")]
    with provider([*handoffs, say("Done."), say("Welcome."), *stages]) as mock:
        await cluster.serve(mock.client())
        run = await cluster.start("handoff", "Go")
        await run.decide({request.id: True for request in await run.pending()})
        thanked = await cluster.run("handoff", "Thanks", previous=await run.result())
        staged = await cluster.run("pipeline", "Go")
    assert (mock.violations, thanked.text, staged.text) == ([], "Welcome.", "Three.")


async def test_a_conversation_is_compacted_once_and_in_the_activity(cluster, shop):
    places = []

    async def window(messages):
        places.append(activity.in_activity())
        return await SlidingWindowStrategy(keep_last_groups=2)(messages)

    with Gemini([say("One."), say("Two."), say("Three.")]) as mock:
        plain = Agent(mock.client(), name="Plain", compaction_strategy=window)
        shop.flows.create_desk_sequential_workflow = lambda f: f.create_sequential_workflow(plain)
        await cluster.serve(mock.client())
        result = None
        for message in ("First", "Second", "Third"):
            result = await cluster.run("pipeline", message, previous=result)
    assert (mock.violations, places, len(result.history)) == ([], [True] * 3, 6)
    assert "First" not in str(mock.requests[-1])


async def test_a_failure_does_not_quote_the_prompt(cluster):
    secret = "My card is 4111 1111"
    await cluster.serve(ScriptedChatClient({"Billing": [TypeError(f"Bad input: {secret!r}")]}))
    run = await cluster.start("billing", secret)
    await failure_of(run.result(), r"Bad input: '\[prompt\]'")
    assert b"Bad input: 'My" not in await history_of(run)


async def test_a_run_that_began_in_format_1_finishes_as_it_would_have(cluster, shop):
    script = {"Triage": [filtered("Red")], "Billing": [refund(1), "Paid."], "Tech": [""]}
    await cluster.serve(model := ScriptedChatClient(script))
    request = {
        "format": 1,
        "workflow": "shop.flows.pipeline",
        "messages": [{"role": "user", "contents": [{"type": "text", "text": "Go"}]}],
        "previous": None,
        "decisions": None,
        "kwargs": {},
    }
    await cluster.client.start_workflow(
        "needlr.run", request, id=cluster.queue, task_queue=cluster.queue
    )
    run = get_run(cluster.client, cluster.queue)
    await run.decide({request.id: True for request in await run.pending()})
    assert speakers(await run.result()) == ["Triage", "Billing", "Tech"]
    assert ("user", "Triage: Red") in seen(model.requests[1])
    assert b'"format":2,"growth"' not in await history_of(run)
    stored = (await run.handle.result())["result"]
    assert (stored["format"], stored["stop_reason"]) == (3, "incomplete")
