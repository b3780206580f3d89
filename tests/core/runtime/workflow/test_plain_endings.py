"""A plain run and `as_agent()` have no result, and must still say when the work is not done."""

import pytest
from agent_framework import MiddlewareTermination, agent_middleware

from needlr_core import Limits, StopReason, WorkflowFactory
from needlr_core.testing import ScriptedChatClient, cut_off, handoff

pytestmark = pytest.mark.reflected_only


@agent_middleware
async def guard(context, call_next):
    raise MiddlewareTermination("Not allowed.")


GUARDED = {"configure": lambda cls: {"middleware": [guard]} if cls.__name__ == "Billing" else None}
# The options of the workflow, and the words that say why it ended.
ENDINGS = {
    "limit": ({"limits": Limits(model_calls=1)}, "Limits(model_calls=1)"),
    "max_iterations": ({"max_iterations": 1}, "ran out of turns"),
    "incomplete": ({}, "token limit"),
    "refused": (GUARDED, "Not allowed."),
}


def unfinished(desk, reason):
    client = ScriptedChatClient(
        {"Triage": [["A draft.", handoff("Billing")]], "Billing": [cut_off("Half")]}
    )
    return desk.handoff("Triage", client, **ENDINGS[reason][0])


@pytest.mark.parametrize("reason", ENDINGS)
async def test_a_plain_run_gives_a_warning_event(desk, reason):
    (warning,) = [e.data for e in await unfinished(desk, reason).run("Go.") if e.type == "warning"]
    assert warning.startswith(f"The run ended as {reason}: ")
    assert ENDINGS[reason][1] in warning


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("reason", ENDINGS)
async def test_the_response_of_as_agent_has_the_reason(desk, reason, stream):
    running = unfinished(desk, reason).as_agent().run("Go.", stream=stream)
    response = await (running.get_final_response() if stream else running)
    assert response.additional_properties["stop_reason"] == reason
    assert (response.finish_reason == "length") == (reason != "refused")
    if reason != "max_iterations":
        assert ENDINGS[reason][1] in response.additional_properties["stopped_by"]["condition"]


@pytest.mark.parametrize("reason", ENDINGS)
async def test_as_a_stage_it_does_not_let_the_run_complete(desk, reason, run):
    stage = unfinished(desk, reason).as_agent(name="Inner")
    result = await run(
        WorkflowFactory(ScriptedChatClient({})).create_sequential_workflow(stage), "Go."
    )
    expected = StopReason.REFUSED if reason == "refused" else StopReason.INCOMPLETE
    assert result.stop_reason is expected
    assert ENDINGS[reason][1] in result.stopped_by.condition
    assert result.usage.total_tokens > 0


async def test_the_last_turn_of_a_chat_is_its_normal_end(desk):
    def chat():
        return desk.chat("desk", ScriptedChatClient(lambda _: "Hi."), max_iterations=2)

    assert "warning" not in [each.type for each in await chat().run("Go.")]
    assert (await chat().as_agent().run("Go.")).finish_reason != "length"
