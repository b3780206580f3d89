"""A worker prices each call in its activity."""

import asyncio
from datetime import timedelta
from decimal import Decimal

import pytest
from agent_framework import chat_middleware
from temporalio import activity
from temporalio.common import RetryPolicy

from needlr_core import Limits, WorkflowFactory, WorkflowRunError
from needlr_core.temporal import CallPolicy, create_worker
from needlr_core.testing import ScriptedChatClient
from tests.support.costs import ONE_CALL, paid, prices
from tests.support.runs import limit_of

pytestmark = pytest.mark.temporal


def capped(factory):
    return factory.create_sequential_workflow("desk", limits=Limits(cost=Decimal("0.001")))


def lost_reply():
    """As the clients raise it: the timeout is only the cause."""
    error = OSError("The service failed.")
    error.__cause__ = TimeoutError()
    raise error


def rejected():
    raise OSError("429")


async def run_with(cluster, prices, *first_attempts):
    attempts = list(first_attempts)

    @chat_middleware
    async def misbehave(context, call_next):
        if attempts:
            await attempts.pop(0)()
        await call_next()

    client = ScriptedChatClient(lambda _: paid("Done."))
    client.chat_middleware = [misbehave]
    retries = RetryPolicy(initial_interval=timedelta(milliseconds=1), maximum_attempts=3)
    policy = CallPolicy(timeout=timedelta(seconds=3), retry_policy=retries)
    factory = WorkflowFactory(client, packages="shop", prices=prices)
    options = {"task_queue": cluster.queue, "workflows": [capped], "debug_mode": True}
    async with create_worker(cluster.client, factory, model_calls=policy, **options):
        return await cluster.run(capped, "Go.")


async def test_a_limit_holds(cluster):
    places = []

    def watched(model, usage):
        places.append(activity.in_activity())
        return prices(model, usage)

    result = await run_with(cluster, watched)
    assert (limit_of(result), places) == ("Limits(cost=0.001)", [True, True])
    assert (result.usage.cost, result.usage.cached_input_tokens) == (2 * ONE_CALL, 120)


async def test_broken_prices_fail_the_run_and_keep_the_reply(cluster):
    with pytest.raises(WorkflowRunError, match=r"it returned 0\.5") as failure:
        await run_with(cluster, lambda *_: 0.5)
    assert [(turn.text, turn.usage.cost) for turn in failure.value.result.turns] == [
        ("Done.", None)
    ]


@pytest.mark.parametrize(
    ("attempts", "cost"),
    [
        ([rejected, rejected], 2 * ONE_CALL),
        ([lost_reply], None),
        ([lost_reply, rejected], None),
        ([rejected, asyncio.Event().wait], None),
    ],
    ids=["rejected", "lost", "lost, then rejected", "timed out"],
)
async def test_a_retried_call_has_a_cost_only_if_earlier_attempts_were_free(
    cluster, attempts, cost
):
    assert (await run_with(cluster, prices, *attempts)).usage.cost == cost


@pytest.mark.parametrize(("first", "cost"), [(rejected, 0), (lost_reply, None)])
async def test_a_failed_call_is_free_only_if_all_its_attempts_were(cluster, first, cost):
    with pytest.raises(WorkflowRunError) as failure:
        await run_with(cluster, prices, first, rejected, rejected)
    assert failure.value.result.usage.cost == cost
