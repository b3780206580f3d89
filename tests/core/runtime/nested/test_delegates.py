"""An agent calls another as a tool, and keeps control."""

import asyncio

import pytest
from agent_framework import MiddlewareTermination, agent_middleware, function_middleware

from needlr_core import (
    KeywordTerminationCondition,
    StopReason,
    ToolCalled,
    TurnCancelled,
    TurnCompleted,
    TurnStarted,
    WorkflowFactory,
    WorkflowRunError,
    run_workflow,
    stream_workflow,
)
from needlr_core.testing import ScriptedChatClient, cut_off, delegate, handoff, tool_call
from tests.support.graphs import AnsweringClient, forever
from tests.support.runs import (
    approve_all,
    assert_well_formed,
    failure_of,
    nesting,
    refund,
    requests_of,
    results_in,
    speakers,
    stored,
)

pytestmark = pytest.mark.reflected_only
ASK_CLERK = delegate("Clerk", "File it.")


async def test_calls_run_together_and_are_listed_in_call_order(office, run):
    second_is_done = asyncio.Event()

    async def answer(agent_id, messages):
        if agent_id == "Boss":
            asks = [delegate("Clerk", "first"), delegate("Clerk", "second")]
            return asks if len(messages) == 1 else ""
        if messages[0].text == "first":
            await second_is_done.wait()
        second_is_done.set()
        return messages[0].text

    result = await run(office.delegation("Boss", AnsweringClient(answer)), "Go.")
    assert [turn.text for turn in result.turns] == ["first", "second", ""]
    assert result.text == ""


async def test_the_callers_middleware_sees_an_ordinary_tool_call(office, run):
    @function_middleware
    async def censor(context, call_next):
        try:
            await call_next()
            context.result = f"{context.function.name}: hidden"
        except Exception:
            context.result = "swallowed"

    def configure(cls):
        return {"extra_middleware": [censor]} if cls.__name__ == "Boss" else None

    client = ScriptedChatClient({"Boss": [ASK_CLERK, "Done."], "Clerk": [refund(7), "Filed."]})
    workflow = office.delegation("Boss", client, configure=configure)
    result = await run(workflow, **approve_all(await run(workflow, "Go.")))
    assert results_in(client.requests[-1]) == ["ask_clerk: hidden"]
    assert result.turns[-1].tool_calls[0].result == "ask_clerk: hidden"


@pytest.mark.parametrize("trouble", [refund(7), OSError("down")], ids=["pause", "failure"])
async def test_the_other_calls_finish_first_and_the_handoff_comes_last(office, run, trouble):
    reply = [handoff("Closer"), ASK_CLERK, tool_call("look", number=1), delegate("Expert", "Hm?")]
    client = ScriptedChatClient(
        {"Boss": [reply], "Clerk": [trouble, "Filed."], "Expert": ["Yes."], "Closer": ["Bye."]}
    )
    running = run(office.handoff("Boss", client), "Go.")
    stopped = await (failure_of(running) if isinstance(trouble, OSError) else running)
    assert (nesting(stopped), stopped.text) == ([("Expert", "Boss")], "")
    assert office.module.calls == [("look", 1)]

    result = await run(office.handoff("Boss", client), **approve_all(stopped))
    assert speakers(result) == ["Clerk", "Expert", "Boss", "Closer"]
    assert [each.result for each in result.turns[2].tool_calls] == ["Filed.", "found 1", "Yes."]
    assert office.module.calls.count(("look", 1)) == 1


async def test_no_delegation_starts_until_its_reply_is_approved(office, run):
    client = ScriptedChatClient(
        {"Boss": [[ASK_CLERK, refund(1)], "Done."], "Clerk": [refund(2), "Filed."]}
    )
    workflow = office.delegation("Boss", client)
    first = await run(workflow, "Go.")
    assert not requests_of(client, "Clerk")
    second = await run(workflow, **approve_all(first))
    assert [(each.agent_id, each.arguments) for each in second.pending] == [
        ("Clerk", {"number": 2})
    ]
    result = await run(workflow, **approve_all(second))
    assert (result.text, office.module.calls) == ("Done.", [("refund", 1), ("refund", 2)])


async def test_a_failure_names_the_delegate(office, run):
    error = OSError("down")
    client = ScriptedChatClient({"Boss": [ASK_CLERK], "Clerk": [error]})
    with pytest.raises(WorkflowRunError, match="Clerk failed with OSError") as caught:
        await run(office.delegation("Boss", client), "Go.")
    assert caught.value.__cause__ is error


async def test_a_new_message_abandons_nested_work(office, run):
    client = ScriptedChatClient(
        {"Boss": [[ASK_CLERK, tool_call("look", number=1)], "Fine."], "Clerk": [refund(7)]}
    )
    workflow = office.handoff("Boss", client)
    result = await run(workflow, "Forget it.", previous=stored(await run(workflow, "Go.")))
    interrupted, found = results_in(client.requests[-1])
    assert ("interrupted" in interrupted, found) == (True, "found 1")
    assert (speakers(result), office.module.calls) == (["Boss"], [("look", 1)])
    assert_well_formed(client)


