"""An image that a delegate gives reaches its caller."""

import pytest
from agent_framework import ChatResponse, Content, Message, chat_middleware

from needlr_core import (
    Limits,
    WorkflowFactory,
    agent,
    delegates_to,
    graph_node,
    run_workflow,
    sequence_member,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient, delegate
from tests.support.runs import stored

IMAGE = Content.from_data(b"\x89PNG", "image/png")


@chat_middleware
async def paint(context, call_next):
    context.result = ChatResponse(messages=Message("assistant", [IMAGE]), finish_reason="stop")


@agent(middleware=[paint])
@sequence_member("studio", 1)
@graph_node("atelier")
class Painter: ...


@subworkflow(pipeline="studio")
class Studio: ...


@subworkflow(graph="atelier")
class Atelier: ...


@pytest.mark.parametrize("target", [Painter, Studio, Atelier])
@pytest.mark.parametrize("is_resumed", [False, True])
async def test_an_image_that_a_delegate_gives_reaches_its_caller(target, is_resumed):
    @agent
    @delegates_to(target)
    class Designer: ...

    client = ScriptedChatClient({Designer: [delegate(target, "A lamp."), "Done."]})
    build = WorkflowFactory(client, agents=[Designer, Painter, target]).create_delegation_workflow
    limits = Limits(model_calls=1 if is_resumed else None)
    result = await run_workflow(build(Designer, limits=limits), "Go.")
    if is_resumed:
        result = await run_workflow(build(Designer), previous=stored(result))
    (answer,) = client.requests[-1].messages[-1].contents
    assert [item.uri for item in answer.items if item.uri] == [IMAGE.uri]
    assert result.stop_reason == "completed"
