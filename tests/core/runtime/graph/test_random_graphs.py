"""Random graphs, with delays, failures, approvals and resumes, against a sequential oracle."""

import asyncio
from collections import Counter

from hypothesis import event, given
from hypothesis import strategies as st

from needlr_core import StopReason, WorkflowRunError, run_workflow
from tests.support.graph_oracle import Oracle
from tests.support.random_graphs import LiveGraph, Out, graphs
from tests.support.runs import approve_all, run_streamed, stored


async def run_to_the_end(live, run):
    arguments, seen = {"message": "Go."}, Counter()
    for _ in range(500):
        try:
            result = await run(live.workflow(), **arguments)
        except WorkflowRunError as error:
            if "down for a moment" not in str(error):
                raise
            result = error.result
        assert stored(result) == result
        assert asyncio.all_tasks() == {asyncio.current_task()}
        turns = Counter((turn.agent_id, turn.text, turn.error) for turn in result.turns)
        assert turns >= seen, "a finished turn was lost"
        seen = turns
        if result.stop_reason not in (StopReason.FAILED, StopReason.AWAITING_APPROVAL):
            return result
        event(f"resumed after {result.stop_reason.value}")
        arguments = approve_all(result) if result.pending else {"previous": stored(result)}
    raise AssertionError("the run never ended")


def assert_turns(turns, visits):
    """The turns are the expected visits in order, less those that a race may cancel."""
    got = [
        (
            turn.agent_id,
            turn.round,
            turn.item,
            turn.text and Out.model_validate_json(turn.text).label,
        )
        for turn in turns
    ]
    positions = {0}
    for visit in visits:
        wanted = visit.node_id, visit.round, visit.item, visit.label if visit.has_output else ""
        matched = {each + 1 for each in positions if got[each : each + 1] == [wanted]}
        positions = matched | positions if visit.may_be_cancelled else matched
        assert positions, f"{visit.label} is missing from {got}"
    assert len(got) in positions, f"{got} has too many turns"


def assert_inputs(live, visits):
    assert live.inputs.keys() <= {visit.label for visit in visits}
    for visit in (each for each in visits if each.label in live.inputs):
        got = [each for each in live.inputs[visit.label] if each != "Go."]
        is_agent = live.spec.nodes[visit.node_id].kind == "agent"
        if is_agent and "@" in visit.label and visit.item is None:
            # It also sees what its earlier rounds saw. Its own replies are not labelled inputs.
            earlier = visits[: visits.index(visit) + 1]
            options = [o for each in earlier if each.node_id == visit.node_id for o in each.inputs]
            assert set(got) <= {label for option in options for label in option}
            own = {each.label for each in earlier if each.node_id == visit.node_id}
            assert any(set(option) - own <= set(got) for option in visit.inputs)
        else:
            assert got in visit.inputs, visit.label


@given(graphs(), st.sampled_from([run_workflow, run_streamed]))
def test_a_graph_does_what_the_oracle_says(spec, run):
    live, oracle = LiveGraph(spec), Oracle(spec)
    result = asyncio.run(run_to_the_end(live, run))

    assert result.stop_reason.value in oracle.stop_reasons
    outputs = filter(None, result.text.split("\n\n"))
    assert [Out.model_validate_json(text).label for text in outputs] == oracle.answer
    assert_turns(result.turns, oracle.visits)
    assert_inputs(live, oracle.visits)
    assert set(live.calls.values()) <= {1}, "a finished call was repeated"
    for visit in (each for each in oracle.visits if not each.may_be_cancelled):
        assert live.calls[visit.label, "tool"] == live.calls[visit.label, "asking"]
    event(f"deepest loop: {max(each.label.count('@') for each in oracle.visits)}")
    event(f"a race cancelled a visit: {len(result.turns) < len(oracle.visits)}")
