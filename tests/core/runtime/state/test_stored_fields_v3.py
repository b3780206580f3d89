"""Each field that format 3 added still has its effect when its fixture goes on."""

import shutil

import pytest
from agent_framework import FileCheckpointStorage, function_middleware

from needlr_core import (
    Limits,
    StopReason,
    ToolCallTerminationCondition,
    WorkflowChangedError,
    WorkflowFactory,
    WorkflowResult,
    run_workflow,
)
from needlr_core.testing import ScriptedChatClient
from tests.core.runtime.state.record_runs import FIXTURES, priced
from tests.support import shipping, trips
from tests.support.costs import ONE_CALL, paid
from tests.support.runs import responses_to, results_in
from tests.support.shipping import Packer, archive, calls, scripted


@pytest.fixture(autouse=True)
def _no_calls_yet():
    calls.clear()


def opened(name):
    return WorkflowResult.from_json((FIXTURES / f"result_v3/{name}.json").read_text())


def approved(name):
    paused = opened(name)
    return {"previous": paused, "decisions": {request.id: True for request in paused.pending}}


def packing(**options):
    return scripted(Packer=["Sent."])[1].create_sequential_workflow(Packer, **options)


async def test_a_shared_state_lasts():
    factory = trips.booking("Done.", "Done.", "Done.")[1]
    graph = factory.create_graph_workflow("booking")
    pipeline = factory.create_sequential_workflow(trips.Booker)
    for result in (
        await run_workflow(graph, "Again.", previous=opened("booked"), **trips.USER),
        await run_workflow(graph, **approved("booking"), **trips.USER),
        await run_workflow(pipeline, **approved("upgrading"), **trips.USER),
    ):
        assert len(result.state_of(trips.Trip).seats) == 3


def test_an_answer_keeps_its_type():
    weighed = opened("weighed")
    assert (weighed.stop_reason, weighed.answer) == (StopReason.CONDITION, [2, 3])


async def test_a_session_lasts():
    await run_workflow(packing(), "Again.", previous=opened("remembered"))
    assert calls == [("turn", 2)]


async def test_a_call_that_never_fitted_is_not_a_change_and_keeps_its_id():
    result = await run_workflow(packing(), **approved("mistaken"))
    (call,) = result.turns[0].tool_calls
    assert (result.text, call.failed, call.id) == ("Sent.", True, opened("mistaken").pending[0].id)


async def test_a_message_answers_a_question_to_the_user():
    result = await run_workflow(packing(), "Oslo.", previous=opened("asked"))
    assert result.turns[-1].tool_calls[0].result == "Oslo."


def test_what_waits_keeps_its_schema_and_an_older_pause_has_none():
    assert list(opened("shown").pending[0].schema["properties"]) == ["parcels"]
    assert opened("described").questions[0].schema == {"type": "string"}
    assert (opened("mistaken").pending[0].schema, opened("asked").questions[0].schema) == (
        None,
        None,
    )


async def test_middleware_sees_the_approval_of_a_call_that_was_held_back():
    approvals = []

    @function_middleware
    async def note(context, call_next):
        approvals.append(context.metadata["approval_response"].approved)
        await call_next()

    client = ScriptedChatClient({Packer: ["Sent."]})
    factory = WorkflowFactory(
        client, agents=shipping.CAST, configure=lambda _: {"middleware": [note]}
    )
    await run_workflow(factory.create_sequential_workflow(Packer), previous=opened("held"))
    assert approvals == [True]


async def test_a_failed_call_is_not_done_work():
    workflow = packing(termination_conditions=[ToolCallTerminationCondition("track")])
    result = await run_workflow(workflow, previous=opened("untracked"))
    assert (result.stop_reason, result.text) == (StopReason.COMPLETED, "Lost.")


async def test_estimated_tokens_count_against_a_budget():
    result = await run_workflow(packing(limits=Limits(tokens=5)), **approved("unmeasured"))
    assert (result.stop_reason, result.usage.total_tokens) == (StopReason.LIMIT, 0)


