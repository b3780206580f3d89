"""Delegates, people, moderators and subworkflows give the same result as in one process."""

import asyncio
from collections import Counter

import pytest

from needlr_core import WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.core.temporal import teams
from tests.core.temporal.support import TWICE, add_graphs, failure_of, replay, save_history
from tests.support.openai_server import OpenAIServer

pytestmark = pytest.mark.temporal


def outline(result):
    """The turns without the ids of their tool calls, which the model's server counts up."""
    return [
        (turn.agent_id, turn.parent, turn.text, [(c.name, c.arguments) for c in turn.tool_calls])
        for turn in result.turns
    ]


async def test_nested_approvals_and_questions_survive_a_killed_worker(cluster, shop, project):
    case = add_graphs(project, teams.SOURCE).case
    with OpenAIServer(teams.reply_to) as here:
        factory = WorkflowFactory(here.client(), packages="shop")
        paused = await run_workflow(case(factory), "Refund")
        said = teams.responses(paused.pending, paused.questions)
        local = await run_workflow(case(factory), previous=paused, **said)

    with OpenAIServer(teams.reply_to) as there:
        first = await cluster.spawn(there.url, heartbeat_seconds=60)
        run = await cluster.start(case, "Refund")
        requests = await run.pending()
        first.kill()
        await first.wait()
        questions = await run.questions()
        assert [(each.agent_id, each.text) for each in questions] == [
            ("Manager", "Refund"),
            ("Customer", "Which card?"),
        ]
        said = teams.responses(requests, questions)
        await asyncio.gather(run.decide(**said), cluster.spawn(there.url, heartbeat_seconds=60))
        durable = await asyncio.wait_for(run.result(), 120)

    for part in ("refunded 70", "Too old.", "Visa"):
        assert part in durable.text
    assert outline(durable) == outline(local)
    assert (durable.stop_reason, durable.usage) == (local.stop_reason, local.usage)
    calls = [line.split()[1:] for line in project.read("tools.log").splitlines()]
    assert sorted(calls) == sorted([name, str(value)] for name, value in shop.module.calls)
    replies = [Counter(map(str, map(teams.reply_to, each.requests))) for each in (here, there)]
    assert replies[1] == replies[0]
    saved = await save_history(run, project)
    outcome = await asyncio.to_thread(replay, project, saved, seed=1)
    assert outcome == {"history_v2/run": "NoneType", "calls": "0"}


DEEP = """
from agent_framework import tool
from needlr_core import *
from needlr_core.temporal import idempotency_key
from .agents import calls

@graph_node("inner")
def stamp(task: str) -> str:
    calls.append(("stamp", idempotency_key()))
    if task == "flaky" and len(calls) == 1:
        raise OSError("Try again")
    return task

@tool
def note() -> str:
    calls.append(("note", idempotency_key()))
    return "noted"

@agent(instructions="Go.", tools=[note])
@graph_node("inner", after=stamp)
class Scribe: ...

@subworkflow(graph="inner")
class Records: ...

@agent(instructions="Go.")
@delegates_to(Records)
@delegates_to(Scribe)
class Boss: ...

def boss(factory):
    return factory.create_delegation_workflow(Boss)
"""


def scribe(request):
    return "Noted." if request.messages[-1].role == "tool" else tool_call("note")


@pytest.fixture
def boss(shop, project):
    return add_graphs(project, DEEP).boss


@pytest.mark.parametrize("cached", [100, 0], ids=["cached", "replayed at every step"])
async def test_each_call_at_any_depth_has_its_own_key(cluster, boss, shop, cached):
    asks = [delegate(name, "Same") for name in ("Records", "Records", "Scribe", "Scribe")]
    model = ScriptedChatClient({"Boss": [asks, asks, "Done."], "Scribe": scribe})
    await cluster.serve(model, workflows=[boss], max_cached_workflows=cached)
    result = await cluster.run(boss, "Go")
    in_records = [("stamp", "Records"), ("Scribe", "Records"), ("Records", "Boss")]
    one_reply = in_records * 2 + [("Scribe", "Boss")] * 2
    assert [(each.agent_id, each.parent) for each in result.turns[:-1]] == one_reply * 2
    assert len(shop.module.calls) == len({key for _, key in shop.module.calls}) == 12


async def test_a_policy_names_a_function_of_a_subworkflow(cluster, boss, shop):
    model = ScriptedChatClient({"Boss": [delegate("Records", "flaky"), "Done."], "Scribe": ["Ok"]})
    await cluster.serve(model, workflows=[boss], tools={"stamp": TWICE})
    assert (await cluster.run(boss, "Go")).text == "Done."
    first, second = shop.module.calls
    assert first == second


async def test_a_failure_at_depth_is_resumed_with_nothing_repeated(cluster, boss, shop):
    script = {
        "Boss": [delegate("Records", "File it"), "Done."],
        "Scribe": [tool_call("note"), TypeError("No model"), "Noted."],
    }
    await cluster.serve(model := ScriptedChatClient(script), workflows=[boss])
    failed = await failure_of(cluster.run(boss, "Go"), "Scribe.*No model")
    result = await cluster.run(boss, previous=failed)
    assert [each.text for each in result.turns] == ["File it", "Noted.", "Noted.", "Done."]
    assert [name for name, _ in shop.module.calls] == ["stamp", "note"]
    assert len(model.requests) == 5


async def test_a_delegate_that_says_too_much_leaves_the_finished_turns(cluster, boss):
    script = {
        "Boss": [delegate("Scribe", "Short"), delegate("Scribe", "Long"), "Done."],
        "Scribe": ["Noted.", "x" * 550_000],
    }
    await cluster.serve(ScriptedChatClient(script), workflows=[boss])
    failed = await failure_of(cluster.run(boss, "Go"), "the limit for a payload")
    assert [each.text for each in failed.turns] == ["Noted."]
