"""However often a nested run is stopped and stored, it does what an unbroken run does."""

import asyncio
from collections import Counter
from dataclasses import astuple

from hypothesis import given, settings
from hypothesis import strategies as st

from needlr_core import (
    Limits,
    StopReason,
    ToolCalled,
    TurnCompleted,
    TurnStarted,
    Usage,
    WorkflowRunError,
    run_workflow,
    stream_workflow,
)
from tests.support.random_teams import Team, answer_of, workflow_plans
from tests.support.runs import run_streamed, stored

STOPS = {
    StopReason.FAILED,
    StopReason.LIMIT,
    StopReason.AWAITING_APPROVAL,
    StopReason.AWAITING_INPUT,
}
LIMITS = st.one_of(
    st.none(),
    st.builds(Limits, model_calls=st.integers(1, 12)),
    st.builds(Limits, tool_calls=st.integers(1, 8)),
    st.builds(Limits, tokens=st.integers(1, 60)),
)
TROUBLE = {
    "plan": workflow_plans(depth=2),
    "failing_calls": st.sets(st.integers(0, 20), max_size=4),
    "limits": st.lists(LIMITS, max_size=8),
}


async def broken_run(team, limits, runners):
    """Each call of a run function gets a new workflow, and the next of the limits."""
    arguments = {"message": "Go."}
    for number in range(500):
        workflow = team.workflow(limits=limits[number] if number < len(limits) else None)
        try:
            result = await runners[number % len(runners)](workflow, **arguments)
        except WorkflowRunError as error:
            if not isinstance(error.__cause__, ConnectionError):
                raise
            result = error.result
        assert stored(result) == result
        if result.stop_reason not in STOPS:
            return result
        arguments = {
            "previous": stored(result),
            "decisions": {each.id: True for each in result.pending},
            "answers": {each.id: answer_of(each.agent_id) for each in result.questions},
        }
    raise AssertionError("The run never ends.")


def outline(result, people):
    return [
        (
            (turn.agent_id, turn.parent, turn.round, turn.item, turn.text, turn.handoff_to),
            [(call.name, call.arguments, call.result) for call in turn.tool_calls],
            None if turn.agent_id in people else turn.usage,
        )
        for turn in result.turns
    ]


@settings(max_examples=settings().max_examples // 3)
@given(
    **TROUBLE,
    runners=st.lists(st.sampled_from([run_workflow, run_streamed]), min_size=1, max_size=3),
)
def test_a_stopped_run_does_what_an_unbroken_one_does(plan, failing_calls, limits, runners):
    calm, troubled = Team(plan, pauses=False), Team(plan, pauses=True)
    troubled.failing_calls = failing_calls
    expected = asyncio.run(run_workflow(calm.workflow(), "Go."))
    result = asyncio.run(broken_run(troubled, limits, runners))

    assert outline(result, calm.people) == outline(expected, calm.people)
    assert (result.stop_reason, result.text) == (expected.stop_reason, expected.text)
    assert [each.text for each in result.history] == [each.text for each in expected.history]
    assert (troubled.tool_runs, troubled.requests) == (calm.tool_runs, calm.requests)
    assert result.usage == sum((turn.usage for turn in result.turns), Usage())


@settings(max_examples=settings().max_examples // 5)
@given(**TROUBLE)
def test_the_streams_of_a_stopped_run_report_everything_once(plan, failing_calls, limits):
    team, events = Team(plan, pauses=True), []
    team.failing_calls = failing_calls

    async def collect(workflow, **arguments):
        async for event in stream_workflow(workflow, **arguments):
            events.append(event)
        return events[-1].result

    result = asyncio.run(broken_run(team, limits, [collect]))
    completed = [each for each in events if isinstance(each, TurnCompleted)]
    assert Counter(each.turn.text for each in completed) == Counter(t.text for t in result.turns)
    started = {(e.turn_id, e.agent_id, e.parent) for e in events if isinstance(e, TurnStarted)}
    assert sorted(started) == sorted((e.turn_id, e.agent_id, e.turn.parent) for e in completed)
    assert len({each.turn_id for each in completed}) == len(completed)
    called = [(e.turn_id, astuple(e.tool_call)) for e in events if isinstance(e, ToolCalled)]
    made = [(e.turn_id, astuple(call)) for e in completed for call in e.turn.tool_calls]
    assert sorted(called, key=str) == sorted(made, key=str)
