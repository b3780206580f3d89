"""`Limits` end a run on Temporal, and a new run goes on from its result."""

import pytest

from needlr_core import Limits, StopReason, WorkflowFactory
from needlr_core.temporal import create_replayer
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.core.temporal.support import NO_GRACE, add_graphs

pytestmark = pytest.mark.temporal

SOURCE = """
import asyncio
from typing import Annotated
from agent_framework import tool
from pydantic import AfterValidator
from needlr_core import *
from .agents import calls, refund

@tool
def double(number: Annotated[int, AfterValidator(lambda number: number * 2)]) -> str:
    calls.append(number)
    return "ok"

@tool
async def hang() -> str:
    await asyncio.Event().wait()

@agent(instructions="Go.", tools=[double, hang, refund])
class Helper: ...

@agent(instructions="Go.")
@delegates_to(Helper)
class Boss: ...

options = {}

def limited(factory):
    return factory.create_delegation_workflow(Boss, **options)

def free(factory):
    return factory.create_delegation_workflow(Boss)
"""


@pytest.fixture
def serve(cluster, shop, project):
    async def serving(limits, *replies):
        team = add_graphs(project, SOURCE)
        team.options["limits"] = limits
        script = {"Boss": [delegate("Helper", "Go"), "Done."], "Helper": [*replies, "Helped."]}
        model = ScriptedChatClient(script)
        await cluster.serve(model, workflows=[team.limited, team.free], **NO_GRACE)
        return team, model

    return serving


@pytest.mark.parametrize(("limit", "made"), [("model_calls", [2, 20]), ("tool_calls", [2])])
async def test_a_held_call_runs_once_under_larger_limits(cluster, serve, shop, limit, made):
    doubles = [tool_call("double", number=1), tool_call("double", number=10)]
    team, model = await serve(Limits(**{limit: 2}), doubles)
    stopped = await cluster.run(team.limited, "Go")
    assert (stopped.stop_reason, sorted(shop.module.calls)) == (StopReason.LIMIT, made)
    assert stopped.stopped_by.condition == f"Limits({limit}=2)"
    assert (await cluster.run(team.free, previous=stopped)).text == "Done."
    assert (sorted(shop.module.calls), len(model.requests)) == ([2, 20], 4)


async def test_the_counts_cover_the_pauses(cluster, serve, shop):
    refunds = [tool_call("refund", number=number) for number in (1, 2)]
    team, _ = await serve(Limits(tool_calls=2), *refunds)
    run = await cluster.start(team.limited, "Go")
    while requests := await run.pending():
        await run.decide({request.id: True for request in requests})
    stopped = await run.result()
    assert (stopped.stop_reason, shop.module.calls) == (StopReason.LIMIT, [("refund", 1)])


async def test_seconds_add_up_without_the_wait_for_a_person(cluster, serve):
    team, _ = await serve(Limits(seconds=600), *[tool_call("refund", number=1)] * 2)
    run = await cluster.start(team.limited, "Go")
    while requests := await run.pending():
        await run.decide({request.id: True for request in requests})

    # Each stretch of work has a timer, which starts with the time that is left.
    left, step_at, timer_at, timers = 600, 0, 0, 0
    for event in (await run.handle.fetch_history()).events:
        if event.HasField("workflow_task_started_event_attributes"):
            step_at = event.event_time.ToNanoseconds() / 1e9
        elif event.HasField("timer_canceled_event_attributes"):
            left -= step_at - timer_at
        elif event.HasField("timer_started_event_attributes"):
            span = event.timer_started_event_attributes.start_to_fire_timeout
            assert span.ToNanoseconds() / 1e9 == pytest.approx(left, abs=0.002)
            timer_at, timers = step_at, timers + 1
    assert timers == 3


async def test_seconds_cancel_what_is_under_way(cluster, serve):
    team, _ = await serve(Limits(seconds=2), tool_call("hang"))
    run = await cluster.start(team.limited, "Go")
    stopped = await run.result()
    assert stopped.stop_reason is StopReason.LIMIT
    assert stopped.stopped_by.condition == "Limits(seconds=2)"
    factory = WorkflowFactory(ScriptedChatClient({}), packages="shop")
    replayer = create_replayer(factory, workflows=[team.limited])
    await replayer.replay_workflow(await run.handle.fetch_history())


async def test_a_large_map_stops_at_a_limit(cluster, shop, project):
    source = """
from needlr_core import *

@graph_node("g")
async def count() -> int:
    return 30_000

@agent(instructions="Go.")
@graph_node("g", after=edge_from(count).each(range))
class Item: ...

def mapped(factory):
    return factory.create_graph_workflow("g", limits=Limits(model_calls=5))
"""
    mapped, model = add_graphs(project, source).mapped, ScriptedChatClient(lambda request: "Ok.")
    await cluster.serve(model, workflows=[mapped])
    result = await cluster.run(mapped, "Go")
    assert (result.stop_reason, len(model.requests), len(result.turns)) == (StopReason.LIMIT, 5, 6)
