"""`Returns[T]` where `T` is no pydantic model."""

from collections.abc import Callable
from typing import Literal, TypeVar

import pytest

from needlr_core import (
    Returns,
    WorkflowFactory,
    agent,
    edge_from,
    graph_node,
    human,
    run_workflow,
    sequence_member,
    subworkflow,
)
from needlr_core.testing import RecordedChatClient, ScriptedChatClient
from tests.support.output_types import EXAMPLES, Claim, Level, each_example, returning
from tests.support.runs import run_streamed, stored


def alone(cls, client, *others, **options):
    return WorkflowFactory(client, agents=others).create_sequential_workflow(cls, **options)


@each_example
@pytest.mark.parametrize("run", [run_workflow, run_streamed])
async def test_a_reply_is_corrected_recorded_and_stored(annotation, text, value, run, tmp_path):
    typed, path = agent(returning(annotation)), tmp_path / "recording.json"
    script = ScriptedChatClient({typed: ["[[", f"```json\n{text}\n```"]})
    await run(alone(typed, RecordedChatClient(path, record=script)), "Go.")
    result = stored(await run(alone(typed, RecordedChatClient(path)), "Go."))
    assert (result.text, result.output_of(typed), len(script.requests)) == (text, value, 2)
    assert type(result.output_of(typed)) is type(value)


async def answered(person, answer):
    workflow = alone(person, ScriptedChatClient({}))
    paused = stored(await run_workflow(workflow, "Go."))
    return await run_workflow(workflow, previous=paused, answers={paused.questions[0].id: answer})


@each_example
async def test_a_person_gives_the_value_or_its_json(annotation, text, value):
    person = human(returning(annotation))
    for answer in (value, text):
        result = await answered(person, answer)
        assert (result.text, result.output_of(person)) == (text, value)


async def test_a_person_is_told_which_words_are_allowed():
    with pytest.raises(ValueError, match="'low' or 'high'"):
        await answered(human(returning(Level)), "medium")


@each_example
@pytest.mark.parametrize("source", ["agent", "function"])
async def test_a_subworkflow_passes_the_value_on(annotation, text, value, source):
    def inner() -> annotation:
        return value

    member = graph_node("inner")(inner if source == "function" else agent(returning(annotation)))
    team = graph_node("outer")(subworkflow(graph="inner")(returning(annotation, "Team")))
    factory = WorkflowFactory(ScriptedChatClient(lambda _: text), agents=[member, team])
    result = stored(await run_workflow(factory.create_graph_workflow("outer"), "Go."))
    assert (result.text, result.output_of(team)) == (text, value)


@pytest.mark.parametrize(
    ("annotation", "said", "value"),
    [(str, '"Yes"', '"Yes"'), (str, "42", "42"), (Level, "high", Level.HIGH), (int, "42", 42)],
)
async def test_a_subworkflow_reads_plain_text_as_its_type(annotation, said, value):
    member = sequence_member("inner", 1)(agent(type("Plain", (), {})))
    team = graph_node("outer")(subworkflow(pipeline="inner")(returning(annotation)))
    factory = WorkflowFactory(ScriptedChatClient({member: [said]}), agents=[member, team])
    result = await run_workflow(factory.create_graph_workflow("outer"), "Go.")
    assert result.output_of(team) == value


async def test_an_edge_maps_over_a_list_with_a_quoted_type():
    @agent
    @graph_node("claims")
    class Lister(Returns[list["Claim"]]): ...

    @graph_node("claims", after=edge_from(Lister).each(lambda claims: claims))
    def pay(claim: Claim) -> int:
        return claim.amount

    client = ScriptedChatClient({Lister: [EXAMPLES["list"].text]})
    workflow = WorkflowFactory(client, agents=[Lister, pay]).create_graph_workflow("claims")
    assert (await run_workflow(workflow, "Go.")).outputs_of(pay) == [7, 8]


@pytest.mark.parametrize("run", [run_workflow, run_streamed])
async def test_an_output_guard_changes_the_value(run):
    typed = agent(returning(list[Literal["secret", "hidden"]]))
    guards = [lambda text: text.replace("secret", "hidden")]
    workflow = alone(typed, ScriptedChatClient({typed: ['["secret"]']}), output_guards=guards)
    result = await run(workflow, "Go.")
    assert result.output_of(typed) == ["hidden"]
    assert "secret" not in result.to_json()


class Socket: ...


@pytest.mark.parametrize("role", [agent, human])
@pytest.mark.parametrize(
    "annotation", [Socket, list[Socket], Callable[[], int], "Missing", list[TypeVar("Item")]]
)
def test_a_type_that_cannot_be_stored_is_refused_when_built(role, annotation):
    with pytest.raises(TypeError, match="Typed: Returns takes a type that pydantic can store"):
        alone(role(returning(annotation)), ScriptedChatClient({}))