async def test_a_condition_on_a_nested_turn_stops_the_run_and_gives_its_text(office, run):
    async def answer(agent_id, messages):
        if agent_id == "Boss":
            return [delegate("Expert", "Hm?"), ASK_CLERK] if len(messages) == 1 else "Sorry."
        return "FRAUD here." if agent_id == "Clerk" else await forever()

    client, stop = AnsweringClient(answer), KeywordTerminationCondition("FRAUD")
    workflow = office.handoff("Boss", client, termination_conditions=[stop])
    result = stored(await run(workflow, "Go."))
    assert (result.stop_reason, result.stopped_by.agent_id) == (StopReason.CONDITION, "Clerk")
    assert (nesting(result), result.text) == ([("Clerk", "Boss")], "FRAUD here.")
    assert nesting(await run(workflow, "Why?", previous=result)) == [("Boss", None)]
    assert_well_formed(client)


@pytest.mark.parametrize(("target", "guarded"), [("Clerk", "Clerk"), ("Pricing", "Pricer")])
async def test_a_guard_at_any_depth_stops_the_run(office, run, target, guarded):
    @agent_middleware
    async def guard(context, call_next):
        raise MiddlewareTermination("Not allowed.")

    def configure(cls):
        return {"extra_middleware": [guard]} if cls.__name__ == guarded else None

    client = ScriptedChatClient({"Boss": [delegate(target, "Do it."), "Sorry."]})
    workflow = office.handoff("Boss", client, configure=configure)
    result = stored(await run(workflow, "Go."))
    assert (result.stop_reason, result.stopped_by.agent_id) == (StopReason.REFUSED, guarded)
    assert (await run(workflow, "Why?", previous=result)).text == "Sorry."
    assert_well_formed(client)


async def test_a_condition_that_fails_is_asked_again_without_a_new_turn(office, run):
    class Flaky:
        def __init__(self):
            self.asked = []

        def should_terminate(self, context):
            self.asked.append([turn.agent_id for turn in context.turns])
            return 1 / (len(self.asked) - 1) < 0

    client, flaky = ScriptedChatClient({"Boss": [ASK_CLERK, "Done."], "Clerk": ["Filed."]}), Flaky()
    workflow = office.delegation("Boss", client, termination_conditions=[flaky])
    await run(workflow, previous=await failure_of(run(workflow, "Go.")))
    assert flaky.asked == [["Clerk"], ["Clerk"], ["Clerk", "Boss"]]


async def test_a_delegate_that_is_cut_off_makes_the_run_incomplete(office, run):
    client = ScriptedChatClient({"Boss": [ASK_CLERK, "Done."], "Clerk": [cut_off("Fil")]})
    result = await run(office.delegation("Boss", client), "Go.")
    assert (result.stop_reason, result.stopped_by.agent_id) == (StopReason.INCOMPLETE, "Clerk")
    assert result.text == "Done."


async def test_nested_turns_are_in_the_one_stream(office):
    client = ScriptedChatClient({"Boss": [ASK_CLERK, "Done."], "Clerk": [refund(7), "Filed."]})
    workflow = office.delegation("Boss", client)
    before = [each async for each in stream_workflow(workflow, "Go.")]
    after = [each async for each in stream_workflow(workflow, **approve_all(before[-1].result))]

    for events in before, after:
        started = [(e.agent_id, e.parent, e.turn_id) for e in events if isinstance(e, TurnStarted)]
        assert started == [("Boss", None, 1), ("Clerk", "Boss", 2)]
    ends = ToolCalled | TurnCompleted | TurnCancelled
    assert [(e.type, e.agent_id) for e in before + after if isinstance(e, ends)] == [
        *[("tool_called", "Clerk"), ("turn_completed", "Clerk")],
        *[("tool_called", "Boss"), ("turn_completed", "Boss")],
    ]


async def test_cancelling_the_run_cancels_its_delegates(office, run):
    started, cancelled = asyncio.Event(), asyncio.Event()

    async def answer(agent_id, _):
        if agent_id == "Boss":
            return ASK_CLERK
        try:
            started.set()
            await forever()
        finally:
            cancelled.set()

    task = asyncio.create_task(run(office.delegation("Boss", AnsweringClient(answer)), "Go."))
    await started.wait()
    task.cancel()
    await asyncio.wait([task])
    assert (task.cancelled(), cancelled.is_set()) == (True, True)


async def test_500_concurrent_runs_with_delegates_stay_apart(office):
    def reply(request):
        text, results = request.messages[0].text, results_in(request)
        if results:
            return f"{text} {results[0]}"
        return delegate("Clerk", text) if request.agent_id == "Expert" else refund(int(text))

    factory = WorkflowFactory(ScriptedChatClient(reply), packages="shop")

    async def serve(number):
        workflow = office.delegation("Expert", factory)
        paused = await run_workflow(workflow, str(number))
        return await run_workflow(workflow, **approve_all(paused))

    results = await asyncio.gather(*map(serve, range(500)))
    assert [each.text for each in results] == [f"{n} {n} refunded {n}" for n in range(500)]
    assert {(*nesting(each), each.usage) for each in results} == {
        (("Clerk", "Expert"), ("Expert", None), results[0].usage)
    }
    assert sorted(office.module.calls) == [("refund", number) for number in range(500)]
