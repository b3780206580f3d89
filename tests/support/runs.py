"""Short ways to look at runs, and the agents that many tests share."""

import pytest
from agent_framework import chat_middleware

from needlr_core import Question, StopReason, WorkflowResult, WorkflowRunError, stream_workflow
from needlr_core.testing import tool_call

# One cast for all three topologies: a handoff from Triage, the chat and the pipeline "desk".
DESK = '''
from agent_framework import FunctionInvocationContext, tool

calls = []

@tool
def find_invoice(number: int, context: FunctionInvocationContext) -> str:
    calls.append(("find_invoice", number, *context.kwargs.get("seen", ())))
    return f"invoice {number}: 49 EUR"

@tool(approval_mode="always_require")
async def refund(number: int) -> str:
    calls.append(("refund", number))
    return f"refunded {number}"

@agent(instructions="Triage.")
@handoffs_to("Billing", reason="Money matters")
@handoffs_to("Tech")
@group_chat_member("desk", 1)
@sequence_member("desk", 1)
class Triage: ...

@agent(instructions="Billing.", tools=[find_invoice, refund])
@handoffs_to(Triage)
@group_chat_member("desk", 2)
@sequence_member("desk", 2)
class Billing: ...

@agent(instructions="Tech.")
@group_chat_member("desk", 3)
@sequence_member("desk", 3)
class Tech:
    """Logins and
    outages.

    Not shown.
    """
'''
TOPOLOGIES = ["handoff", "chat", "pipeline"]


def build(app, topology, client, **options):
    """The DESK workflow in which Triage, then Billing, then perhaps Tech speak once."""
    if topology == "handoff":
        return app.handoff("Triage", client, **options)
    if topology == "chat":
        return app.chat("desk", client, **{"max_iterations": 3, **options})
    return app.pipeline("desk", client, **options)


def speakers(result):
    return [turn.agent_id for turn in result.turns]


def limit_of(result):
    assert result.stop_reason is StopReason.LIMIT
    return result.stopped_by.condition


def seen(request):
    return [(message.role, message.text) for message in request.messages]


def results_in(request):
    contents = [content for message in request.messages for content in message.contents]
    return [content.result for content in contents if content.type == "function_result"]


def assert_well_formed(client):
    """Every request could go to a strict provider."""
    assert client.requests
    for request in client.requests:
        assert request.messages[-1].role != "assistant"
        contents = [content for message in request.messages for content in message.contents]
        assert {content.type for content in contents} <= {
            "text",
            "function_call",
            "function_result",
        }
        assert sorted(each.call_id for each in contents if each.type == "function_call") == sorted(
            each.call_id for each in contents if each.type == "function_result"
        )


async def run_streamed(workflow, *arguments, **options):
    events = [event async for event in stream_workflow(workflow, *arguments, **options)]
    return events[-1].result


@chat_middleware
async def give_one_id(context, call_next):
    """As a provider that uses one id for all its calls."""
    await call_next()
    for content in context.result.messages[0].contents:
        if content.type == "function_call":
            content.call_id = "same"


def stored(result):
    return WorkflowResult.from_json(result.to_json())


def refund(number):
    return tool_call("refund", number=number)


def approve_all(result):
    return {"previous": stored(result), "decisions": {each.id: True for each in result.pending}}


async def failure_of(running):
    with pytest.raises(WorkflowRunError) as caught:
        await running
    return stored(caught.value.result)


def nesting(result):
    return [(turn.agent_id, turn.parent) for turn in result.turns]


def requests_of(client, agent_id):
    return [each for each in client.requests if each.agent_id == agent_id]


def responses_to(events, answer):
    """For a plain run: approve every request, and give every question this answer."""
    return {
        each.request_id: answer
        if isinstance(each.data, Question)
        else each.data.to_function_approval_response(True)
        for each in events
        if each.type == "request_info"
    }
