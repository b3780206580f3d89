"""Each stored field is in a fixture, and still has its effect when that fixture goes on.

The fixtures of format 2 were made with the agents below, so keep their names and edges.
Those of format 3 come from `record_runs.py`, and go on in `test_stored_fields_v3.py`.
"""

import asyncio
import dataclasses
import json

import pytest
from agent_framework import ContextProvider, tool
from pydantic import BaseModel

from needlr_core import (
    Approve,
    KeywordTerminationCondition,
    Question,
    Returns,
    StopReason,
    ToolCall,
    Turn,
    Usage,
    WorkflowFactory,
    WorkflowResult,
    WorkflowRunError,
    agent,
    delegates_to,
    edge_from,
    graph_node,
    handoffs_to,
    human,
    loops_to,
    run_workflow,
    sequence_member,
    subworkflow,
)
from needlr_core.runtime import result as result_module
from needlr_core.runtime.state import cursor
from needlr_core.testing import ScriptedChatClient
from tests.support.projects import REPOSITORY
from tests.support.runs import results_in, seen, speakers

RESULTS = REPOSITORY / "tests/fixtures/result_v2"
ALL_RESULTS = sorted(REPOSITORY.glob("tests/fixtures/result_v[2-9]/*.json"))
calls = []


class Quote(BaseModel):
    amount: int


async def look() -> str:
    calls.append("look")
    return "found"


@tool(approval_mode="always_require")
async def pay(euros: int) -> str:
    calls.append(euros)
    return "paid"


class GivesPay(ContextProvider):
    async def before_run(self, *, context, **_):
        context.extend_tools(self.source_id, [pay])


@agent(context_providers=[GivesPay("pay")])
@sequence_member("pricing", 1)
class Pricer(Returns[Quote]): ...


@agent(tools=[look], shares_tool_results=True, default_options={"model": "small"})
@handoffs_to(Pricer, with_note=True)
class Finder: ...


@graph_node("report")
@graph_node("race")
async def numbers() -> list[int]:
    calls.append("numbers")
    return [0, 2]


@graph_node("report", after=edge_from(numbers).each(lambda found: found), optional=True)
async def invert(number: int) -> float:
    calls.append("invert")
    return 1 / number


@agent
@graph_node("report", after=invert, answer=True)
@loops_to("report", when=lambda _: True, max_rounds=2)
class Drafter: ...


@graph_node("race")
async def slow() -> None:
    calls.append("slow")
    await asyncio.Event().wait()


@agent
@graph_node("report", after=numbers)
@graph_node("race", after=[slow, numbers], join="race")
@sequence_member("filing", 1)
class Filer: ...


@human
class Customer: ...


@subworkflow(pipeline="filing")
class Filing(Returns[Quote]): ...


@agent
@delegates_to(Finder)
@delegates_to(Filing)
@delegates_to(Customer)
class Lead: ...


@agent
@handoffs_to(Lead)
class Door: ...


AGENTS = [Pricer, Finder, numbers, invert, slow, Drafter, Filer, Customer, Filing, Lead, Door]


@pytest.fixture(autouse=True)
def _no_calls_yet():
    calls.clear()


def opened(name):
    return WorkflowResult.from_json((RESULTS / f"{name}.json").read_text())


def scripted(**script):
    client = ScriptedChatClient(script)
    return client, WorkflowFactory(client, agents=AGENTS)


def keys_in(data):
    """The keys that hold something, at any depth."""
    if isinstance(data, dict):
        yield from (key for key, value in data.items() if value)
        data = list(data.values())
    for item in data if isinstance(data, list) else ():
        yield from keys_in(item)


def test_every_stored_field_is_in_a_fixture():
    records = [Turn, ToolCall, Question, Usage, result_module._StoredResult] + [
        each
        for each in vars(cursor).values()
        if isinstance(each, type) and dataclasses.is_dataclass(each) and each is not cursor.Cursor
    ]
    stored = {field.name for record in records for field in dataclasses.fields(record)}
    fixtures = [json.loads(path.read_text()) for path in ALL_RESULTS]
    assert stored - set(keys_in(fixtures)) == set()