@pytest.mark.parametrize(("name", "cost"), [("priced", 2 * ONE_CALL), ("partly_priced", None)])
async def test_a_cost_goes_on(name, cost):
    result = await run_workflow(priced(paid("Sent.")), **approved(name))
    assert (result.text, result.usage.cost) == ("Sent.", cost)
    assert (result.usage - opened(name).usage).cost == ONE_CALL


def test_an_older_format_has_no_cost():
    for path in FIXTURES.glob("result_v[12]/*.json"):
        assert WorkflowResult.from_json(path.read_text()).usage.cost is None


def test_the_text_is_what_the_guards_passed():
    result = opened("guarded")
    assert (result.text, result.turns[0].text) == ("PACKED.", "Packed.")
    assert (result.turns[0].is_public, opened("remembered").turns[0].is_public) == (False, True)


def test_the_text_joins_the_answers_of_a_graph():
    assert opened("billed").text == "7 euros.\n\nDone."


async def test_a_map_refuses_its_items_in_another_order(monkeypatch):
    monkeypatch.setattr(shipping, "route", ["Rome", "Oslo"])
    with pytest.raises(WorkflowChangedError, match="other items"):
        await run_workflow(scripted()[1].create_graph_workflow("tour"), **approved("mapped"))


async def test_each_item_is_reminded_of_its_own_calls():
    client, factory = scripted(Driver=["Here.", "Here."])
    await run_workflow(factory.create_graph_workflow("tour"), "Again.", previous=opened("mapped"))
    tracked = [
        [
            content.parse_arguments()["town"]
            for message in request.messages
            for content in message.contents
            if content.type == "function_call" and content.name == "track"
        ]
        for request in client.requests
    ]
    assert sorted(tracked) == [["Oslo"], ["Rome"]]


async def test_a_refused_loop_lets_no_plain_edge_leave():
    await run_workflow(scripted()[1].create_graph_workflow("customs"), previous=opened("refused"))
    assert calls == [("complain",)]


async def test_a_new_edge_from_a_finished_node_is_a_change():
    workflow = scripted(archive)[1].create_graph_workflow("customs")
    with pytest.raises(WorkflowChangedError, match="from inspect to archive"):
        await run_workflow(workflow, previous=opened("refused"))


async def test_a_function_keeps_its_idempotency_key():
    failed = opened("uncharged")
    await run_workflow(scripted()[1].create_graph_workflow("bill"), previous=failed)
    ((_, key),) = calls
    assert f"no answer for {key}" in failed.to_json()


@pytest.mark.parametrize("kind", ["pipeline", "graph"])
async def test_a_checkpoint_goes_on(kind, tmp_path):
    storage = FileCheckpointStorage(
        shutil.copytree(FIXTURES / f"checkpoint_v3/{kind}", tmp_path / "stored")
    )
    client, factory = scripted(Packer=["Sent."], Driver=["Sent."])
    if kind == "graph":
        workflow = factory.create_graph_workflow("tour", checkpoint_storage=storage)
    else:
        workflow = factory.create_sequential_workflow(Packer, checkpoint_storage=storage)
    checkpoint = await storage.get_latest(workflow_name=workflow.name)
    responses = responses_to(checkpoint.pending_request_info_events.values(), "")

    result = await workflow.run(checkpoint_id=checkpoint.checkpoint_id, responses=responses)
    assert (result.get_outputs()[-1].text, calls.count(("ship", 2))) == ("Sent.", 1)
    assert [results_in(request)[-1] for request in client.requests] == ["Done."]


async def test_a_call_before_the_pause_keeps_its_time():
    (stored,) = opened("timed")._cursor.open_turn.call_times.values()
    tracked, shipped = (await run_workflow(packing(), **approved("timed"))).turns[0].tool_calls
    assert (tracked.started_at, tracked.duration) == (stored.started_at, stored.duration)
    assert tracked.started_at < shipped.started_at
