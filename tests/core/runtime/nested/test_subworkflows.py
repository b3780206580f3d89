"""A whole workflow takes one turn of another."""

import pytest
from pydantic import BaseModel

from needlr_core import (
    KeywordTerminationCondition,
    Returns,
    StopReason,
    Usage,
    WorkflowRunError,
    graph_node,
    loops_to,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient, cut_off, delegate
from tests.support.graphs import forever, graph, node, step
from tests.support.runs import (
    approve_all,
    failure_of,
    nesting,
    refund,
    requests_of,
    results_in,
    seen,
    speakers,
    stored,
)

pytestmark = pytest.mark.reflected_only

PRESS = """
from pydantic import BaseModel

class Score(BaseModel):
    points: int

@agent(instructions="Check facts.")
@workflow_run_termination_condition(KeywordTerminationCondition, "FALSE")
class Checker: ...

@agent(instructions="Write.")
@group_chat_member("review", 1)
@sequence_member("score", 1)
@delegates_to(Checker)
class Writer: ...

@agent(instructions="Judge.")
@group_chat_member("review", 2)
@agent_termination_condition(KeywordTerminationCondition, "APPROVED")
class Critic: ...

@graph_node("press")
def plan(topics: str) -> str:
    return topics

@subworkflow(group_chat="review", max_iterations=4, output_from=Writer)
@graph_node("press", after=plan)
class Review: ...

@graph_node("press", after=Review)
def publish(draft: str, *, user: str = "nobody") -> str:
    return f"{user} published {draft}"

@graph_node("series")
def split(topics: str) -> list[str]:
    return topics.split()

@subworkflow(group_chat="review", max_iterations=2)
@graph_node("series", after=edge_from(split).each(lambda topics: topics))
class Each: ...

@subworkflow(graph="press")
class Press: ...

@subworkflow(pipeline="score")
class Scoring(Returns[Score]): ...

@agent(instructions="Edit.")
@delegates_to(Press)
@delegates_to(Scoring)
class Editor: ...
"""


@pytest.fixture
def press(declare):
    return declare(PRESS)


@pytest.mark.parametrize(("name", "output"), [("Pricing", "Fair."), ("Quoting", '{"amount":5}')])
async def test_as_a_delegate(office, run, name, output):
    quote = office.module.Quote(amount=5)
    client = ScriptedChatClient(
        {"Boss": [delegate(name, "Price it."), "Done."], "Pricer": [quote]}
        | {"Checker": [refund(7), "Fair."]}
    )
    paused = await run(office.delegation("Boss", client), "Secret.")
    assert (nesting(paused), paused.text) == ([("Pricer", name)], "")
    result = stored(await run(office.delegation("Boss", client), **approve_all(paused)))

    assert nesting(result) == [("Pricer", name), ("Checker", name), (name, "Boss"), ("Boss", None)]
    assert seen(requests_of(client, "Pricer")[0]) == [("user", "Price it.")]
    assert results_in(client.requests[-1]) == [output]
    assert result.output_of(getattr(office.module, name)) == ("Fair.", quote)[name == "Quoting"]
    assert result.usage == sum((turn.usage for turn in result.turns), Usage())


async def test_a_members_condition_ends_only_the_subworkflow(press, run):
    client = ScriptedChatClient({"Writer": ["a draft"], "Critic": ["APPROVED"]})
    result = await run(press.graph("press", client), "Tea")
    assert speakers(result) == ["plan", "Writer", "Critic", "Review", "publish"]
    assert (result.stop_reason, result.text) == (StopReason.COMPLETED, "nobody published a draft")
    assert seen(client.requests[0]) == [("user", "Tea"), ("user", "plan: Tea")]
    assert [each.text for each in result.history] == ["Tea", result.text]


async def test_the_outer_conditions_see_the_turn_that_ends_a_subworkflow(press, run):
    client = ScriptedChatClient({"Writer": ["a draft"], "Critic": ["APPROVED but FRAUD"]})
    stop = KeywordTerminationCondition("FRAUD")
    result = stored(await run(press.graph("press", client, termination_conditions=[stop]), "Tea"))
    assert speakers(result) == ["plan", "Writer", "Critic"]
    assert (result.stop_reason, result.text) == (StopReason.CONDITION, "APPROVED but FRAUD")


async def test_a_delegate_that_ends_a_subworkflow_gives_its_answer(press, run):
    client = ScriptedChatClient({"Writer": [delegate("Checker", "True?")], "Checker": ["FALSE"]})
    result = await run(press.graph("series", client), "Tea")
    assert nesting(result) == [("split", None), ("Checker", "Writer"), ("Each", None)]
    assert (result.stop_reason, result.text) == (StopReason.COMPLETED, "FALSE")


async def test_output_from_a_member_that_gave_none_fails(press, run):
    client = ScriptedChatClient({"Writer": [delegate("Checker", "True?")], "Checker": ["FALSE"]})
    with pytest.raises(WorkflowRunError, match=r"Review failed .* Writer had given no output"):
        await run(press.graph("press", client), "Tea")


async def test_the_turns_of_a_mapped_subworkflow_carry_their_item(press, run):
    client = ScriptedChatClient(lambda request: f"{request.messages[0].text} APPROVED")
    result = await run(press.graph("series", client), "Tea Milk")
    assert [(each.agent_id, each.item, each.text) for each in result.turns[1:]] == [
        (agent_id, item, f"{text} APPROVED")
        for item, text in enumerate(["Tea", "Milk"])
        for agent_id in ("Writer", "Critic", "Each")
    ]


async def test_subworkflows_nest_and_share_the_request_data(press, run):
    client = ScriptedChatClient(
        {"Editor": [delegate("Press", "Tea"), "Out."], "Writer": ["one", "two"]}
        | {"Critic": ["No.", OSError("down"), "APPROVED"]}
    )
    data = {"function_invocation_kwargs": {"user": "Ann"}}
    failed = await failure_of(run(press.delegation("Editor", client), "Go.", **data))
    result = await run(press.delegation("Editor", client), previous=failed, **data)
    assert nesting(result) == [
        *[("plan", "Press"), *[("Writer", "Review"), ("Critic", "Review")] * 2],
        *[("Review", "Press"), ("publish", "Press"), ("Press", "Editor"), ("Editor", None)],
    ]
    assert results_in(client.requests[-1]) == ["Ann published two"]
    assert result.stop_reason is StopReason.COMPLETED


async def test_an_answer_of_the_wrong_type_fails_and_a_retry_starts_again(press, run):
    client = ScriptedChatClient(
        {
            "Editor": [delegate("Scoring", "Tea"), "Out."],
            "Writer": [cut_off("ten"), '{"points": 10}'],
        }
    )
    failed = await failure_of(run(press.delegation("Editor", client), "Go."))
    result = await run(press.delegation("Editor", client), previous=failed)
    assert result.output_of(press.module.Scoring).points == 10
    assert result.usage.output_tokens == 5
    assert [each.text for each in failed.turns] == ["ten"]  # Its tools may have run.
    assert speakers(result) == ["Writer", "Writer", "Scoring", "Editor"]
    assert result.usage == sum((turn.usage for turn in result.turns), Usage())
    assert result.stop_reason is StopReason.COMPLETED


class Score(BaseModel):
    points: int


@pytest.mark.parametrize("value", [Score(points=3), {"points": 3}, '{"points": 3}'], ids=type)
async def test_a_functions_output_becomes_the_typed_output(run, value):
    @graph_node("inner")
    def score() -> type(value):
        return value

    @subworkflow(graph="inner")
    @node()
    class Scoring(Returns[Score]): ...

    assert stored(await run(graph(score, Scoring), "Go.")).output_of(Scoring) == Score(points=3)


async def test_a_subworkflow_that_times_out_keeps_its_finished_nodes(run):
    ran = []

    @graph_node("inner")
    async def first() -> None:
        ran.append("first")

    @graph_node("inner", after=first, repeatable=True)
    async def second() -> None:
        ran.append("second")
        if ran.count("second") == 1:
            await forever()

    @subworkflow(graph="inner")
    @node(timeout=0.3)
    class Inner: ...

    failed = await failure_of(run(graph(first, second, Inner), "Go."))
    result = await run(graph(first, second, Inner), previous=failed)
    assert (speakers(result), ran) == (["first", "second", "Inner"], ["first", "second", "second"])


async def test_an_inner_root_gets_this_runs_messages_and_is_never_left_with_none(run):
    got = []

    @graph_node("inner")
    async def root(message: str) -> str:
        got.append(message)
        return "draft"

    @subworkflow(graph="inner")
    @node()
    @loops_to("g", when=lambda _: len(got) == 2, max_rounds=2)
    class Inner: ...

    members = root, Inner, step("last", after=Inner)
    first = await run(graph(*members), "one")
    await run(graph(*members), "two", previous=stored(first))
    assert got == ["one", "two", "two\ndraft"]
