"""A worker runs the output guards, and a refusal ends a run as it does in one process."""

import pytest

from needlr_core import StopReason
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.core.temporal.support import TWICE, add_graphs, failure_of

pytestmark = pytest.mark.temporal

SOURCE = """
import asyncio
from agent_framework import MiddlewareTermination, chat_middleware, function_middleware
from needlr_core import *

def look() -> str:
    return "Found."

@function_middleware
async def no_tools(context, call_next):
    raise MiddlewareTermination("no tools")

@chat_middleware
async def no_replies(context, call_next):
    await call_next()
    raise MiddlewareTermination("no replies")

@agent(instructions="Go.", tools=[look])
class Clerk: ...

@agent(instructions="Go.", tools=[look], middleware=[no_tools])
class Idle: ...

@agent(instructions="Go.", middleware=[no_replies])
class Mute: ...

@graph_node("echo")
def repeat(message: str) -> str:
    return message

async def screen(text):
    await asyncio.to_thread(str)  # Workflow code could not do this.
    if "card" in text:
        raise RefusedError("a card number")
    if "crash" in text:
        raise TypeError(text)
    return text.replace("secret", "[hidden]") + "!"

def clerk(factory):
    return factory.create_sequential_workflow(Clerk, output_guards=[by_line(screen)])

def echo(factory):
    return factory.create_graph_workflow("echo", output_guards=[screen])

def idle(factory):
    return factory.create_sequential_workflow(Idle)

def plain(factory):
    return factory.create_sequential_workflow(Clerk)

def mute(factory):
    return factory.create_sequential_workflow(Mute)
"""


@pytest.mark.parametrize("cached", [100, 0], ids=["cached", "replayed at every step"])
async def test_replies_and_outputs_are_guarded(cluster, shop, project, cached):
    flows = add_graphs(project, SOURCE)
    replies = [["A secret", tool_call("look")], "Done", "My card", "A crash"]
    await cluster.serve(
        ScriptedChatClient({"Clerk": replies}),
        workflows=[flows.clerk, flows.echo],
        max_cached_workflows=cached,
        model_calls=TWICE,
    )
    result = await cluster.run(flows.clerk, "Hi")
    assert (result.text, result.turns[0].is_public) == ("A [hidden]!\nDone!", True)
    assert "secret" not in result.to_json()
    assert (await cluster.run(flows.echo, "A secret")).text == "A [hidden]!"

    refused = await cluster.run(flows.clerk, "Hi")
    assert (refused.stop_reason, refused.text, refused.history) == (StopReason.REFUSED, "", ())
    failed = await failure_of(cluster.run(flows.clerk, "Hi"), "output guard failed with TypeError")
    assert "crash" not in failed.to_json()


async def test_function_and_chat_middleware_refuse(cluster, shop, project):
    flows = add_graphs(project, SOURCE)
    model = ScriptedChatClient({"Idle": [tool_call("look")], "Mute": ["Hello."]})
    await cluster.serve(model, workflows=[flows.idle, flows.mute])
    for workflow, reason in ((flows.idle, "no tools"), (flows.mute, "no replies")):
        result = await cluster.run(workflow, "Hi")
        assert (result.stop_reason, result.text, result.history) == (StopReason.REFUSED, "", ())
        assert result.stopped_by.condition == reason


@pytest.mark.parametrize(("kind", "name"), [("chat", "no_replies"), ("function", "no_tools")])
async def test_the_middleware_of_a_client_refuses(cluster, shop, project, kind, name):
    flows = add_graphs(project, SOURCE)
    model = ScriptedChatClient({"Clerk": [["A secret", tool_call("look")]]})
    getattr(model, f"{kind}_middleware").append(getattr(flows, name))
    await cluster.serve(model, workflows=[flows.plain])
    result = await cluster.run(flows.plain, "Hi")
    assert (result.stop_reason, result.text, result.history) == (StopReason.REFUSED, "", ())
    assert result.stopped_by.condition == name.replace("_", " ")
    assert "secret" not in result.to_json()
