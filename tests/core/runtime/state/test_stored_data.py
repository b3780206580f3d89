"""Data written by every release still opens. Never edit a fixture: add one for a new format."""

import importlib
import json
import shutil

import pytest
from agent_framework import FileCheckpointStorage
from hypothesis import given
from hypothesis import strategies as st

from needlr_core import (
    FormatError,
    Limits,
    StopReason,
    WorkflowFactory,
    WorkflowResult,
    run_workflow,
)
from needlr_core.testing import ScriptedChatClient
from tests.support.office import OFFICE
from tests.support.projects import REPOSITORY
from tests.support.runs import DESK, build, responses_to, results_in, speakers

FIXTURES = REPOSITORY / "tests/fixtures"
PAUSED = (FIXTURES / "result_v1/awaiting_approval.json").read_text()


def finishing_client():
    return ScriptedChatClient({"Billing": ["Done."], "Tech": ["Bye."], "Triage": ["Again."]})


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("result_v1/*.json")), ids=lambda p: p.stem)
def test_a_result_opens_whole(path):
    result = WorkflowResult.from_json(path.read_text())
    assert result.stop_reason == path.stem
    assert json.loads(result.to_json()) == json.loads(path.read_text()) | {"format": 3}
    assert WorkflowResult.from_json(result.to_json().encode()) == result


async def test_a_stored_approval_goes_on(desk):
    paused = WorkflowResult.from_json(PAUSED)
    workflow = desk.handoff("Triage", finishing_client())
    result = await run_workflow(workflow, previous=paused, decisions={paused.pending[0].id: True})
    assert (speakers(result), desk.module.calls) == (["Triage", "Billing"], [("refund", 7)])


async def test_a_stored_failure_goes_on(desk):
    failed = WorkflowResult.from_json((FIXTURES / "result_v1/failed.json").read_text())
    client = finishing_client()
    result = await run_workflow(desk.handoff("Triage", client), previous=failed)
    assert (result.stop_reason, desk.module.calls) == (StopReason.COMPLETED, [])
    assert results_in(client.requests[0]) == ["invoice 7: 49 EUR", "refunded 7"]


@pytest.mark.parametrize("moment", ["between_turns", "awaiting_approval"])
async def test_a_stored_checkpoint_goes_on(desk, topology, moment, tmp_path):
    folder = shutil.copytree(FIXTURES / f"checkpoint_v1/{topology}_{moment}", tmp_path / "stored")
    storage = FileCheckpointStorage(folder)
    workflow = build(desk, topology, finishing_client(), checkpoint_storage=storage)
    checkpoint = await storage.get_latest(workflow_name=workflow.name)
    requests = checkpoint.pending_request_info_events
    answers = {key: each.data.to_function_approval_response(True) for key, each in requests.items()}

    result = await workflow.run(checkpoint_id=checkpoint.checkpoint_id, responses=answers or None)
    assert result.get_outputs()[0].text == "Done."
    assert desk.module.calls == [("refund", 7)] * (moment == "awaiting_approval")


@pytest.mark.parametrize("kind", ["handoff", "graph"])
def test_a_result_of_format_2_lists_what_waits(kind):
    result = WorkflowResult.from_json((FIXTURES / f"result_v2/{kind}.json").read_text())
    assert [(each.agent_id, each.text) for each in result.questions] == [
        ("Customer", "Which order?")
    ]
    assert [(each.agent_id, each.tool_name) for each in result.pending] == [("Checker", "refund")]


def office_workflow(declare, kind, **options):
    """The workflow of the format 2 fixtures, with the replies that they still need."""
    office, client = declare(OFFICE), ScriptedChatClient({"Checker": ["Fair."], "Boss": ["Done."]})
    name = "Boss" if kind == "handoff" else "office"
    return getattr(office, kind)(name, client, **options), client, office.module.calls


def answered(kind):
    paused = WorkflowResult.from_json((FIXTURES / f"result_v2/{kind}.json").read_text())
    decisions, answers = {paused.pending[0].id: True}, {paused.questions[0].id: "Seven."}
    return {"previous": paused, "decisions": decisions, "answers": answers}


