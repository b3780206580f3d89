"""Graphs, and running them to their end."""

import asyncio
import json

import pytest

from needlr_core.flow import (
    FlowGraph,
    FlowGraphError,
    FlowRunner,
    FlowStatus,
    FlowStepper,
    NodeOutcome,
    NodeResult,
)

SUCCESS, CONTINUE, RETRY, FAILED, HALT = NodeOutcome


def single(node):
    return FlowGraph("a").add_node("a", node)


def endless(node=lambda state: SUCCESS):
    return single(node).add_transition("a", "a")


def explode(*arguments):
    raise KeyError("boom")


async def test_the_first_matching_transition_wins_and_each_step_is_traced():
    async def work(state):
        state.append("work")
        return NodeResult(CONTINUE if len(state) < 2 else SUCCESS, f"round {len(state)}")

    async def is_done(state, outcome):
        return outcome is SUCCESS

    graph = (
        FlowGraph("work")
        .add_transition("work", "done", is_done)
        .add_transition("work", "never", SUCCESS)
        .add_transition("work", "work", lambda state, outcome: True)
        .add_node("work", work)
        .add_node("done", lambda state: SUCCESS)
        .add_node("never", explode)
    )
    state = []
    result = await FlowRunner(graph).run(state)

    assert result.state is state
    assert (result.status, result.final_node_id, result.steps) == (FlowStatus.COMPLETED, "done", 3)
    assert [(each.step, each.message, each.next_node_id) for each in result.trace] == [
        (0, "round 1", "work"),
        (1, "round 2", "done"),
        (2, None, None),
    ]
    assert json.dumps(result.trace[0].to_dict()) == (
        '{"step": 0, "node_id": "work", "outcome": "continue", "message": "round 1", '
        '"next_node_id": "work"}'
    )
    with pytest.raises(AttributeError):
        result.trace[0].step = 1


@pytest.mark.parametrize(
    ("outcome", "status"),
    [
        (SUCCESS, "completed"),
        (CONTINUE, "completed"),
        (RETRY, "failed"),
        (FAILED, "failed"),
        (HALT, "halted"),
    ],
)
async def test_with_no_match_the_outcome_decides_the_status(outcome, status):
    result = await FlowRunner(single(lambda state: outcome)).run(None, max_steps=1)
    assert (result.status, result.error) == (status, None)


async def test_running_out_of_steps_names_the_last_node_run():
    graph = single(lambda state: SUCCESS).add_node("b", explode).add_transition("a", "b")
    result = await FlowRunner(graph).run(None, max_steps=1)
    assert (result.status, result.final_node_id, result.steps) == (FlowStatus.MAX_STEPS, "a", 1)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (single(explode).add_transition("a", "a", FAILED), "KeyError: 'boom'"),
        (
            single(lambda state: SUCCESS).add_transition("a", "a", explode),
            "KeyError: 'boom' (in the guard of the transition to 'a')",
        ),
    ],
)
async def test_an_exception_ends_the_flow_and_is_kept(graph, message):
    result = await FlowRunner(graph).run(None)
    (event,) = result.trace
    assert (result.status, type(result.error)) == (FlowStatus.FAILED, KeyError)
    assert (event.outcome, event.message, event.next_node_id) == (FAILED, message, None)


@pytest.mark.parametrize("returned", [None, "success", True, FlowStatus.FAILED, (SUCCESS, "text")])
async def test_a_node_must_return_an_outcome(returned):
    result = await FlowRunner(endless(lambda state: returned)).run(None)
    assert (result.status, result.steps, type(result.error)) == (FlowStatus.FAILED, 1, TypeError)
    assert "The node 'a' returned" in str(result.error)


@pytest.mark.parametrize("arguments", [("success",), (SUCCESS, 7)])
def test_a_node_result_checks_its_fields(arguments):
    with pytest.raises(TypeError, match="must be"):
        NodeResult(*arguments)


@pytest.mark.parametrize(("limit", "error"), [(0, ValueError), (-1, ValueError), (2.5, TypeError)])
async def test_a_wrong_limit(limit, error):
    with pytest.raises(error, match="max_steps"):
        await FlowRunner(endless(explode)).run(None, max_steps=limit)


@pytest.mark.parametrize("use", [FlowRunner, FlowStepper, FlowGraph.to_mermaid])
@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: single(explode).add_node("a", explode), "already has a node 'a'"),
        (lambda: single(explode).add_node(" ", explode), "not blank"),
        (lambda: single(SUCCESS), "'a' must be a function"),
        (lambda: FlowGraph("b").add_node("a", explode), "starts at the unknown node 'b'"),
        (lambda: single(explode).add_transition("a", "b"), "leads to the unknown node 'b'"),
        (lambda: single(explode).add_transition("b", "a"), "leaves the unknown node 'b'"),
        (lambda: single(explode).add_transition("a", "a", "halt"), "needs a NodeOutcome"),
    ],
)
def test_a_wrong_graph_is_refused_before_any_node_runs(use, make, problem):
    with pytest.raises(FlowGraphError, match=problem):
        use(make())


async def test_a_runner_is_not_changed_by_its_graph_or_its_runs():
    graph = single(lambda state: SUCCESS)
    runner = FlowRunner(graph)
    graph.add_transition("a", "a")
    assert [each.steps for each in await asyncio.gather(runner.run(1), runner.run(2))] == [1, 1]


async def run_on(graph):
    await FlowRunner(graph).run(None, max_steps=10**9)


async def step_on(graph):
    stepper = FlowStepper(graph)
    while True:
        await stepper.step(None)


@pytest.mark.parametrize("go_on", [run_on, step_on])
async def test_a_timeout_stops_nodes_that_never_await(go_on):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(go_on(endless()), 0.01)


async def test_a_timeout_that_falls_due_in_the_last_node():
    def overrun(deadline):
        deadline.reschedule(0)
        return SUCCESS

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as deadline:
            await FlowRunner(single(overrun)).run(deadline)


async def test_a_wrong_listener_is_refused_before_any_node_runs():
    with pytest.raises(TypeError, match="on_event must be"):
        await FlowRunner(single(explode)).run(None, on_event=[])


@pytest.mark.parametrize("is_async", [False, True])
async def test_events_are_seen_as_they_happen(is_async):
    log = []

    async def see(event):
        log.append(event)

    graph = endless(lambda state: log.append("ran") or SUCCESS)
    result = await FlowRunner(graph).run(None, 2, on_event=see if is_async else log.append)
    assert log == ["ran", result.trace[0], "ran", result.trace[1]]


def test_the_diagram_keeps_names_as_text():
    name = 'end"] --> <b>'
    graph = (
        single(explode)
        .add_node(name, explode)
        .add_transition("a", name, RETRY)
        .add_transition("a", name, FAILED)
        .add_transition(name, "a", explode)
        .add_transition("a", "a", lambda state, outcome: True)
    )
    assert graph.to_mermaid().splitlines() == [
        "flowchart LR",
        '  n0(["a"])',
        '  n1["end#34;#93; --#62; #60;b#62;"]',
        '  n0 -->|"retry, failed"| n1',
        '  n1 -.->|"explode"| n0',
        '  n0 -.->|"guard"| n0',
    ]
