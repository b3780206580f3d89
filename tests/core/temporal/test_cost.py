"""A worker prices each call in its activity."""

from decimal import Decimal

import pytest
from temporalio import activity

from needlr_core import Limits, WorkflowFactory, WorkflowRunError
from needlr_core.temporal import create_worker
from needlr_core.testing import ScriptedChatClient
from tests.support.costs import ONE_CALL, paid, prices
from tests.support.runs import limit_of

pytestmark = pytest.mark.temporal


def capped(factory):
    return factory.create_sequential_workflow("desk", limits=Limits(cost=Decimal("0.001")))


async def run_with(cluster, prices):
    client = ScriptedChatClient(lambda _: paid("Done."))
    factory = WorkflowFactory(client, packages="shop", prices=prices)
    options = {"task_queue": cluster.queue, "workflows": [capped], "debug_mode": True}
    async with create_worker(cluster.client, factory, **options):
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
