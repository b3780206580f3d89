"""Think blocks and copied labels are not speech."""

import asyncio

import pytest
from agent_framework import ChatResponse, ChatResponseUpdate, Content, ResponseStream
from hypothesis import given
from hypothesis import strategies as st

from needlr_core import (
    KeywordTerminationCondition,
    StopReason,
    WorkflowFactory,
    agent,
    run_workflow,
    stream_workflow,
)
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.support.runs import seen, stored

pytestmark = pytest.mark.reflected_only


@pytest.mark.parametrize(
    ("reply", "speech"),
    [
        ("<think>Say STOP?</think>\n\nNo.", "No."),
        (" Triage: <think>STOP</think> Triage: No.", "No."),
        ("Billing: hello", "Billing: hello"),
        ("Use <think> tags</think>.", "Use <think> tags</think>."),
        ("Triage", "Triage"),
    ],
)
async def test_only_speech_reaches_text_conditions_and_others(desk, run, reply, speech):
    client = ScriptedChatClient({"Triage": [reply], "Billing": ["b"], "Tech": ["x"]})
    stop = [KeywordTerminationCondition("STOP")]
    result = stored(await run(desk.pipeline("desk", client, termination_conditions=stop), "Go"))
    assert (result.stop_reason, result.turns[0].text) == (StopReason.COMPLETED, speech)
    assert seen(client.requests[1])[-1] == ("user", f"Triage: {speech}")


async def test_each_reply_of_a_turn_may_think(desk):
    lookup = tool_call("find_invoice", number=7)
    client = ScriptedChatClient(
        {"Billing": [["<think>a</think>Wait.", lookup], "<think>b</think>Done."]}
    )
    events = [event async for event in stream_workflow(desk.handoff("Billing", client), "Go")]
    deltas = "".join(event.text for event in events if event.type == "text_delta")
    assert deltas == events[-1].result.text == "Wait.\nDone."


class ChunkedClient(ScriptedChatClient):
    def __init__(self, chunks):
        super().__init__({})
        self.chunks = chunks

    def _inner_get_response(self, **arguments):
        async def updates():
            for chunk in self.chunks:
                yield ChatResponseUpdate(role="assistant", contents=[Content.from_text(chunk)])
            yield ChatResponseUpdate(finish_reason="stop")

        return ResponseStream(updates(), finalizer=ChatResponse.from_updates)


@agent
class Bo: ...


@given(
    st.lists(st.sampled_from(["<think>", "</think>", "Bo:", "Bo", "<", " ", "\n", "x"])), st.data()
)
def test_deltas_add_up_to_the_text_wherever_the_stream_is_split(parts, data):
    text = "".join(parts)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    chunks = [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]

    async def both():
        whole = WorkflowFactory(ScriptedChatClient({Bo: [text]})).create_sequential_workflow(Bo)
        split = WorkflowFactory(ChunkedClient(chunks)).create_sequential_workflow(Bo)
        return await run_workflow(whole, "Go"), [
            each async for each in stream_workflow(split, "Go")
        ]

    result, events = asyncio.run(both())
    deltas = "".join(event.text for event in events if event.type == "text_delta")
    assert deltas == events[-1].result.turns[0].text == result.turns[0].text
