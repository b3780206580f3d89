"""A stored run meets a graph that has changed since."""

import pytest

from needlr_core import edge_from, run_workflow
from tests.support.graphs import broken, graph, step
from tests.support.runs import failure_of, speakers


async def failed_at_b():
    a = step("a")
    return await failure_of(run_workflow(graph(a, step("b", broken, after=a)), "Go."))


@pytest.mark.parametrize(
    ("others", "edge"),
    [
        (lambda a: [step("b", after=a), step("new", after=a)], "from a to new"),
        (lambda a: [step("b", after=edge_from(a).when(bool))], "from a to b"),
        (lambda a: [new := step("new"), step("b", after=[a, new])], "from new to b"),
    ],
    ids=["after a finished node", "another kind", "before a started node"],
)
async def test_a_change_to_what_the_run_has_passed_is_refused(others, edge):
    a = step("a")
    with pytest.raises(ValueError, match=f"past the edge {edge}, .* Use the graph as it was"):
        await run_workflow(graph(a, *others(a)), previous=await failed_at_b())


async def test_a_node_that_is_added_further_on_runs():
    a = step("a")
    b = step("b", after=a)
    workflow = graph(a, b, step("new", broken, after=b))
    failed = await failure_of(run_workflow(workflow, previous=await failed_at_b()))
    result = await run_workflow(graph(a, b, step("new", after=b)), previous=failed)
    assert speakers(result) == ["a", "b", "new"]
