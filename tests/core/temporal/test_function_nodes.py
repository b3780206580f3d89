"""Function nodes as activities, and many visits at once."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy

from needlr_core.temporal import limits
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.core.temporal.support import (
    NO_GRACE,
    TWICE,
    add_graphs,
    failure_of,
    replay,
    save_history,
    until,
    until_event,
)

pytestmark = pytest.mark.temporal

HEAD = """
import asyncio
from datetime import date
from typing import Annotated
from agent_framework import Message, tool
from pydantic import AfterValidator
from needlr_core import *
from needlr_core.temporal import idempotency_key
from .agents import calls

def claims(factory):
    return factory.create_graph_workflow("g")
"""
NUMBERS = """
@graph_node("g")
async def numbers(count: str) -> list[int]:
    return list(range(int(count)))
"""
HANG = """
async def hang(name):
    calls.append(f"{name} started")
    try:
        await asyncio.Event().wait()
    finally:
        calls.append(f"{name} stopped")
"""


@pytest.fixture
def start(cluster, project):
    """Declares the graph "g", serves it, and starts a run."""

    async def starting(source, message="Go", script=None, *, data=None, **options):
        graph = add_graphs(project, HEAD + source).claims
        await cluster.serve(ScriptedChatClient(script or {}), workflows=[graph], **options)
        return await cluster.start(graph, message, function_invocation_kwargs=data)

    return starting


async def activity_ids(run):
    events = (await run.handle.fetch_history()).events
    return [
        name
        for each in events
        if (name := each.activity_task_scheduled_event_attributes.activity_id)
    ]


async def test_a_function_has_a_tools_policy_and_one_key_for_its_attempts(start, shop):
    source = """
@graph_node("g", after=edge_from(numbers).each(list))
def charge(number: int) -> str:
    calls.append(key := idempotency_key())
    if calls.count(key) == 1:
        raise OSError("down")
    return key
"""
    run = await start(NUMBERS + source, "2", tools={"charge": TWICE})
    keys = [turn.text for turn in (await run.result()).turns[1:]]
    assert len(set(keys)) == 2
    assert sorted(shop.module.calls) == sorted(keys * 2)
    assert (await activity_ids(run))[1:] == [f"charge#{n}:charge/function/1" for n in (0, 1)]


async def test_an_exception_fails_the_node_once_and_shows_no_secret(start, shop):
    source = """
class BankError(Exception): ...

@graph_node("g", optional=True)
def look_up() -> str:
    return {}["iban"]

@graph_node("g")
def pay(*, api_token: str) -> str:
    calls.append("pay")
    raise BankError(f"{api_token} is refused at https://me:hunter2@bank.test")
"""
    run = await start(source, data={"api_token": "t-123456"})
    text = r"pay failed with BankError: \*\*\* is refused at https://\*\*\*@bank.test"
    result = await failure_of(run.result(), text)
    assert [turn.error for turn in result.turns] == ["look_up failed with KeyError: 'iban'"]
    assert shop.module.calls == ["pay"]


async def test_items_and_messages_travel_by_their_annotation(start):
    source = """
@graph_node("g")
def days(message: Message) -> list[date]:
    return [date.fromisoformat(message.text)]

@graph_node("g")
def roles(messages: list[Message]) -> str:
    return messages[0].role

@graph_node("g", after=edge_from(days).each(list))
def year(day: date) -> int:
    return day.year

@graph_node("g", after=edge_from(days).each(lambda days: [{"day": days[0].day}]))
def plain(item) -> int:
    return item["day"]

@graph_node("g", after=edge_from(days).each(list))
def untyped(day) -> int:
    return day.year
"""
    run = await start(source, "2031-05-06")
    result = await failure_of(run.result(), "The date for the parameter 'day' of untyped cannot")
    texts = {turn.agent_id: turn.text for turn in result.turns}
    assert texts == {"days": '["2031-05-06"]', "roles": "user", "year": "2031", "plain": "6"}


async def test_each_item_gives_its_tool_its_own_argument_validated_once(start, shop):
    source = """
@tool
def double(number: Annotated[int, AfterValidator(lambda number: number * 2)]) -> str:
    calls.append(number)
    return "ok"

