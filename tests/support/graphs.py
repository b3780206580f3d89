"""Short ways to build graphs, and a model whose replies a test controls."""

import asyncio
from collections import deque
from types import new_class

from agent_framework import ChatResponse, ResponseStream

from needlr_core import Returns, WorkflowFactory, agent, graph_node
from needlr_core.testing import ScriptedChatClient


class AnsweringClient(ScriptedChatClient):
    """Gets each reply from `await answer(agent_id, messages)`, which may wait or raise."""

    def __init__(self, answer):
        super().__init__({})
        self._answer = answer

    def _inner_get_response(self, *, messages, stream, options, **kwargs):
        scripted = super()._inner_get_response

        async def call():
            agent_id = self._caller(options)
            self._replies[agent_id] = deque([await self._answer(agent_id, messages)])
            return scripted(messages=messages, stream=stream, options=options)

        async def respond():
            return await (await call())

        async def updates():
            async for update in await call():
                yield update
                await asyncio.sleep(0)  # Lets the words of parallel turns mix.

        finalizer = ChatResponse.from_updates
        return ResponseStream(updates(), finalizer=finalizer) if stream else respond()


def agent_node(name, returns=None, tools=(), **options):
    """An agent class in the graph "g"."""
    cls = new_class(name, (Returns[returns],) if returns else ())
    return agent(instructions=f"You are {name}.", tools=list(tools))(
        graph_node("g", **options)(cls)
    )


def node(**options):
    return graph_node("g", **options)


def step(name, action=None, **options):
    """A function in the graph "g". It awaits `action()`, and gives its own name."""

    async def function() -> str:
        if action:
            await action()
        return name

    function.__name__ = function.__qualname__ = name
    return graph_node("g", **options)(function)


def graph(*members, client=None, name="g", **options):
    factory = WorkflowFactory(client or ScriptedChatClient({}), agents=members)
    return factory.create_graph_workflow(name, **options)


async def forever():
    await asyncio.Event().wait()


async def broken():
    raise OSError("down")
