"""LangGraph at its leanest: hand-written nodes that call a chat model."""

from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command

from .model import PROMPT, replies


class InstantModel(BaseChatModel):
    _llm_type = "instant"

    def _generate(self, messages, stop=None, run_manager=None, tools=()):
        text = replies.next()
        calls = [{"name": name, "args": {}, "id": f"call_{replies.calls}"} for name in tools]
        message = AIMessage("" if calls else text, tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(self, messages, stop=None, run_manager=None, tools=()):
        return self._generate(messages, tools=tools)


model = InstantModel()


def ask(name, state, tools=()):
    return model.ainvoke([SystemMessage(f"You are {name}."), *state["messages"]], tools=tools)


async def run(nodes, saver=None):
    graph = StateGraph(MessagesState)
    for name, node in nodes.items():
        graph.add_node(name, node)
    graph.add_edge(START, next(iter(nodes)))
    saving = {}
    if saver:  # In "sync" mode, each step is saved before the next begins.
        config = {"configurable": {"thread_id": uuid4().hex}, "recursion_limit": 1000}
        saving = {"config": config, "durability": "sync"}
    await graph.compile(saver).ainvoke({"messages": [("user", PROMPT)]}, **saving)
    return replies.take_count()


async def chat(turns=10, saver=None):
    def member(name, other):
        async def speak(state):
            is_last = len(state["messages"]) == turns
            return Command(
                goto=END if is_last else other, update={"messages": [await ask(name, state)]}
            )

        return speak

    return await run({"A": member("A", "B"), "B": member("B", "A")}, saver)


async def handoff():
    def member(name, *targets):
        async def speak(state):
            reply = await ask(name, state, targets)
            results = [ToolMessage("Done.", tool_call_id=call["id"]) for call in reply.tool_calls]
            target = reply.tool_calls[0]["name"] if results else END
            return Command(goto=target, update={"messages": [reply, *results]})

        return speak

    return await run({"C": member("C", "D"), "D": member("D", "E"), "E": member("E")})