@pytest.mark.parametrize("path", ALL_RESULTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_result_is_written_again_in_the_newest_format_with_nothing_lost(path):
    opened = WorkflowResult.from_json(path.read_text())
    expected = json.loads(path.read_text(), object_hook=without_unread_keys) | {"format": 3}
    written = json.loads(opened.to_json())
    if expected.pop("answer_from", None):  # It has become the position of the answer.
        assert expected["turns"][written.pop("answer_at")]["text"] == expected["text"]
    if path.parent == RESULTS:  # Format 2 does not say that its answer is text.
        assert written.pop("answer_source", "str") == "str"
    assert written == expected
    assert WorkflowResult.from_json(opened.to_json()) == opened


def without_unread_keys(record):
    return {key: value for key, value in record.items() if key != "_has_no_model"}


async def test_a_note_shared_results_a_denial_and_a_correction():
    """Pricer gave a bad reply, was denied 1 euro, and waits to pay 2."""
    paused = opened("corrected")
    client, factory = scripted(Pricer=["Bad.", "Bad again."])

    def approve(euros):
        decisions = {paused.pending[0].id: Approve(arguments={"euros": euros})}
        workflow = factory.create_handoff_workflow(Finder)
        return run_workflow(workflow, previous=paused, decisions=decisions)

    with pytest.raises(ValueError, match="euros"):
        await approve("many")
    with pytest.raises(WorkflowRunError, match="ValidationError"):
        await approve(3)
    assert (calls, len(client.requests)) == ([3], 2)
    assert [text for _, text in seen(client.requests[0])[:4]] == [
        "Go.",
        "Finder called look({}), and got: found",
        "Finder: Over to you.",
        "Note from Finder: Be quick.",
    ]
    assert "Too little." in results_in(client.requests[0])[0]
    assert (paused.turns[0].model, paused.turns[0].handoff_note) == ("small", "Be quick.")


async def test_a_map_and_a_loop_beside_a_node_that_failed():
    _, factory = scripted(Filer=["Filed."])
    result = await run_workflow(factory.create_graph_workflow("report"), previous=opened("looped"))
    assert (result.stop_reason, result.text, calls) == (StopReason.MAX_ITERATIONS, "Second.", [])
    assert [(turn.agent_id, turn.item, turn.round, bool(turn.error)) for turn in result.turns] == [
        ("numbers", None, 1, False),
        ("Filer", None, 1, False),
        ("invert", 0, 1, True),
        ("invert", 1, 1, False),
        ("Drafter", None, 1, False),
        ("Drafter", None, 2, False),
    ]


async def test_a_finished_delegate_beside_a_subworkflow_with_no_output():
    """The condition has let Finder's turn pass, so it is not asked again."""
    _, factory = scripted(Filer=[Quote(amount=7)], Lead=["Done."])
    stop = KeywordTerminationCondition("Found")
    workflow = factory.create_delegation_workflow(Lead, termination_conditions=[stop])
    result = await run_workflow(workflow, previous=opened("tried"))
    assert speakers(result) == ["Finder", "Filer", "Filer", "Filing", "Lead"]


async def test_an_answer_that_a_deadline_held_back():
    client, factory = scripted(Lead=["Done."])
    await run_workflow(factory.create_delegation_workflow(Lead), previous=opened("answered"))
    assert results_in(client.requests[0]) == ["Seven."]


async def test_a_decision_that_a_deadline_held_back():
    _, factory = scripted(Pricer=[Quote(amount=2)])
    result = await run_workflow(factory.create_handoff_workflow(Finder), previous=opened("decided"))
    assert (result.output_of(Pricer), calls) == (Quote(amount=2), [2])


async def test_a_race_that_was_won():
    _, factory = scripted(Filer=["Filed."])
    result = await run_workflow(factory.create_graph_workflow("race"), previous=opened("raced"))
    assert (speakers(result), calls) == (["numbers", "Filer"], [])


async def test_a_delegate_that_stopped_the_run():
    stopped = opened("stopped")
    _, factory = scripted(Lead=["Welcome."])
    result = await run_workflow(factory.create_handoff_workflow(Door), "Thanks.", previous=stopped)
    assert (stopped.text, speakers(result)) == ("Found it.", ["Lead"])


async def test_a_cut_reply_whose_condition_failed():
    _, factory = scripted()
    workflow = factory.create_sequential_workflow(Filer)
    result = await run_workflow(workflow, previous=opened("unchecked"))
    assert (result.stop_reason, result.text) == (StopReason.INCOMPLETE, "Half of")


async def test_a_stage_that_is_a_workflow_and_failed():
    _, factory = scripted(Filer=["Filed."])
    stage = factory.create_sequential_workflow(Finder, Filer).as_agent(name="Stage")
    result = await run_workflow(factory.create_sequential_workflow(stage), previous=opened("stage"))
    assert (result.text, calls) == ("Filed.", [])