@pytest.mark.parametrize(
    ("kind", "opening", "first_call"),
    [("handoff", [], ("refund", {"number": 9})), ("graph", ["greet"], ("look", {"number": 1}))],
)
async def test_stored_nested_work_goes_on(declare, kind, opening, first_call):
    workflow, _, calls = office_workflow(declare, kind)
    result = await run_workflow(workflow, **answered(kind))
    assert speakers(result) == [*opening, "Customer", "Pricer", "Checker", "Pricing", "Boss"]
    first, *delegations = result.turns[-1].tool_calls
    assert (first.name, first.arguments) == first_call  # A person changed the refund's 1 to 9.
    assert ([each.result for each in delegations], calls) == (["Seven.", "Fair."], [("refund", 4)])


@pytest.mark.parametrize("kind", ["handoff", "graph"])
async def test_stored_counts_still_count(declare, kind):
    workflow, client, _ = office_workflow(declare, kind, limits=Limits(model_calls=4))
    result = await run_workflow(workflow, **answered(kind))
    assert (result.stop_reason, len(client.requests)) == (StopReason.LIMIT, 1)


@pytest.mark.parametrize("kind", ["handoff", "graph"])
async def test_a_checkpoint_of_format_2_goes_on(declare, kind, tmp_path):
    folder = shutil.copytree(FIXTURES / f"checkpoint_v2/{kind}", tmp_path / "stored")
    storage = FileCheckpointStorage(folder)
    workflow, client, calls = office_workflow(declare, kind, checkpoint_storage=storage)
    checkpoint = await storage.get_latest(workflow_name=workflow.name)
    responses = responses_to(checkpoint.pending_request_info_events.values(), "Seven.")

    result = await workflow.run(checkpoint_id=checkpoint.checkpoint_id, responses=responses)
    assert (result.get_outputs()[-1].text, calls) == ("Done.", [("refund", 4)])
    assert results_in(client.requests[-1]) == ["found 1", "Seven.", "Fair."]


def test_a_generated_module_of_format_1_is_used(project):
    project.declare(DESK).write({"shop/unneeded.py": "raise AssertionError('reflected')"})
    shutil.copy(FIXTURES / "generated_v1.py.txt", project.root / "shop/needlr_generated.py")
    helpers = importlib.import_module("shop.needlr_generated")
    factory = WorkflowFactory(finishing_client(), packages="shop")
    assert [len(getattr(helpers, name)(factory).executors) for name in helpers.__all__] == [3] * 4


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (PAUSED[:200], "not valid JSON"),
        (b"\x80\x04pickle", "not valid JSON"),
        ("[]", "no format number"),
        ('{"format": 4}', "format 4, and this release reads up to 3"),
        (PAUSED.replace('"turns"', '"other"'), "damaged: 'turns' is missing"),
        (PAUSED.replace('"awaiting_approval"', "7"), "'stop_reason' must be str"),
    ],
    ids=range(6),
)
def test_damaged_or_newer_json_gets_a_clear_error(text, problem):
    with pytest.raises(FormatError, match=problem):
        WorkflowResult.from_json(text)


@pytest.mark.parametrize("name", ["v1/awaiting_approval", "v2/handoff", "v2/graph", "v3/mapped"])
@given(st.data(), st.sampled_from([None, 7, "text", [], [7], {}, {"type": 7}]))
def test_no_damage_gives_any_other_error(name, data, junk):
    parent = document = json.loads((FIXTURES / f"result_{name}.json").read_text())
    while True:
        key = data.draw(
            st.sampled_from(list(parent if isinstance(parent, dict) else range(len(parent))))
        )
        if not (
            isinstance(parent[key], dict | list) and parent[key] and data.draw(st.integers(0, 3))
        ):
            break
        parent = parent[key]
    parent[key] = junk
    try:
        result = WorkflowResult.from_json(json.dumps(document))
    except FormatError:
        return
    assert WorkflowResult.from_json(result.to_json()) == result
