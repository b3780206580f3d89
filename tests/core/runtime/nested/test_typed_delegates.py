"""A delegate that is a graph whose root takes a model."""

import json
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, PositiveInt, RootModel

from needlr_core import (
    WorkflowFactory,
    WorkflowResult,
    agent,
    delegates_to,
    graph_node,
    human,
    run_workflow,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.core.runtime.state.record_runs import FIXTURES
from tests.support import pricing
from tests.support.runs import results_in, run_streamed, stored


class Order(BaseModel):
    count: PositiveInt
    id: UUID = Field(default_factory=uuid4)


class Job(BaseModel):
    task: str
    parts: list["Job"] = []


def asking(model, *replies, waits=False):
    """A workflow in which Lead asks Check, the client, and the values that the root gets."""
    given = []

    @graph_node("check")
    def start(value: model) -> str:
        given.append(value)
        return "Checked."

    @subworkflow(graph="check")
    class Check: ...

    @agent
    @delegates_to(Check)
    class Lead: ...

    people = [graph_node("check", after=start)(human(type("Boss", (), {})))] if waits else []
    client = ScriptedChatClient({Lead: [*replies, "Done."]})
    factory = WorkflowFactory(client, agents=[start, Check, Lead, *people])
    return factory.create_delegation_workflow(Lead), client, given


@pytest.mark.parametrize("run", [run_workflow, run_streamed])
@pytest.mark.parametrize(
    ("value", "arguments"),
    [
        (Order(count=2), ["count", "id"]),
        (Job(task="a", parts=[Job(task="b")]), ["task", "parts"]),
        (RootModel[list[int]]([1]), ["value"]),
        (RootModel[dict[str, int]]({"value": 1}), ["value"]),
    ],
)
async def test_it_is_asked_with_its_model(value, arguments, run):
    workflow, client, given = asking(type(value), delegate("Check", value))
    assert (await run(workflow, "Go.")).text == "Done."
    (offered,) = client.requests[0].options["tools"]
    assert (set(offered.parameters()["properties"]), given) == (set(arguments), [value])


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"count": 0}, "count: Input should be greater than 0"),
        ({}, "count: Field required"),
        ({"task": "Two, please."}, "takes no `task`"),
    ],
)
async def test_bad_arguments_go_back_to_the_model(arguments, problem):
    calls = tool_call("ask_check", **arguments), tool_call("ask_check", count=2)
    workflow, client, given = asking(Order, *calls)
    result = await run_workflow(workflow, "Go.")
    assert problem in results_in(client.requests[1])[0]
    assert [call.failed for call in result.turns[-1].tool_calls] == [True, False]
    assert [order.count for order in given] == [2]


async def test_it_runs_once_across_a_pause_although_a_default_is_random():
    workflow, _, given = asking(Order, tool_call("ask_check", count=2), waits=True)
    paused = stored(await run_workflow(workflow, "Go."))
    result = await run_workflow(workflow, previous=paused, answers={paused.questions[0].id: "Yes."})
    assert (result.text, len(given)) == ("Done.", 1)


async def test_a_call_that_has_the_json_as_its_task_goes_on():
    workflow, _, given = asking(Order, delegate("Check", json.dumps({"count": 2})), waits=True)
    paused = stored(await run_workflow(workflow, "Go."))
    result = await run_workflow(workflow, previous=paused, answers={paused.questions[0].id: "Yes."})
    assert (result.text, [order.count for order in given]) == ("Done.", [2])


async def test_a_pause_of_format_2_goes_on():
    paused = WorkflowResult.from_json((FIXTURES / "result_v2/typed_delegate.json").read_text())
    workflow = pricing.factory_with("Sold.").create_delegation_workflow(pricing.Seller)
    result = await run_workflow(workflow, previous=paused, answers={paused.questions[0].id: "Yes."})
    assert [turn.text for turn in result.turns] == ["60", "Yes.", "Yes.", "Sold."]
