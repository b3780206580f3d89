"""What the real `@ag-ui/client` holds after each run."""

import asyncio
import json
from pathlib import Path

import pytest

from needlr_core import edge_from
from needlr_core.testing import filtered
from tests.core.store.support import Desk
from tests.support.graphs import AnsweringClient, agent_node, graph, node
from tests.support.payments import Office, pay
from tests.support.protocols import served_desk
from tests.support.web_clients import node as run_node

pytestmark = pytest.mark.web
YES = {"approved": True}


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


async def drive(desk, *actions, create=None):
    workflows = {"other": lambda factory, **options: create(**options)} if create else {}
    async with served_desk(desk, **workflows) as http:
        url = f"{http.base_url}agui/{'other' if create else 'desk'}"
        script = Path(__file__).with_name("agui_client.js")
        return json.loads(
            await run_node(script, input=json.dumps({"url": url, "actions": actions}))
        )


def values(state, event_type, key):
    return [event[key] for event in state["events"] if event["type"] == event_type]


async def test_approvals_a_question_and_a_new_message(desk):
    paying, asking, done, later = await drive(
        desk,
        {"say": "pay:1,pay:2 ask:1"},
        {"payloads": [YES, {"approved": False}]},
        {"payloads": ["Blue"]},
        {"say": "Thanks"},
    )
    arguments = [interrupt["metadata"]["arguments"] for interrupt in paying["interrupts"]]
    assert arguments == [{"number": 1}, {"number": 2}]
    assert paying["interrupts"][0]["responseSchema"]["required"] == ["approved"]
    (question,) = asking["interrupts"]
    assert (question["message"], question["responseSchema"]) == ("Question 1?", {"type": "string"})
    assert done["events"][-1]["outcome"] == {"type": "success"}
    assert later["messages"] == [*done["messages"], ["user", "Thanks"], ["Clerk", "Echo: Thanks"]]
    assert desk.effects == ["pay:1"]


async def test_cancelling_an_interrupt_frees_the_conversation(desk):
    _, cancelled, later = await drive(desk, {"say": "pay:1"}, {"cancel": True}, {"say": "Hi"})
    assert cancelled["events"][-1]["outcome"] == {"type": "cancelled"}
    assert later["messages"][-1] == ["Clerk", "Echo: Hi"]
    assert desk.effects == []


async def test_dropped_streams_pay_once(desk):
    async def let_go_later():
        await desk.until("hold:1")
        await asyncio.sleep(0.3)
        desk.let_go()

    drop = {"drop": "STEP_STARTED", "payloads": [YES]}
    states, _ = await asyncio.gather(
        drive(desk, {"say": "pay:1 hold:1"}, drop, {"payloads": [YES]}), let_go_later()
    )
    assert states[-1]["messages"] == [["user", "pay:1 hold:1"], ["Clerk", "Done."]]
    assert states[-1]["interrupts"] == []
    assert desk.effects == ["pay:1", "hold:1"]


async def test_a_paused_turn_goes_on_in_the_same_message(desk):
    office = Office("pipeline")
    office.play(["I will pay.", pay()], "Paid.")
    paused, done = await drive(desk, {"say": "Pay"}, {"payloads": [YES]}, create=office.workflow)
    assert paused["messages"][-1] == ["Clerk", "I will pay."]
    assert done["messages"] == [["user", "Pay"], ["Clerk", "I will pay.\nPaid."]]
    ids = [values(state, "TEXT_MESSAGE_START", "messageId") for state in (paused, done)]
    assert ids[0] == ids[1] != []


async def test_a_refusal_takes_back_what_was_streamed(desk):
    _, refused = await drive(desk, {"say": "Hi"}, {"say": "Well\ndarn"})
    assert "Well" in "".join(values(refused, "TEXT_MESSAGE_CONTENT", "delta"))
    assert refused["events"][-1]["metadata"]["stop_reason"] == "refused"
    assert [text for who, text in refused["messages"] if who == "Clerk"] == ["Echo: Hi"]


async def test_a_failed_turn_leaves_no_text(desk):
    office = Office("pipeline")
    office.play(filtered("Half a thought"))
    (failed,) = await drive(desk, {"say": "Pay"}, create=office.workflow)
    assert values(failed, "TEXT_MESSAGE_CONTENT", "delta")
    assert failed["events"][-1]["code"] == "failed"
    assert failed["messages"] == [["user", "Pay"]]


async def test_parallel_turns_of_one_agent_stay_apart(desk):
    @node()
    def topics() -> list[str]:
        return ["ants", "bees", "cats"]

    async def answer(agent_id, messages):
        return f"All about {messages[-1].text[-4:]} in brief."

    writer = agent_node("Writer", after=edge_from(topics).each(lambda found: found))
    client = AnsweringClient(answer)
    (state,) = await drive(
        desk,
        {"say": "Go"},
        create=lambda **options: graph(topics, writer, client=client, **options),
    )
    assert len(set(values(state, "STEP_STARTED", "stepName"))) > 2
    assert sorted(state["messages"][1:]) == [
        ["Writer", f"All about {topic} in brief."] for topic in topics()
    ]
