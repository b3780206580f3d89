"""Which outputs of a graph are its answer."""

import json

import pytest
from agent_framework import AgentResponse, Content, Message, agent_middleware
from pydantic import BaseModel

from needlr_core import (
    Returns,
    StopReason,
    WorkflowResult,
    WorkflowRunError,
    agent,
    edge_from,
    graph_node,
    loops_to,
    run_workflow,
    sent_back,
    sequence_member,
    subworkflow,
)
from tests.support.graphs import broken, graph, node, step
from tests.support.projects import REPOSITORY
from tests.support.runs import stored


def never(source):
    return edge_from(source).when(lambda _: False)


def fork():
    writer = step("writer")
    return writer, step("lawyer", after=writer), step("editor", after=writer)


async def test_the_end_nodes_are_joined(run):
    result = stored(await run(graph(*fork()), "Go."))
    assert (result.stop_reason, result.text) == (StopReason.COMPLETED, "editor\n\nlawyer")
    assert [(message.author_name, message.text) for message in result.history[1:]] == [
        ("editor", "editor"),
        ("lawyer", "lawyer"),
    ]


async def test_an_agent_and_a_subworkflow_give_the_same_answer(run):
    @subworkflow(graph="g")
    @graph_node("outer")
    class Inner: ...

    outer = graph(*fork(), Inner, name="outer")
    assert (await run(outer, "Go.")).text == "editor\n\nlawyer"
    assert (await graph(*fork()).as_agent().run("Go.")).text == "editor\n\nlawyer"


async def test_a_map_gives_every_item_and_may_have_none(run):
    @node()
    def words(message: str) -> list[str]:
        return message.split()[1:]

    @node(after=edge_from(words).each(list))
    def shout(word: str) -> str:
        return word.upper()

    assert (await run(graph(words, shout), "Say b a")).text == "B\n\nA"
    empty = await run(graph(words, shout), "Say")
    assert (empty.stop_reason, empty.text) == (StopReason.COMPLETED, "")


async def test_a_function_that_returns_none_is_no_end_node(run):
    writer = step("writer")

    @node(after=writer)
    def save() -> None: ...

    assert (await run(graph(writer, save), "Go.")).text == "writer"


@pytest.mark.parametrize(("is_edited", "text"), [(True, "editor"), (False, "writer")])
async def test_an_answer_replaces_one_upstream_of_it(run, is_edited, text):
    writer = step("writer", answer=True)
    check = step("check", after=writer)
    editor = step("editor", after=edge_from(check).when(lambda _: is_edited), answer=True)
    result = await run(graph(writer, check, editor), "Go.")
    assert (result.stop_reason, result.text) == (StopReason.COMPLETED, text)


async def test_only_the_last_round_answers(run):
    @node()
    def head(back=sent_back()) -> int:
        return len(back) + 1

    @node(after=head, answer=True)
    @loops_to("g", head, when=lambda number: number < 3, max_rounds=5)
    def tail(number: int) -> int:
        return number

    first_only = step("first_only", after=edge_from(head).when(lambda n: n == 1), answer=True)
    loops_to("g", head, when=lambda _: False, max_rounds=5)(first_only)
    assert (await run(graph(head, tail, first_only), "Go.")).text == "3"


@pytest.mark.parametrize("cause", ["was skipped", "failed"])
async def test_a_gate_is_not_the_answer(run, cause):
    gate = step("gate")
    helper = step("helper", broken, after=gate if cause == "failed" else never(gate), optional=True)
    result = stored(await run(graph(gate, helper), "Go."))
    assert (result.stop_reason, result.text, len(result.history)) == (StopReason.INCOMPLETE, "", 1)
    assert result.stopped_by.agent_id == "helper"
    assert result.stopped_by.condition == f"it {cause}, so the graph has no answer"


async def test_a_no_with_its_own_end_node_completes(run):
    gate = step("gate")
    members = gate, step("yes", after=never(gate)), step("no", after=edge_from(gate).otherwise())
    result = await run(graph(*members), "Go.")
    assert (result.stop_reason, result.text) == (StopReason.COMPLETED, "no")


@agent_middleware
async def paint(context, call_next):
    image = Content.from_data(b"\x89PNG", "image/png")
    context.result = AgentResponse(messages=[Message("assistant", [image])])


@pytest.mark.parametrize("inner", [None, {"graph": "g"}, {"pipeline": "studio"}])
async def test_an_image_stays_in_the_history(inner):
    @agent(middleware=[paint])
    @node()
    @sequence_member("studio", 1)
    class Painter: ...

    workflow = graph(Painter)
    if inner:
        studio = subworkflow(**inner)(graph_node("outer")(type("Studio", (), {})))
        workflow = graph(Painter, studio, name="outer")
    result = stored(await run_workflow(workflow, "Paint a lamp."))
    assert [content.media_type for content in result.history[-1].contents] == ["image/png"]


class Score(BaseModel):
    points: int


async def test_a_typed_subworkflow_needs_one_output(run):
    @node()
    def low() -> Score:
        return Score(points=1)

    @node()
    def high() -> Score:
        return Score(points=9)

    @subworkflow(graph="g")
    @graph_node("outer")
    class Scoring(Returns[Score]): ...

    with pytest.raises(WorkflowRunError, match=r"takes one output, but .* has 2, from high, low"):
        await run(graph(low, high, Scoring, name="outer"), "Go.")


@pytest.mark.parametrize(
    "path",
    sorted(REPOSITORY.glob("tests/fixtures/result_v[12]/*.json")),
    ids=lambda path: path.stem,
)
def test_an_old_result_keeps_its_text(path):
    assert WorkflowResult.from_json(path.read_text()).text == json.loads(path.read_text())["text"]
