"""What a plain `workflow.run` does with request data and with edited approvals."""

import pytest
from agent_framework import (
    Content,
    FunctionInvocationContext,
    InMemoryCheckpointStorage,
    Message,
    tool,
)

from needlr_core import WorkflowFactory, agent, graph_node
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.support.runs import responses_to

REFUND = tool_call("refund", euros=120, account="new")


def clerk(paid, *replies, **options):
    @tool(approval_mode="always_require")
    def refund(euros: int, context: FunctionInvocationContext, account: str = "usual") -> str:
        paid.append((euros, account, context.kwargs.get("user")))
        return "Refunded."

    @agent(tools=[refund])
    class Clerk: ...

    factory = WorkflowFactory(ScriptedChatClient({Clerk: list(replies)}))
    return factory.create_sequential_workflow(Clerk, **options)


def edited(request, arguments):
    response = Content.from_dict(request.to_function_approval_response(True).to_dict())
    response.function_call.arguments = arguments
    return response


@pytest.mark.parametrize(
    ("arguments", "payment"),
    [
        ({"euros": 80, "account": "new"}, (80, "new", None)),
        ('{"euros": 80, "account": "old"}', (80, "old", None)),
        ({"euros": 120}, (120, "usual", None)),
    ],
)
@pytest.mark.parametrize("is_in_place", [False, True])
async def test_an_edited_approval_is_applied(arguments, payment, is_in_place):
    paid = []
    workflow = clerk(paid, REFUND, "Done.")
    (event,) = (await workflow.run("Refund me.")).get_request_info_events()
    response = edited(event.data, arguments)
    if is_in_place:
        response = event.data.to_function_approval_response(True)
        response.function_call.arguments = arguments
    await workflow.run(responses={event.request_id: response})
    assert paid == [payment]


async def test_an_edited_approval_is_applied_through_as_agent():
    paid = []
    desk = clerk(paid, REFUND, "Done.").as_agent()
    (request,) = (await desk.run("Refund me.")).user_input_requests
    await desk.run(Message("user", [edited(request, {"euros": 80})]))
    assert paid == [(80, "usual", None)]


@pytest.mark.parametrize("arguments", [{"euros": "many"}, {"euros": 1, "tip": 2}, {}, "{euros"])
async def test_a_bad_edit_is_refused_and_the_request_still_waits(arguments):
    paid = []
    workflow = clerk(paid, REFUND, "Done.")
    events = await workflow.run("Refund me.")
    (event,) = events.get_request_info_events()
    with pytest.raises(ValueError, match="'refund'"):
        await workflow.run(responses={event.request_id: edited(event.data, arguments)})
    await workflow.run(responses=responses_to(events, ""))
    assert paid == [(120, "new", None)]


async def test_request_data_lasts_for_one_run_and_is_not_stored():
    paid, storage = [], InMemoryCheckpointStorage()
    workflow = clerk(paid, REFUND, "Done.", REFUND, "Done.", checkpoint_storage=storage)
    for request_data in ({"user": "ann-17"}, None):
        events = await workflow.run("Refund me.", function_invocation_kwargs=request_data)
        await workflow.run(responses=responses_to(events, ""))
    assert [user for *_, user in paid] == ["ann-17", None]
    checkpoints = await storage.list_checkpoints(workflow_name=workflow.name)
    assert checkpoints
    assert "ann-17" not in repr(checkpoints)


async def test_request_data_reaches_guards_and_function_nodes():
    seen = []

    def guard(text: str, *, user: str) -> str:
        seen.append(user)
        return text

    @graph_node("g")
    def greet(*, user: str) -> None:
        seen.append(user)

    factory = WorkflowFactory(ScriptedChatClient({}), agents=[greet], input_guards=[guard])
    await factory.create_graph_workflow("g").run("Hi.", function_invocation_kwargs={"user": "ann"})
    assert seen == ["ann", "ann"]


@pytest.mark.parametrize("arguments", [{"tools": [print]}, {"client_kwargs": {"seed": 1}}])
async def test_what_cannot_be_passed_on_is_refused(arguments):
    with pytest.raises(TypeError, match="`configure`"):
        await clerk([]).run("Hi.", **arguments)
    with pytest.raises(TypeError, match="`configure`"):
        await clerk([]).as_agent().run("Hi.", **arguments)
