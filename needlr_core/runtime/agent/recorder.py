"""Records a turn as it happens.

A failed `Agent.run` returns nothing, although its tools may have run. A retry needs this record
so that it does not run them again.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from agent_framework import (
    AgentContext,
    AgentMiddleware,
    ChatContext,
    ChatMiddleware,
    ChatResponse,
    Content,
    FunctionInvocationContext,
    FunctionMiddleware,
    FunctionTool,
    Message,
    MiddlewareFailure,
    MiddlewareTermination,
)

from ...records import Usage
from .. import maf_internals
from ..messages import unanswered_calls, usage_of, with_contents

Next = Callable[[], Awaitable[None]]

INTERRUPTED = "Error: the call was interrupted. It may or may not have taken effect."
_REACHED = "needlr_reached_tool"


class TurnRecorder:
    """The messages and the usage of a turn so far, as the agent's middleware let them through."""

    def __init__(self, messages: Iterable[Message], usage: Usage) -> None:
        self._messages = list(messages)
        self.usage = usage
        # The names of the tools that the model was last offered, if that is known.
        self.offered: set[str] | None = None
        # Results of single tools, until Agent Framework has put the whole batch in a message.
        self._early_results: list[Content] = []

    @property
    def messages(self) -> list[Message]:
        results = [Message("tool", self._early_results)] if self._early_results else []
        return [*self._messages, *results]

    def middleware(self, *, around_others: bool) -> list[object]:
        recorders = [_ToolRecorder(self), _ModelRecorder(self)]
        outer = [_PutOutermost(recorders)] if around_others else recorders
        return [*outer, _ToolObserver(), _ModelObserver(self)]

    def record_reply(self, response: ChatResponse[Any]) -> ChatResponse[Any]:
        # Copies, because the tool loop goes on to add to these very messages.
        self._messages += [with_contents(each, each.contents) for each in response.messages]
        self.usage += usage_of(response.usage_details)
        return response

    def record_results(self, contents: Iterable[Content]) -> None:
        """Record the final results of the calls that are waiting for one."""
        if results := [content for content in contents if content.type == "function_result"]:
            waiting = {call.call_id for call in unanswered_calls(self._messages)}
            if results := [result for result in results if result.call_id in waiting]:
                self._messages.append(Message("tool", results))
                self._early_results = []

    def record_tool(self, context: FunctionInvocationContext, result: object) -> None:
        call_id = maf_internals.call_id_of(context)
        if all(call.call_id != call_id for call in unanswered_calls(self.messages)):
            # The reply came from the client's own middleware, in place of the model.
            call = Content.from_function_call(
                call_id, context.function.name, arguments=dict(context.arguments)
            )
            self._messages = [*self.messages, Message("assistant", [call])]
            self._early_results = []
        self._early_results.append(Content.from_function_result(call_id, result=result))


class _PutOutermost(AgentMiddleware):
    """Moves middleware outside the agent's own, so that it sees only what that lets through."""

    def __init__(self, middleware: Sequence[object]) -> None:
        self._middleware = middleware

    async def process(self, context: AgentContext, call_next: Next) -> None:
        maf_internals.put_outermost(context, self._middleware)
        await call_next()


class _ToolRecorder(FunctionMiddleware):
    def __init__(self, recorder: TurnRecorder) -> None:
        self._recorder = recorder

    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        try:
            await call_next()
        except MiddlewareTermination:  # No model call follows, so the response has the result.
            raise
        except BaseException as error:
            if isinstance(error, Exception) and not isinstance(error, MiddlewareFailure):
                self._recorder.record_tool(context, maf_internals.TOOL_FAILED)
            elif _REACHED in context.metadata:
                self._recorder.record_tool(context, INTERRUPTED)
            raise
        self._recorder.record_tool(context, context.result)


class _ToolObserver(FunctionMiddleware):
    """Sees whether the agent's middleware lets a call through to its tool."""

    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        context.metadata[_REACHED] = True
        await call_next()


class _ModelRecorder(ChatMiddleware):
    def __init__(self, recorder: TurnRecorder) -> None:
        self._recorder = recorder

    async def process(self, context: ChatContext, call_next: Next) -> None:
        self._recorder.record_results(_latest_contents(context.messages))
        await call_next()
        if isinstance(context.result, ChatResponse):
            self._recorder.record_reply(context.result)
        elif context.stream:
            context.stream_result_transforms.append(self._recorder.record_reply)


class _ModelObserver(ChatMiddleware):
    """Sees what the model is really offered, and how its stream really ends."""

    def __init__(self, recorder: TurnRecorder) -> None:
        self._recorder = recorder

    async def process(self, context: ChatContext, call_next: Next) -> None:
        tools = (context.options or {}).get("tools") or ()
        self._recorder.offered = {each.name for each in tools if isinstance(each, FunctionTool)}
        await call_next()
        if context.stream:
            context.stream_result_transforms.append(partial(_refuse_cut_off, context.client))


def _latest_contents(messages: Sequence[Message]) -> list[Content]:
    latest = list(takewhile(lambda message: message.role != "assistant", reversed(messages)))
    return [content for message in reversed(latest) for content in message.contents]


def _refuse_cut_off(client: object, response: ChatResponse[Any]) -> ChatResponse[Any]:
    """OpenAI's protocols always mark the end, but its SDK takes a closed connection for one."""
    if "openai" in getattr(client, "OTEL_PROVIDER_NAME", "") and response.finish_reason is None:
        raise ConnectionError("The model's stream ended before its reply was complete.")
    return response
