"""Agent Framework's own middleware, compaction and `as_agent()`, inside a workflow."""

import json

import pytest
from agent_framework import (
    CompactionProvider,
    SlidingWindowStrategy,
    ToolApprovalMiddleware,
    tool,
)

from needlr_core import FormatError, StopReason, WorkflowFactory, WorkflowResult, run_workflow
from needlr_core.testing import ScriptedChatClient, cut_off, tool_call
from tests.support.openai_server import Call, OpenAIServer
from tests.support.runs import approve_all, assert_well_formed, failure_of, refund, results_in

pytestmark = pytest.mark.reflected_only

LOOKUP = tool_call("find_invoice", number=7)


def billing(desk, client, **overrides):
    return desk.handoff("Billing", client, configure=lambda cls: overrides)


@pytest.mark.parametrize("numbers", [[1], [900], [1, 900], [900, 901, 1]], ids=str)
async def test_approval_middleware_runs_each_tool_once_and_lists_it(desk, run, numbers):
    small = ToolApprovalMiddleware(
        auto_approval_rules=[lambda call: call.parse_arguments()["number"] < 500]
    )
    client = ScriptedChatClient({"Billing": [["Wait.", *map(refund, numbers)], "Done."]})
    result = await run(billing(desk, client, middleware=[small]), "Go")
    asked = []
    while result.pending:
        asked += [request.arguments["number"] for request in result.pending]
        result = await run(billing(desk, client, middleware=[small]), **approve_all(result))

    assert asked == [number for number in numbers if number > 500]
    assert sorted(desk.module.calls) == [("refund", number) for number in sorted(numbers)]
    assert [call.arguments["number"] for call in result.turns[0].tool_calls] == numbers
    assert (result.text, result.usage.output_tokens) == ("Wait.\nDone.", 2 + len(numbers))
    assert_well_formed(client)


@pytest.mark.parametrize("choice", ["required", {"mode": "required"}], ids=str)
@pytest.mark.parametrize(
    "first", [[refund(1)], [LOOKUP, ConnectionError()]], ids=["pause", "retry"]
)
async def test_a_resumed_turn_does_not_force_a_tool_again(desk, run, choice, first):
    client = ScriptedChatClient({"Billing": [*first, "Done."]})
    running = run(billing(desk, client, default_options={"tool_choice": choice}), "Go")
    stopped = await (running if len(first) == 1 else failure_of(running))
    await run(
        billing(desk, client, default_options={"tool_choice": choice}), **approve_all(stopped)
    )
    assert client.requests[0].options["tool_choice"] == choice
    assert client.requests[-1].options["tool_choice"] == "auto"


@pytest.mark.parametrize("approval_mode", ["never_require", "always_require"])
@pytest.mark.parametrize("arguments", ['{"customer": "ali', "[1]", "null"])
async def test_arguments_that_are_no_json_object_never_run_the_tool(
    desk, run, approval_mode, arguments
):
    ran = []

    @tool(approval_mode=approval_mode)
    def cancel(customer: str | None = None) -> str:
        ran.append(customer)
        return "cancelled"

    with OpenAIServer([Call("cancel", arguments), "Sorry."]) as server:
        result = await run(billing(desk, server.client(), tools=[cancel]), "Go")
    *_, call, answer = server.requests[-1]["messages"]
    assert (ran, result.text, answer["content"]) == (
        [],
        "Sorry.",
        "Error: Argument parsing failed.",
    )
    assert json.loads(call["tool_calls"][0]["function"]["arguments"]) == {"raw": arguments}
    assert json.loads(result.history[1].contents[0].arguments) == {"raw": arguments}


@pytest.mark.parametrize("where", ["provider", "client"])
async def test_compaction_bounds_the_input_and_leaves_the_history(desk, run, where):
    async def chat(compacts):
        client = ScriptedChatClient({name: ["hi"] * 4 for name in ("Triage", "Billing", "Tech")})
        window, overrides = SlidingWindowStrategy(keep_last_groups=2), {}
        if compacts and where == "client":
            client.compaction_strategy = window
        elif compacts:
            overrides = {"context_providers": [CompactionProvider(before_strategy=window)]}
        result = await run(
            desk.chat("desk", client, max_iterations=12, configure=lambda cls: overrides), "Go"
        )
        return [each.to_dict() for each in result.history], max(
            len(each.messages) for each in client.requests
        )

    (compacted, bounded), (whole, unbounded) = await chat(True), await chat(False)
    assert (bounded, unbounded) == (3 if where == "provider" else 2, 12)
    assert compacted == whole


@pytest.mark.parametrize("stream", [False, True])
async def test_as_agent_gives_the_answer_and_counts_every_turn(desk, stream):
    client = ScriptedChatClient({"Triage": ["12"], "Billing": [LOOKUP, "15"], "Tech": [""]})
    running = desk.pipeline("desk", client).as_agent().run("7 + 8?", stream=stream)
    response = await (running.get_final_response() if stream else running)
    assert (response.text, response.usage_details["output_token_count"]) == ("15", 3)


def nested(desk, client):
    inner = desk.pipeline("desk", client).as_agent(name="Inner")
    return WorkflowFactory(client).create_sequential_workflow(inner)


async def test_a_workflow_as_a_stage_gets_the_request_data_and_repeats_nothing(desk, run):
    client = ScriptedChatClient(
        {"Triage": ["t"], "Billing": [LOOKUP, ConnectionError(), "b"], "Tech": ["x y"]}
    )
    data = {"function_invocation_kwargs": {"seen": ["u1"]}}
    failed = await failure_of(run(nested(desk, client), "Go", **data))
    result = await run(nested(desk, client), previous=failed, **data)

    assert desk.module.calls == [("find_invoice", 7, "u1")]
    assert results_in(client.requests[-2]) == ["invoice 7: 49 EUR"]
    assert (result.text, failed.usage.output_tokens, result.usage.output_tokens) == ("x y", 2, 5)


async def test_an_incomplete_workflow_as_a_stage_is_not_complete(desk, run):
    client = ScriptedChatClient({"Triage": ["t"], "Billing": [cut_off("b")], "Tech": ["x"]})
    result = await run(nested(desk, client), "Go")
    assert (result.stop_reason, result.stopped_by.agent_id) == (StopReason.INCOMPLETE, "Inner")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data["pending"][0]["arguments"].update(number=2),
        lambda data: data["pending"].clear(),
        lambda data: data["pending"].append(data["pending"][0]),
        lambda data: data.update(cursor=None),
        lambda data: data.update(stop_reason="completed"),
    ],
)
async def test_pending_must_agree_with_the_rest_of_a_stored_result(desk, damage):
    paused = await run_workflow(
        desk.handoff("Billing", ScriptedChatClient({"Billing": [refund(1)]})), "Go"
    )
    data = json.loads(paused.to_json())
    damage(data)
    with pytest.raises(FormatError, match="'pending'"):
        WorkflowResult.from_json(json.dumps(data))
