"""One node at a time, and snapshots."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from needlr_core import FormatError
from needlr_core.flow import (
    FlowGraph,
    FlowGraphError,
    FlowRunner,
    FlowStatus,
    FlowStepError,
    FlowStepper,
    NodeOutcome,
    NodeResult,
)
from tests.support.projects import REPOSITORY

LIMIT = 20


def fixture(name):
    return json.loads((REPOSITORY / f"tests/fixtures/snapshot_v1/{name}.json").read_text())


def two_steps(first=lambda state: NodeOutcome.SUCCESS):
    graph = FlowGraph("a").add_node("a", first).add_node("b", lambda state: NodeOutcome.HALT)
    return graph.add_transition("a", "b")


def playing(outcomes, is_async):
    """A node whose outcome depends on how many nodes have run. None raises."""

    def node(visits):
        visits.append(len(visits))
        if (outcome := outcomes[len(visits) % len(outcomes)]) is None:
            raise ValueError(len(visits))
        return NodeResult(outcome, str(len(visits)))

    async def async_node(visits):
        await asyncio.sleep(0)
        return node(visits)

    return async_node if is_async else node


@st.composite
def graphs(draw):
    names = draw(st.lists(st.text(min_size=1).map("n{}".format), min_size=1, unique=True))
    graph = FlowGraph(names[0])
    outcomes = st.lists(st.sampled_from([*NodeOutcome, *NodeOutcome, None]), min_size=1)
    guards = st.integers(2, 9).map(lambda n: lambda visits, outcome: len(visits) % n > 0)
    for name in names:
        graph.add_node(name, playing(draw(outcomes), draw(st.booleans())))
        for when in draw(st.lists(st.sampled_from(NodeOutcome) | guards, min_size=1)):
            graph.add_transition(name, draw(st.sampled_from(names)), when)
    return graph


async def stepped(graph, *, through_json):
    stepper, state, trace = FlowStepper(graph), [], []
    while not stepper.halted and len(trace) < LIMIT:
        trace.append((await stepper.step(state)).trace_event)
        if through_json:
            snapshot, state = json.loads(json.dumps([stepper.snapshot(), state]))
            stepper = FlowStepper.restore(graph, snapshot)
    return tuple(trace), state, stepper.status or FlowStatus.MAX_STEPS


@given(graphs())
def test_running_stepping_and_restoring_give_equal_traces(graph):
    result = asyncio.run(FlowRunner(graph).run([], LIMIT))
    expected = (result.trace, result.state, result.status)
    assert asyncio.run(stepped(graph, through_json=False)) == expected
    assert asyncio.run(stepped(graph, through_json=True)) == expected


async def test_a_stepper_shows_where_it_is_and_stops_at_the_end():
    stepper = FlowStepper(two_steps())
    assert (stepper.current_node_id, stepper.halted) == ("a", False)
    assert (await stepper.step(None)).status is None
    assert (stepper.current_node_id, stepper.snapshot()) == ("b", fixture("under_way"))
    assert (await stepper.step(None)).status is FlowStatus.HALTED
    assert (stepper.halted, stepper.snapshot()) == (True, fixture("ended"))
    with pytest.raises(FlowStepError, match="has ended"):
        await stepper.step(None)


async def test_a_failed_step_ends_the_flow_with_its_error():
    stepper = FlowStepper(two_steps(lambda state: 1 / 0))
    assert isinstance((await stepper.step(None)).error, ZeroDivisionError)
    assert stepper.halted


async def test_steps_do_not_overlap_and_a_cancelled_one_can_be_taken_again():
    started, go = asyncio.Event(), asyncio.Event()

    async def wait(state):
        started.set()
        await go.wait()
        return NodeOutcome.SUCCESS

    stepper = FlowStepper(two_steps(wait))
    task = asyncio.create_task(stepper.step(None))
    await started.wait()
    with pytest.raises(FlowStepError, match="under way"):
        await stepper.step(None)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    go.set()
    event = (await stepper.step(None)).trace_event
    assert (event.step, event.node_id) == (0, "a")


async def test_stored_snapshots_go_on():
    event = (await FlowStepper.restore(two_steps(), fixture("under_way")).step(None)).trace_event
    assert (event.step, event.node_id) == (1, "b")
    assert FlowStepper.restore(two_steps(), fixture("ended")).status is FlowStatus.HALTED


@pytest.mark.parametrize(
    ("change", "error", "problem"),
    [
        ({"node_id": "c"}, FlowGraphError, "does not fit the graph.*'c'"),
        ({"format": 2}, FormatError, "Upgrade"),
        ({"format": None}, FormatError, "no format number"),
        ({"node_id": ["b"]}, FormatError, "'node_id'"),
        ({"steps": -1}, FormatError, "'steps'"),
        ({"status": "asleep"}, FormatError, "'status'"),
    ],
)
def test_a_wrong_snapshot_is_refused(change, error, problem):
    with pytest.raises(error, match=problem):
        FlowStepper.restore(two_steps(), fixture("under_way") | change)
