"""Work that a loop refused, or that a subworkflow did not finish, never passes as done."""

import asyncio
from itertools import count

import pytest

from needlr_core import (
    KeywordTerminationCondition,
    StopReason,
    WorkflowFactory,
    WorkflowResult,
    WorkflowRunError,
    agent,
    agent_termination_condition,
    delegates_to,
    edge_from,
    graph_node,
    group_chat_member,
    loops_to,
    output_of,
    run_workflow,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient, delegate
from tests.support.graphs import graph, node, step
from tests.support.projects import REPOSITORY
from tests.support.runs import failure_of, results_in, speakers, stored


def refusing(name, head, **options):
    """A node that sends its loop back for as long as it may."""
    options.setdefault("after", head)
    return loops_to("g", head, when=lambda _: True, max_rounds=2)(step(name, **options))


@pytest.mark.parametrize(
    "edge",
    [
        lambda write, judge: judge,
        lambda write, judge: edge_from(judge).each(str.split),
        lambda write, judge: write,
        lambda write, judge: edge_from(write).when(bool),
        lambda write, judge: [write, judge],
    ],
    ids=["plain", "each", "from the head", "tested, from the head", "a join of both"],
)
async def test_no_other_edge_leaves_a_refused_loop(run, edge):
    write = step("write")
    judge = refusing("judge", write)
    result = await run(graph(write, judge, step("publish", after=edge(write, judge))), "Go.")
    assert speakers(result) == ["write", "judge"] * 2
    assert (result.stop_reason, result.text) == (StopReason.MAX_ITERATIONS, "")


@pytest.mark.parametrize("edge", [lambda edge: edge.otherwise(), lambda edge: edge.when(bool)])
async def test_the_looping_nodes_own_choice_leaves_it_also_after_a_resume(run, edge):
    tries = count()

    async def fail_once():
        if not next(tries):
            raise OSError("down")

    write = step("write")
    judge = refusing("judge", write)
    escalate = step("escalate", fail_once, after=edge(edge_from(judge)))
    members = write, judge, escalate, step("publish", after=write)
    result = await run(graph(*members), previous=await failure_of(run(graph(*members), "Go.")))
    assert (result.stop_reason, result.text) == (StopReason.COMPLETED, "escalate")


async def test_a_result_of_format_2_that_left_its_loop_by_a_plain_edge_goes_on(run):
    path = REPOSITORY / "tests/fixtures/result_v2/left_loop.json"
    write = step("write")
    judge = refusing("judge", write)
    workflow = graph(write, judge, step("publish", after=[write, judge], join="all"))
    result = await run(workflow, previous=WorkflowResult.from_json(path.read_text()))
    assert (result.stop_reason, result.text) == (StopReason.COMPLETED, "publish")


async def test_one_judges_approval_does_not_overrule_another(run):
    write = step("write")
    content = loops_to("g", write, when=lambda _: False, max_rounds=2)(step("content", after=write))
    publish = step("publish", after=edge_from(content).when(bool))
    result = await run(graph(write, content, refusing("legal", write), publish), "Go.")
    assert (result.stop_reason, result.text) == (StopReason.MAX_ITERATIONS, "")


@pytest.mark.parametrize(("join", "text"), [("settled", "publish"), ("all", "")])
async def test_only_a_join_of_all_is_held_back_with_the_loop(run, join, text):
    write, picture = step("write"), step("picture")
    judge = refusing("judge", write)
    publish = step("publish", after=[judge, picture], join=join)
    result = await run(graph(write, judge, picture, publish), "Go.")
    assert (result.stop_reason, result.text) == (StopReason.MAX_ITERATIONS, text)


async def is_small(value):
    return False


@pytest.mark.parametrize(
    "awaitable",
    [lambda value: is_small(value), lambda _: asyncio.Future()],  # noqa: PLW0108
    ids=["coroutine", "future"],
)
@pytest.mark.parametrize("place", ["when", "each", "loop"])
async def test_an_awaitable_is_no_verdict(run, place, awaitable):
    amount = step("amount")
    if place == "loop":
        loops_to("g", when=awaitable, max_rounds=2)(amount)
    edge = amount if place == "loop" else getattr(edge_from(amount), place)(awaitable)
    with pytest.raises(WorkflowRunError, match="returned an awaitable") as caught:
        await run(graph(amount, step("pay", after=edge)), "Go.")
    assert speakers(caught.value.result) == ["amount"]


@agent
@group_chat_member("review", order=1)
class Writer: ...


@agent
@group_chat_member("review", order=2)
@agent_termination_condition(KeywordTerminationCondition, "APPROVED")
class Reviewer: ...


@graph_node("loop", answer=True)
@loops_to("loop", when=lambda _: True, max_rounds=2)
def redraft() -> str:
    return "A bad draft."


@graph_node("gated")
def screen() -> bool:
    return False


@graph_node("gated", after=edge_from(screen).when(bool))
def reply() -> str:
    return "A reply."


INNER = Writer, Reviewer, redraft, screen, reply
unfinished = pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ({"group_chat": "review", "output_from": Writer}, "none of its stop conditions matched"),
        ({"graph": "loop"}, "it ran out of turns or rounds"),
        ({"graph": "gated"}, "its graph has no answer"),
        ({"graph": "gated", "output_from": screen}, "its graph has no answer"),
    ],
)


