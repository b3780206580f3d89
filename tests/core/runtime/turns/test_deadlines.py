"""`Limits(seconds=)` cancels what is under way, and keeps the record of what has finished."""

import asyncio

import pytest
from agent_framework import chat_middleware, function_middleware

from needlr_core import (
    KeywordTerminationCondition,
    Limits,
    StopReason,
    WorkflowFactory,
    run_workflow,
)
from needlr_core.testing import tool_call
from tests.support.graphs import AnsweringClient, agent_node, graph, step
from tests.support.payments import (
    PLACES,
    Office,
    calls_of_clerk,
    hang_for_an_hour,
    let_an_hour_pass,
    look,
    pay,
)
from tests.support.runs import (
    approve_all,
    assert_well_formed,
    failure_of,
    limit_of,
    speakers,
    stored,
)

MINUTE = Limits(seconds=60)


@pytest.fixture(params=PLACES)
def office(request):
    return Office(request.param)


async def test_a_deadline_keeps_the_record_of_a_payment(office, run):
    @chat_middleware
    async def hangs_after_a_tool(context, call_next):
        await (hang_for_an_hour() if office.ran else call_next())

    office.play(pay(), "Paid.")
    paused = await run(office.workflow(limits=MINUTE), "Go.")
    let_an_hour_pass()
    held = await run(office.workflow([hangs_after_a_tool], limits=MINUTE), **approve_all(paused))
    assert (limit_of(held), held.usage) == ("Limits(seconds=60)", paused.usage)

    result = await run(office.workflow(limits=MINUTE), previous=stored(held))
    assert (result.stop_reason, office.ran) == (StopReason.COMPLETED, [("pay", 100, "Ann")])
    assert office.told == ["paid 100"]
    assert calls_of_clerk(result) == [("pay", {"amount": 100, "to": "Ann"})]


@pytest.mark.parametrize("needs_approval", [False, True])
async def test_a_tool_that_the_deadline_cancelled_does_not_run_again(office, run, needs_approval):
    @function_middleware
    async def one_by_one(context, call_next):
        async with lock:
            await call_next()

    lock = asyncio.Lock()
    office.play([pay() if needs_approval else look(), tool_call("hang"), look(2)], "Unsure.")
    held = await run(office.workflow([one_by_one], limits=MINUTE), "Go.")
    if needs_approval:
        held = await run(office.workflow([one_by_one], limits=MINUTE), **approve_all(held))
    assert "seconds" in limit_of(held)
    result = await run(office.workflow(), previous=stored(held))
    assert result.stop_reason is StopReason.COMPLETED
    assert len(office.ran) == len(set(office.ran)) == 3
    assert sum("may or may not have taken effect" in each for each in office.told) == 1
    assert_well_formed(office.client)


async def test_a_deadline_cancels_every_branch_and_keeps_the_finished_ones(run):
    asked, is_slow = [], True

    async def answer(agent_id, messages):
        asked.append(agent_id)
        if is_slow and agent_id != "Quick":
            await (hang_for_an_hour() if agent_id == "Last" else asyncio.Event().wait())
        return "Done."

    async def work():
        await answer("function", [])

    quick = agent_node("Quick")
    nodes = [quick, agent_node("Slow", optional=True), agent_node("Last", after=quick, answer=True)]
    workflow = graph(*nodes, step("function", work), client=AnsweringClient(answer), limits=MINUTE)
    held = await run(workflow, "Go.")
    assert (limit_of(held), speakers(held)) == ("Limits(seconds=60)", ["Quick"])
    asked, is_slow = [], False
    paused = await run(workflow, previous=stored(held))
    assert [request.tool_name for request in paused.pending] == ["function"]
    result = await run(workflow, **approve_all(paused))
    assert (result.text, sorted(asked)) == ("Done.", ["Last", "Slow", "function"])


async def test_a_deadline_cancels_a_stop_condition_which_is_then_asked_again(office, run):
    class SlowJudge:
        async def should_terminate(self, context):
            await hang_for_an_hour()

    office.play("Paid.")
    held = await run(office.workflow(limits=MINUTE, termination_conditions=[SlowJudge()]), "Go.")
    assert "seconds" in limit_of(held)
    workflow = office.workflow(termination_conditions=[KeywordTerminationCondition("Paid")])
    result = await run(workflow, previous=stored(held))
    assert (result.stop_reason, len(office.requests)) == (StopReason.CONDITION, 1)


async def test_a_timeout_of_a_conditions_own_is_a_failure():
    class Judge:
        async def should_terminate(self, context):
            raise TimeoutError

    office = Office("pipeline")
    office.play("Paid.")
    workflow = office.workflow(limits=MINUTE, termination_conditions=[Judge()])
    assert (await failure_of(run_workflow(workflow, "Go."))).stop_reason is StopReason.FAILED


@pytest.mark.parametrize("limits", [MINUTE, Limits(model_calls=1)], ids=["deadline", "retry"])
async def test_a_stage_that_is_a_workflows_agent_keeps_its_finished_calls(office, run, limits):
    def workflow(**options):
        stage = office.workflow().as_agent(name="Office")
        return WorkflowFactory(office.client).create_sequential_workflow(stage, **options)

    office.play(look(), tool_call("hang") if limits.seconds else OSError("down"), "Found.")
    running = run(workflow(limits=limits), "Go.")
    if limits.model_calls:
        running = run(workflow(limits=limits), previous=await failure_of(running))
    held = await running
    assert held.stop_reason is StopReason.LIMIT
    result = await run(workflow(), previous=stored(held))
    assert (result.stop_reason, office.told[:1]) == (StopReason.COMPLETED, ["found 1"])
    assert result.usage.total_tokens > held.usage.total_tokens > 0
