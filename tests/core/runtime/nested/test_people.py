"""A person takes a turn: the run stops with a question, and goes on with the answer."""

import pytest

from needlr_core import (
    ConflictError,
    StopReason,
    TurnCancelled,
    TurnCompleted,
    TurnStarted,
    WorkflowFactory,
    human,
    run_workflow,
    stream_workflow,
)
from needlr_core.flow import NodeOutcome, workflow_node
from needlr_core.testing import ScriptedChatClient, delegate, handoff
from tests.support.graphs import graph, node, step
from tests.support.runs import (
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


def asked(result):
    return [(each.agent_id, each.text) for each in result.questions]


def answer_all(result, value):
    return {"previous": stored(result), "answers": {each.id: value for each in result.questions}}


def person_node(name, is_user=False, **options):
    return human(is_user=is_user)(node(**options)(type(name, (), {})))


@pytest.mark.parametrize("kind", ["pipeline", "chat"])
@pytest.mark.parametrize("by_message", [False, True])
async def test_a_person_between_two_turns(office, run, kind, by_message):
    client = ScriptedChatClient({"Host": ["Which order?", "Thanks."]})
    options = {"max_iterations": 3} if kind == "chat" else {}
    paused = await run(getattr(office, kind)("interview", client, **options), "Help.")
    assert paused.stop_reason is StopReason.AWAITING_INPUT
    assert (asked(paused), paused.pending) == ([("Customer", "Which order?")], ())

    arguments = {"message": "Seven.", "previous": stored(paused)}
    workflow = getattr(office, kind)("interview", client, **options)
    result = await run(workflow, **(arguments if by_message else answer_all(paused, "Seven.")))
    assert (speakers(result), result.questions) == (["Host", "Customer", "Host"], ())
    assert seen(client.requests[-1])[1:] == [
        *[("assistant", "Which order?"), ("user", "Customer: Seven.")]
    ]
    assert result.output_of(office.module.Customer) == "Seven."


async def test_a_handoff_to_a_person(office, run):
    workflow = office.handoff("Boss", ScriptedChatClient({"Boss": [handoff("Customer")]}))
    paused = await run(workflow, "Help.")
    assert asked(paused) == [("Customer", "Help.")]
    result = await run(workflow, **answer_all(paused, "Here."))
    assert (result.stop_reason, result.text) == (StopReason.COMPLETED, "Here.")


async def test_a_question_is_the_whole_task(office):
    client = ScriptedChatClient({"Boss": [delegate("Customer", "None: is that your answer?")]})
    paused = await run_workflow(office.delegation("Boss", client), "Go.")
    assert asked(paused) == [("Customer", "None: is that your answer?")]


@pytest.mark.parametrize("form", ["model", "dict", "json"])
async def test_a_typed_answer(office, run, form):
    quote = office.module.Quote(amount=5)
    client = ScriptedChatClient({"Boss": [delegate("Appraiser", "Worth?"), "Five."]})
    workflow = office.delegation("Boss", client)
    paused = await run(workflow, "Go.")
    for bad in {"amount": "much"}, "five", None, 5, object():
        with pytest.raises(ValueError, match="The answer of Appraiser is not valid"):
            await run(workflow, **answer_all(paused, bad))
    with pytest.raises(ConflictError, match="waits for Appraiser"):
        await run(workflow, '{"amount": 5}', previous=paused)

    value = {"model": quote, "dict": {"amount": 5}, "json": '{"amount":5}'}[form]
    result = stored(await run(workflow, **answer_all(paused, value)))
    assert result.output_of(office.module.Appraiser) == quote
    assert results_in(client.requests[-1]) == ['{"amount":5}']


async def test_questions_and_approvals_are_answered_together(office, run):
    reply = [delegate("Customer", "Who?"), delegate("Clerk", "Pay."), delegate("Customer", "Why?")]
    client = ScriptedChatClient({"Boss": [reply, "Done."], "Clerk": [refund(7), "Paid."]})
    workflow = office.delegation("Boss", client)
    paused = stored(await run(workflow, "Go."))
    assert paused.stop_reason is StopReason.AWAITING_APPROVAL
    decisions = {paused.pending[0].id: True}
    answers = {each.id: f"{each.text} Me." for each in paused.questions}
    for arguments, problem in [
        ({"decisions": decisions}, "Answers are missing"),
        ({"answers": answers}, "Decisions are missing"),
        ({"decisions": decisions, "answers": {**answers, "other": "x"}}, "Unknown question ids"),
        ({"decisions": decisions, "answers": dict.fromkeys(answers, " ")}, "not blank"),
    ]:
        with pytest.raises(ValueError, match=problem):
            await run(workflow, previous=paused, **arguments)
    assert office.module.calls == []

    await run(workflow, previous=paused, decisions=decisions, answers=answers)
    assert results_in(client.requests[-1]) == ["Who? Me.", "Paid.", "Why? Me."]


async def test_a_message_abandons_two_questions(office, run):
    reply = [delegate("Customer", "Who?"), delegate("Customer", "Why?")]
    client = ScriptedChatClient({"Boss": [reply, "Fine."]})
    workflow = office.delegation("Boss", client)
    result = await run(workflow, "Stop.", previous=stored(await run(workflow, "Go.")))
    assert nesting(result) == [("Boss", None)]
    assert ["interrupted" in each for each in results_in(client.requests[-1])] == [True, True]


async def test_a_message_drops_no_questions_of_other_people(run):
    members = person_node("Manager"), person_node("Lawyer")
    paused = stored(await run(graph(*members), "Go."))
    with pytest.raises(ConflictError, match=r"Manager, Lawyer|Lawyer, Manager"):
        await run(graph(*members), "Hello?", previous=paused)


async def test_a_message_answers_the_user_while_another_person_is_asked(run):
    members = person_node("Manager"), person_node("Caller", is_user=True)
    paused = stored(await run(graph(*members), "Go."))
    later = stored(await run(graph(*members), "Invoice 7.", previous=paused))
    (question,) = later.questions
    assert question in paused.questions
    result = await run(graph(*members), previous=later, answers={question.id: "Yes."})
    assert list(map(result.output_of, members)) == ["Yes.", "Invoice 7."]


async def test_a_question_comes_back_after_a_failure_beside_it(office, run):
    reply = [delegate("Customer", "Who?"), delegate("Clerk", "File.")]
    client = ScriptedChatClient({"Boss": [reply], "Clerk": [OSError("down"), "Filed."]})
    workflow = office.delegation("Boss", client)
    failed = await failure_of(run(workflow, "Go."))
    assert failed.questions == ()
    assert asked(await run(workflow, previous=failed)) == [("Customer", "Who?")]
    assert len(requests_of(client, "Boss")) == 1


async def test_a_person_in_a_graph_holds_up_only_what_follows(run):
    a = step("a")
    person = person_node("Person", is_user=True, after=a)
    members = a, person, step("b", after=a), step("c", after=person)
    paused = await run(graph(*members), "Go.")
    assert (speakers(paused), asked(paused)) == (["a", "b"], [("Person", "a")])
    result = await run(graph(*members), "Fine.", previous=stored(paused))
    assert speakers(result) == ["a", "Person", "b", "c"]


async def test_a_customer_does_not_answer_for_a_manager(run):
    manager = person_node("Manager")
    members = manager, step("pay", after=manager)
    paused = stored(await run(graph(*members), "I want 9000 euros."))
    assert not paused.questions[0].is_for_user
    with pytest.raises(ConflictError, match=r"waits for Manager.*is_user=True"):
        await run(graph(*members), "yes hello, any news?", previous=paused)
    assert speakers(await run(graph(*members), **answer_all(paused, "yes"))) == ["Manager", "pay"]


async def test_the_declaration_says_who_the_user_is_and_not_the_stored_question():
    plain, user = (graph(person_node("Person", is_user)) for is_user in (False, True))
    paused = stored(await run_workflow(plain, "Go."))
    assert (await run_workflow(user, "Here.", previous=paused)).text == "Here."

    paused = stored(await run_workflow(user, "Go."))
    assert paused.questions[0].is_for_user
    with pytest.raises(ConflictError):
        await run_workflow(plain, "Here.", previous=paused)


async def test_a_person_who_loses_a_race_is_not_asked():
    person, a = person_node("Person"), step("a")
    b = step("b", after=a)
    workflow = graph(person, a, b, step("first", after=[person, b], join="race"))
    *events, last = [each async for each in stream_workflow(workflow, "Go.")]
    assert (last.result.stop_reason, last.result.questions) == (StopReason.COMPLETED, ())
    of_person = [type(each) for each in events if each.agent_id == "Person"]
    assert of_person == [TurnStarted, TurnCancelled]


async def test_a_persons_turn_is_streamed(office):
    workflow = office.handoff("Boss", ScriptedChatClient({"Boss": [handoff("Customer")]}))
    paused = await run_workflow(workflow, "Help.")
    started, said, completed, _ = [
        each async for each in stream_workflow(workflow, "Here.", previous=paused)
    ]
    assert (started.agent_id, said.text, type(completed)) == ("Customer", "Here.", TurnCompleted)


async def test_a_flow_halts_at_a_question_and_goes_on(office):
    client, state = ScriptedChatClient({"Host": ["Which?", "Thanks."]}), {}
    interview = workflow_node(
        lambda factory: office.pipeline("interview", factory),
        WorkflowFactory(client, packages="shop"),
        message_selector=lambda state: None if state else "Help.",
        arguments_selector=lambda state: answer_all(state["result"], "Seven.") if state else {},
        result_writer=lambda state, result: state.update(result=result),
    )
    outcomes = [(await interview(state)).outcome for _ in range(2)]
    assert (outcomes, state["result"].text) == ([NodeOutcome.HALT, NodeOutcome.SUCCESS], "Thanks.")
