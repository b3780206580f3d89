"""A subworkflow as a stage, a member of a chat or the target of a handoff."""

import asyncio

import pytest
from pydantic import BaseModel

from needlr_core import (
    KeywordTerminationCondition,
    Limits,
    Returns,
    StopReason,
    TopologyError,
    WorkflowFactory,
    WorkflowResult,
    WorkflowRunError,
    agent,
    delegates_to,
    edge_from,
    graph_node,
    group_chat_member,
    handoffs_to,
    idempotency_key,
    loops_to,
    run_workflow,
    sequence_member,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient, delegate, handoff
from tests.core.runtime.state.record_runs import FIXTURES, staged
from tests.support.runs import (
    approve_all,
    failure_of,
    limit_of,
    nesting,
    requests_of,
    run_streamed,
    seen,
    stored,
)

each_place = pytest.mark.parametrize("place", ["pipeline", "listed", "chat", "handoff"])


class Order(BaseModel):
    count: int


def plain(name, *bases):
    return type(name, bases, {})


class Desk:
    """Front speaks first, and then Team, which stands for the workflow "inner"."""

    def __init__(self, place, *inner, team=None, kind="graph", **script):
        self.place, self.front = place, agent(plain("Front"))
        self.team = subworkflow(**{kind: "inner"})(team or plain("Team"))
        for order, member in enumerate([self.front, self.team]):
            if place in ("pipeline", "chat"):
                (sequence_member if place == "pipeline" else group_chat_member)("desk", order)(
                    member
                )
        said = "Over to you."
        if place == "handoff":
            handoffs_to(self.team, with_note=True)(self.front)
            said = handoff(self.team, "Over to you.")
        elif place == "delegate":
            delegates_to(self.team)(self.front)
        self.client = ScriptedChatClient({"Front": lambda _: said, **script})
        self.factory = WorkflowFactory(self.client, agents=[self.front, self.team, *inner])

    def workflow(self, **options):
        match self.place:
            case "pipeline":
                return self.factory.create_sequential_workflow("desk", **options)
            case "listed":
                return self.factory.create_sequential_workflow(self.front, self.team, **options)
            case "chat":
                return self.factory.create_group_chat_workflow("desk", max_iterations=2, **options)
            case "handoff":
                return self.factory.create_handoff_workflow(self.front, **options)
        return self.factory.create_delegation_workflow(self.front, **options)


def echo():
    @graph_node("inner")
    def root(message: str) -> str:
        return message

    return root


def with_two_agents(place):
    inner = [sequence_member("inner", n)(agent(plain(name))) for n, name in enumerate("AB")]
    return Desk(place, *inner, kind="pipeline", A=["a secret draft"], B=["the secret"])


@each_place
async def test_it_gets_the_messages_of_this_run_only(place):
    desk = Desk(place, echo())
    first = await run_workflow(desk.workflow(), "One.")
    second = await run_workflow(desk.workflow(), "Two.", previous=stored(first))
    assert (first.text, second.text) == ("One.\nFront: Over to you.", "Two.\nFront: Over to you.")
    assert nesting(second) == [("Front", None), ("root", "Team"), ("Team", None)]


async def test_a_first_handoff_in_a_later_run_does_not_give_earlier_messages():
    desk = Desk("handoff", echo(), Front=["Hello.", handoff("Team", "Go.")])
    first = await run_workflow(desk.workflow(), "One.")
    second = await run_workflow(desk.workflow(), "Two.", previous=stored(first))
    assert second.text == "Two.\nFront: Go."


@each_place
@pytest.mark.parametrize("run", [run_workflow, run_streamed])
async def test_only_its_own_turn_is_public_and_guarded(place, run):
    desk = with_two_agents(place)
    result = await run(desk.workflow(output_guards=[lambda t: t.replace("secret", "*")]), "Go.")
    assert [(turn.text, turn.is_public) for turn in result.turns[1:]] == [
        ("a secret draft", False),
        ("the secret", False),
        ("the *", True),
    ]
    assert [message.text for message in result.history if "secret" in message.text] == []
    assert seen(requests_of(desk.client, "A")[0])[-1] == ("user", "Front: Over to you.")


@each_place
async def test_a_plain_run_gives_its_output(place):
    outputs = (await with_two_agents(place).workflow().run("Go.")).get_outputs()
    assert outputs[-1].text == "the secret"
    assert "draft" not in "".join(output.text for output in outputs)


@each_place
async def test_it_goes_on_after_a_limit(place):
    desk = with_two_agents(place)
    stopped = await run_workflow(desk.workflow(limits=Limits(model_calls=2)), "Go.")
    assert "model_calls" in limit_of(stopped)
    result = await run_workflow(desk.workflow(), previous=stored(stopped))
    assert (result.text, len(desk.client.requests)) == ("the secret", 3)


@each_place
async def test_a_condition_of_the_run_sees_its_members(place):
    conditions = [KeywordTerminationCondition("draft")]
    workflow = with_two_agents(place).workflow(termination_conditions=conditions)
    result = await run_workflow(workflow, "Go.")
    assert (result.stop_reason, result.stopped_by.agent_id) == (StopReason.CONDITION, "A")


def endless():
    root = echo()

    @graph_node("inner", after=root)
    @loops_to("inner", root, when=lambda _: True, max_rounds=1)
    def judge(text: str) -> str:
        return "Not yet."

    return root, judge


@each_place
async def test_one_that_does_not_finish_ends_the_run(place):
    result = await run_workflow(Desk(place, *endless()).workflow(), "Go.")
    assert (result.stop_reason, result.stopped_by.agent_id) == (StopReason.INCOMPLETE, "Team")
    assert "Not yet." not in [result.text, *(message.text for message in result.history)]


async def test_no_stage_runs_after_one_that_does_not_finish_at_any_depth():
    desk, last = Desk("pipeline", *endless()), agent(plain("Last"))
    outer = subworkflow(pipeline="desk")(plain("Outer"))
    result = await run_workflow(desk.factory.create_sequential_workflow(outer, last), "Go.")
    assert (result.stop_reason, result.turns[-1].agent_id) == (StopReason.INCOMPLETE, "Outer")
    assert "Team did not finish" in result.turns[-1].error


@pytest.mark.parametrize("previous_only", [False, True])
async def test_a_typed_root_gets_the_model_of_the_stage_before(previous_only):
    @graph_node("inner")
    def double(order: Order) -> int:
        return order.count * 2

    desk = Desk("pipeline", double, Front=[Order(count=4)])
    result = await run_workflow(desk.workflow(previous_only=previous_only), Order(count=1))
    assert result.text == "8"


@each_place
async def test_a_typed_root_does_not_get_a_model_from_before_the_latest_message(place):
    @graph_node("inner")
    def double(order: Order) -> int:
        return order.count * 2

    with pytest.raises(WorkflowRunError, match="model Order, but the latest message, from Front,"):
        await run_workflow(Desk(place, double).workflow(), Order(count=1))


async def test_a_typed_root_does_not_take_only_the_last_output_of_a_map():
    @graph_node("inner")
    def double(order: Order) -> int:
        return order.count * 2

    @graph_node("outer")
    def counts() -> list[int]:
        return [1, 2]

    @graph_node("outer", after=edge_from(counts).each(list))
    def order(count: int) -> Order:
        return Order(count=count)

    @subworkflow(graph="inner")
    @graph_node("outer", after=order)
    class Team: ...

    factory = WorkflowFactory(ScriptedChatClient({}), agents=[double, counts, order, Team])
    with pytest.raises(WorkflowRunError, match="takes one Order, but order gave several"):
        await run_workflow(factory.create_graph_workflow("outer"), "Go.")


def team_after_two_orders(wiring):
    """`wiring` gets two nodes that each give an order, and returns the team's options."""

    @graph_node("inner")
    def double(order: Order) -> int:
        return order.count * 2

    @graph_node("outer")
    def first() -> Order:
        return Order(count=1)

    @graph_node("outer", after=first)
    def second() -> Order:
        return Order(count=2)

    @subworkflow(graph="inner")
    @graph_node("outer", **wiring(first, second))
    class Team: ...

    factory = WorkflowFactory(ScriptedChatClient({}), agents=[double, first, second, Team])
    return factory.create_graph_workflow("outer")


@pytest.mark.parametrize(
    "wiring",
    [
        lambda first, second: {"after": [first, second], "join": "all"},
        lambda first, second: {"after": second, "sees": [first]},
    ],
)
def test_a_typed_root_that_is_sure_to_have_two_sources_is_refused(wiring):
    with pytest.raises(TopologyError, match="Team takes one Order, but gets the outputs of"):
        team_after_two_orders(wiring)


async def test_a_typed_root_fails_if_two_of_its_edges_are_taken():
    workflow = team_after_two_orders(lambda *both: {"after": both})
    with pytest.raises(WorkflowRunError, match="got the outputs of first and second"):
        await run_workflow(workflow, "Go.")


async def test_a_typed_root_may_have_two_edges_if_only_one_is_taken():
    workflow = team_after_two_orders(
        lambda first, second: {"after": [edge_from(first).when(lambda _: False), second]}
    )
    assert (await run_workflow(workflow, "Go.")).text == "4"


def test_it_cannot_be_a_member_of_its_own_workflow():
    team = sequence_member("inner", 1)(subworkflow(pipeline="inner")(plain("Team")))
    factory = WorkflowFactory(ScriptedChatClient({}), agents=[team])
    for stage in ("inner", team):
        with pytest.raises(TopologyError, match="NDL136"):
            factory.create_sequential_workflow(stage)


@pytest.mark.parametrize("place", ["pipeline", "chat", "handoff", "delegate"])
async def test_its_keys_last_when_it_starts_again_and_differ_in_a_new_run(place):
    keys = []

    @graph_node("inner")
    def charge(message: str) -> str:
        keys.append(idempotency_key())
        return "no JSON" if len(keys) == 1 else '{"count": 1}'

    class Team(Returns[Order]): ...

    script = {"Front": [delegate("Team", "Pay."), "Paid."] * 2} if place == "delegate" else {}
    desk = Desk(place, charge, team=Team, **script)
    failed = await failure_of(run_workflow(desk.workflow(), "Go."))
    paused = await run_workflow(desk.workflow(), previous=failed)
    result = await run_workflow(desk.workflow(), **approve_all(paused))
    await run_workflow(desk.workflow(), "Again.", previous=stored(result))
    assert keys[0] == keys[1] != keys[2]


async def test_a_stored_stage_goes_on():
    paused = WorkflowResult.from_json((FIXTURES / "result_v3/staged.json").read_text())
    result = await run_workflow(staged(), previous=paused, answers={paused.questions[0].id: "Yes."})
    assert [turn.text for turn in result.turns[1:]] == ["60", "Yes.", "Yes."]


async def test_a_request_to_repeat_a_function_names_the_item_of_the_map_around_it():
    @graph_node("inner", timeout=0.01)
    async def ship(town: str) -> str:
        return await asyncio.Future()

    @graph_node("outer")
    def towns() -> list[str]:
        return ["Oslo", "Rome"]

    @subworkflow(graph="inner")
    @graph_node("outer", after=edge_from(towns).each(list))
    class Tour: ...

    factory = WorkflowFactory(ScriptedChatClient({}), agents=[ship, towns, Tour])
    failed = await failure_of(run_workflow(factory.create_graph_workflow("outer"), "Go."))
    paused = await run_workflow(factory.create_graph_workflow("outer"), previous=failed)
    assert [request.arguments for request in paused.pending] == [{"Tour": "Oslo"}, {"Tour": "Rome"}]