@agent(instructions="Go.", tools=[double], middleware=[in_step])
@graph_node("g", after=edge_from(numbers).each(list))
class Doubler: ...
"""
    in_step = """
from agent_framework import function_middleware
from temporalio import workflow
waiting = []

@function_middleware
async def in_step(context, call_next):
    "Holds each tool call until the model has answered for every item."
    waiting.append(context)
    await workflow.wait_condition(lambda: len(waiting) >= 3)
    await call_next()
"""
    script = {"Doubler": [*(tool_call("double", number=n) for n in (1, 10, 100)), *["Done."] * 3]}
    await (await start(NUMBERS + in_step + source, "3", script)).result()
    assert sorted(shop.module.calls) == [2, 20, 200]


async def test_a_timeout_a_lost_race_and_cancel_each_stop_their_activity(start, shop):
    source = """
@graph_node("g", timeout=1, optional=True)
async def late() -> str:
    await hang("late")

@tool
async def search() -> str:
    await hang("loser")

@agent(instructions="Go.", tools=[search])
@graph_node("g")
class Loser: ...

@graph_node("g")
async def winner() -> str:
    while "loser started" not in calls:
        await asyncio.sleep(0.02)
    return "won"

@graph_node("g", after=[Loser, winner], join="race")
async def last(first: str) -> str:
    await hang(f"after {first}")
"""
    calls, script = shop.module.calls, {"Loser": [tool_call("search")]}
    run = await start(HANG + source, script=script)
    await until_event(run, "timer_fired")
    await until(lambda: {"loser stopped", "after won started"} <= set(calls))
    # On a busy machine, its time may be up before a worker starts it.
    await until(lambda: calls.count("late started") == calls.count("late stopped"))
    assert "after won stopped" not in calls
    await run.cancel()
    with pytest.raises(WorkflowFailureError) as caught:
        await run.result()
    assert type(caught.value.cause).__name__ == "CancelledError"
    await until(lambda: "after won stopped" in calls)


async def test_a_loser_that_outlives_its_run_stops_with_no_traceback(start, shop, caplog):
    source = """
@graph_node("g")
async def loser() -> str:
    await hang("loser")

@graph_node("g")
async def winner() -> str:
    while not calls:
        await asyncio.sleep(0.02)
    return "won"

@graph_node("g", after=[loser, winner], join="race")
async def last(first: str) -> str:
    return first
"""
    caplog.set_level("DEBUG", "temporalio.activity")
    assert (await (await start(HANG + source)).result()).text == "won"
    await until(lambda: "Completing a" in caplog.text)
    assert shop.module.calls == ["loser started", "loser stopped"]
    assert [
        each
        for each in caplog.records
        if each.name == "temporalio.activity" and each.levelname != "DEBUG"
    ] == []


async def test_a_timeout_fails_its_node(start):
    source = '@graph_node("g", timeout=0.1)\nasync def late() -> str: await hang("late")'
    run = await start(HANG + source, **NO_GRACE)
    await failure_of(run.result(), "late failed .* over 0.1 seconds")


@pytest.mark.parametrize("cause", ["the node's timeout", "the activity's timeout"])
async def test_an_interrupted_function_asks_before_it_runs_again(cluster, project, shop, cause):
    is_node = cause == "the node's timeout"
    source = f"""
@graph_node("g", timeout={2 if is_node else None})
async def pay() -> str:
    if not calls:
        await hang("pay")
    return "paid"
"""
    graph = add_graphs(project, HEAD + HANG + source).claims
    policy = replace(
        TWICE, timeout=timedelta(seconds=1), retry_policy=RetryPolicy(maximum_attempts=1)
    )
    tools = {} if is_node else {"pay": policy}
    await cluster.serve(ScriptedChatClient({}), workflows=[graph], tools=tools, **NO_GRACE)
    failed = await failure_of((await cluster.start(graph, "Go")).result(), "TimeoutError")

    run = await cluster.start(graph, previous=failed)
    (request,) = await run.pending()
    assert request.tool_name == "pay"
    await run.decide({request.id: True})
    assert (await run.result()).text == "paid"


async def test_a_function_with_an_invalid_output_asks_before_a_retry(cluster, project):
    source = """
@graph_node("g")
async def pay() -> int:
    return "paid"