@unfinished
async def test_an_unfinished_subworkflow_takes_no_edge(run, declared, cause):
    @subworkflow(**declared)
    @node()
    class Inner: ...

    other = step("other")

    @node(after=[Inner, other])
    def send(draft: str = output_of(Inner)) -> str:
        return draft

    following = [
        step("plain", after=Inner),
        step("tested", after=edge_from(Inner).when(lambda _: True)),
        step("fallback", after=edge_from(Inner).otherwise()),
    ]
    client = ScriptedChatClient(lambda _: "Rejected.")
    result = stored(await run(graph(*INNER, Inner, other, send, *following, client=client), "Go."))
    assert [turn.agent_id for turn in result.turns if not turn.parent] == ["Inner", "other"]
    assert (result.stop_reason, result.text) == (StopReason.INCOMPLETE, "")
    assert (result.stopped_by.agent_id, result.stopped_by.condition) == ("Inner", cause)
    assert result.outputs_of(Inner) == []


@unfinished
async def test_its_caller_is_told(run, declared, cause):
    @subworkflow(**declared)
    class Inner: ...

    @agent
    @delegates_to(Inner)
    class Boss: ...

    script = {Writer: lambda _: "A bad draft.", Reviewer: lambda _: "Rejected."}
    client = ScriptedChatClient({Boss: [delegate(Inner, "Write."), "Sorry."], **script})
    factory = WorkflowFactory(client, agents=[*INNER, Inner, Boss])
    result = await run(factory.create_delegation_workflow(Boss), "Go.")
    assert results_in(client.requests[-1]) == [f"Error: Inner did not finish: {cause}."]
    assert (result.stop_reason, result.text) == (StopReason.INCOMPLETE, "Sorry.")


async def test_one_unfinished_item_holds_back_the_whole_map(run):
    topics = step("topics")

    @subworkflow(group_chat="review", max_iterations=2)
    @node(after=edge_from(topics).each(lambda _: ["APPROVED", "Rejected."]))
    class Inner: ...

    client = ScriptedChatClient(lambda request: request.messages[0].text)
    members = *INNER, topics, Inner, step("publish", after=Inner)
    result = await run(graph(*members, client=client), "Go.")
    assert (result.stop_reason, result.outputs_of(Inner)) == (StopReason.INCOMPLETE, ["APPROVED"])
    assert "publish" not in speakers(result)


async def test_a_chat_with_no_condition_of_its_own_ends_with_its_turns():
    members = [agent(group_chat_member("talk")(type(name, (), {}))) for name in ("Ann", "Bob")]

    @subworkflow(group_chat="talk", max_iterations=2)
    @node()
    class Talk: ...

    client, stop = ScriptedChatClient(lambda _: "Hello."), KeywordTerminationCondition("FRAUD")
    workflow = graph(*members, Talk, client=client, termination_conditions=[stop])
    result = await run_workflow(workflow, "Go.")
    assert (result.stop_reason, result.text) == (StopReason.COMPLETED, "Hello.")
