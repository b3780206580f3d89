"""One workflow object takes run after run, and nothing of one run reaches the next."""

import asyncio

import pytest
from agent_framework import ContextProvider, tool
from agent_framework.exceptions import WorkflowException

from needlr_core import WorkflowFactory, WorkflowRunError, stream_workflow
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.support.graphs import AnsweringClient, agent_node, graph, node


async def echo(_, messages):
    return f"I heard {messages[0].text} just now"


@pytest.fixture(params=["pipeline", "graph"])
def workflow(request):
    members, client = (agent_node("A"), agent_node("B")), AnsweringClient(echo)
    if request.param == "graph":
        return graph(*members, client=client)
    return WorkflowFactory(client, agents=members).create_sequential_workflow(*members)


STREAMS = {
    "stream_workflow": stream_workflow,
    "plain": lambda workflow, text: workflow.run(text, stream=True),
    "as_agent": lambda workflow, text: workflow.as_agent().run(text, stream=True),
}


@pytest.mark.parametrize("kind", STREAMS)
async def test_a_run_after_a_stream_that_was_closed_early(workflow, kind):
    async def texts(message):
        events = [each async for each in STREAMS[kind](workflow, message)]
        parts = (each.data if kind == "plain" else each for each in events)
        return "".join(getattr(each, "text", "") for each in parts)

    tasks, expected = asyncio.all_tasks(), await texts("public")
    assert expected.count("public") == 2
    for events_read in range(1, 10):
        stream = STREAMS[kind](workflow, "secret")
        for _ in range(events_read):
            await anext(stream)
        await (stream.aclose() if kind == "stream_workflow" else stream.close())
        assert asyncio.all_tasks() == tasks
        assert await texts("public") == expected


async def test_a_stream_that_was_left_open_is_still_running():
    workflow = graph(agent_node("A"), agent_node("B"), client=AnsweringClient(echo))
    async for event in workflow.run("secret", stream=True):
        if event.type == "executor_invoked":
            break
    with pytest.raises(WorkflowException, match="already running"):
        await workflow.run("public")


async def test_as_agent_runs_again_after_a_failure():
    client = ScriptedChatClient({"A": [OSError("down"), "Up."]})
    agent = graph(agent_node("A"), client=client).as_agent()
    with pytest.raises(WorkflowRunError):
        await agent.run("Go.")
    assert (await agent.run("Go.")).text == "Up."


async def test_two_calls_of_one_agent_never_swap_their_request_data():
    @node()
    async def greet(message: str, *, user: str) -> str:
        return f"{message} for {user}"

    class SlowAtFirst(ContextProvider):
        async def before_run(self, *, context, **_):
            if context.input_messages[0].text == "first":
                await second_is_over.wait()

    second_is_over = asyncio.Event()
    agent = graph(greet).as_agent(context_providers=[SlowAtFirst("slow")])
    first = asyncio.create_task(agent.run("first", function_invocation_kwargs={"user": "Ann"}))
    await asyncio.sleep(0)
    with pytest.raises(WorkflowException, match="already running"):
        await agent.run("second", function_invocation_kwargs={"user": "Bob"})
    second_is_over.set()
    assert (await first).text == "first for Ann"


async def test_an_answer_without_its_request_data_leaves_the_request_open():
    @tool(approval_mode="always_require")
    def pay() -> str:
        return "paid"

    payer = agent_node("Payer", tools=[pay])

    @node(after=payer)
    async def sign(text: str, *, user: str) -> str:
        return f"{text} {user}"

    client = ScriptedChatClient({payer: [tool_call("pay"), "Paid."]})
    agent = graph(payer, sign, client=client).as_agent()
    data = {"function_invocation_kwargs": {"user": "Ann"}}
    (request,) = (await agent.run("Go.", **data)).user_input_requests
    with pytest.raises(ValueError, match="sign needs 'user'"):
        await agent.run(request.to_function_approval_response(True))
    assert (
        await agent.run(request.to_function_approval_response(True), **data)
    ).text == "Paid. Ann"
