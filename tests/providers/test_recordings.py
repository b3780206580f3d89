"""Each provider's real client is recorded, and the recording replays without it."""

from needlr_core import WorkflowFactory, run_workflow
from needlr_core.testing import RecordedChatClient
from tests.providers.support import TO_BILLING, Billing, Triage, tools_run
from tests.support.providers import call, say
from tests.support.runs import approve_all


async def conversation(client, run):
    workflow = WorkflowFactory(client, agents=[Triage, Billing]).create_handoff_workflow(Triage)
    refunded = await run(workflow, **approve_all(await run(workflow, "Refund 7.")))
    thanked = await run(workflow, "Thanks.", previous=refunded)
    return refunded.turns + thanked.turns


async def test_a_recording_replays_whole_or_streamed_and_holds_no_key(service, run, tmp_path):
    path = tmp_path / "refund.json"
    script = [TO_BILLING, call("find_invoice", number=7), call("refund", number=7)]
    service.play(*script, say("It is paid back."), say("Welcome."))
    recorded = await conversation(RecordedChatClient(path, record=service.client), run)
    assert [turn.text for turn in recorded] == ["", "It is paid back.", "Welcome."]
    assert recorded[-1].usage.total_tokens > 0

    for replay in {run, run_workflow}:
        tools_run.clear()
        assert await conversation(RecordedChatClient(path), replay) == recorded
        assert tools_run == [("find_invoice", 7), ("refund", 7)]
    assert len(service.mock.requests) == 5
    assert "dummy-key" not in path.read_text()
