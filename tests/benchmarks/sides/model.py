"""What every side's model says, and the model of the two sides that use Agent Framework.

Each side's function builds its agents and its workflow, runs it, and returns its model calls.
"""

from agent_framework import (
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    Content,
    FunctionInvocationLayer,
    Message,
)

PROMPT = "Please review this."


class Replies:
    def __init__(self):
        self.calls = 0

    def next(self):
        self.calls += 1
        return f"This is reply number {self.calls}, which differs from every other."

    def take_count(self):
        calls, self.calls = self.calls, 0
        return calls


replies = Replies()


class InstantClient(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    """Calls its first tool, which is a handoff, or else answers."""

    async def _respond(self, tools):
        reply = replies.next()
        if tools:
            reply = Content.from_function_call(
                f"call_{replies.calls}", tools[0].name, arguments="{}"
            )
        return ChatResponse(messages=Message("assistant", [reply]))

    def _inner_get_response(self, *, messages, stream, options, **kwargs):
        return self._respond(options.get("tools"))
