"""An agent with no tools skips the tool loop. Its client must not be able to tell."""

import gc

import pytest
from agent_framework import (
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    Content,
    FunctionInvocationLayer,
    Message,
)

from needlr_core import WorkflowFactory, agent, run_workflow
from tests.support.runs import stored


@agent
class Talker: ...


class Client(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    calls = 0
    is_closed = False

    async def _inner_get_response(self, *, messages, **_):
        self.calls += 1
        messages[0].contents.append(Content.from_text("Added by the client."))
        messages[0].additional_properties["seen"] = True
        return ChatResponse(messages=Message("assistant", ["Hello."]))

    def __del__(self):
        self.is_closed = True


class SlottedClient(Client):
    __slots__ = ("calls",)

    def __init__(self):
        super().__init__()
        self.calls = 0


def talk(client, **arguments):
    workflow = WorkflowFactory(client, agents=[Talker]).create_sequential_workflow(Talker)
    return run_workflow(workflow, "Hi.", **arguments)


@pytest.mark.parametrize("kind", [Client, SlottedClient])
async def test_the_client_keeps_its_state_and_stays_open(kind):
    client = kind()
    await talk(client)
    gc.collect()
    assert (client.calls, client.is_closed) == (1, False)


async def test_a_client_that_changes_its_messages_does_not_change_the_conversation():
    kept = (await talk(Client(), previous=stored(await talk(Client())))).to_json()
    assert "Added by the client." not in kept
    assert "seen" not in kept
