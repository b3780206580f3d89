"""Each provider's real client is recorded, and the recording replays without it."""

import pytest

from needlr_core import StopReason, WorkflowFactory, run_workflow
from needlr_core.testing import RecordedChatClient
from tests.core.runtime.provider.support import TO_BILLING, Billing, Triage, tools_run
from tests.support.providers import Responses, call, say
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


def billing(client):
    return WorkflowFactory(client).create_sequential_workflow(Billing)


async def test_an_empty_reply_replays_with_its_ending_and_its_tokens(service, run, tmp_path):
    path = tmp_path / "empty.json"
    service.play(say("", think=False))
    recorded = await run(billing(RecordedChatClient(path, record=service.client)), "Go.")
    for replay in {run, run_workflow}:
        replayed = await replay(billing(RecordedChatClient(path)), "Go.")
        assert (replayed.stop_reason, replayed.usage) == (StopReason.INCOMPLETE, recorded.usage)


@pytest.mark.parametrize("provider", [Responses])
async def test_a_hosted_approval_keeps_its_id(service, run, tmp_path):
    path = tmp_path / "hosted.json"
    service.play(say(mcp_approval=True))
    recorded = await run(billing(RecordedChatClient(path, record=service.client)), "Go.")
    (request,) = (await run(billing(RecordedChatClient(path)), "Go.")).pending
    assert (request,) == recorded.pending