"""
    graph = add_graphs(project, HEAD + source).claims
    policy = replace(TWICE, retry_policy=RetryPolicy(maximum_attempts=1))
    await cluster.serve(ScriptedChatClient({}), workflows=[graph], tools={"pay": policy})
    failed = await failure_of((await cluster.start(graph, "Go")).result(), "with ValidationError")
    (request,) = await (await cluster.start(graph, previous=failed)).pending()
    assert request.tool_name == "pay"


async def test_an_output_is_kept_when_no_worker_saw_it_before_the_timeout(cluster, project, shop):
    source = """
from temporalio import activity

@graph_node("g", timeout=3)
async def pay() -> str:
    calls.append("pay")
    await activity.wait_for_worker_shutdown()
    return "paid"
"""
    graph, model = add_graphs(project, HEAD + source).claims, ScriptedChatClient({})
    is_unseen = False
    while not is_unseen:  # On a busy machine, this worker may still end the run.
        shop.module.calls.clear()
        async with cluster.worker(model, workflows=[graph], max_cached_workflows=0):
            run = await cluster.start(graph, "Go")
            ended = asyncio.gather(run.result(), return_exceptions=True)
            await until(lambda ended=ended: shop.module.calls or ended.done())
        is_unseen = shop.module.calls and (await run.handle.describe()).close_time is None
    await until_event(run, "timer_fired")
    await cluster.serve(model, workflows=[graph])
    await ended
    assert ((await run.result()).text, shop.module.calls) == ("paid", ["pay"])


async def test_calls_wait_at_the_cap_on_pending_activities(start, shop, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PENDING_CALLS", 2)
    source = """
@graph_node("g", after=edge_from(numbers).each(list, limit=100))
async def same(number: int) -> int:
    return number
"""
    run = await start(NUMBERS + source, "6")
    assert [turn.text for turn in (await run.result()).turns[1:]] == list("012345")
    pending = most = 0
    for event in (await run.handle.fetch_history()).events:
        pending += event.HasField("activity_task_scheduled_event_attributes")
        pending -= event.HasField("activity_task_completed_event_attributes")
        most = max(most, pending)
    assert most == 2


async def test_a_result_that_grows_too_large_keeps_its_turns_and_starts_no_more(start, shop):
    source = """
@graph_node("g", after=edge_from(numbers).each(list, limit=1))
async def page(number: int) -> list[str]:
    calls.append(number)
    return ["x" * 100_000]
"""
    run = await start(NUMBERS + source, "10000")
    result = await failure_of(run.result(), "page#4:page/function/1, the run's result needs")
    assert [turn.item for turn in result.turns] == [None, 0, 1, 2, 3]
    assert shop.module.calls == [0, 1, 2, 3, 4]


async def test_an_output_that_fits_is_kept_after_one_that_did_not(start, shop):
    source = """
@graph_node("g")
async def large() -> str:
    return "x" * 600_000

@graph_node("g")
async def small() -> str:
    while not calls:
        await asyncio.sleep(0.02)
    return "kept"
"""
    run = await start(source)
    await until_event(run, "activity_task_completed")
    shop.module.calls.append("large is over")
    result = await failure_of(run.result(), "large:large/function/1, the run's result needs")
    assert [turn.text for turn in result.turns] == ["kept"]


async def test_parallel_chains_with_instant_replies_replay(start, project):
    source, script = "", {}
    for chain in "abcd":
        script[chain.upper()] = [chain]
        source += f"""
@graph_node("g")
async def {chain}_first(text: str) -> str: return text

@agent(instructions="Go.")
@graph_node("g", after={chain}_first)
class {chain.upper()}: ...

@graph_node("g", after={chain.upper()})
async def {chain}_last(text: str) -> str: return text
"""
    source += """
@graph_node("g", after=[a_last, b_last, c_last, d_last])
async def end(texts: list[str]) -> str: return "".join(texts)
"""
    # With no cache, the worker replays the run for each of its steps.
    run = await start(source, script=script, max_cached_workflows=0)
    assert (await asyncio.wait_for(run.result(), 60)).text == "abcd"
    saved = await save_history(run, project)
    replays = (asyncio.to_thread(replay, project, saved, seed) for seed in (1, 2))
    assert await asyncio.gather(*replays) == [{"history_v2/run": "NoneType", "calls": "0"}] * 2
