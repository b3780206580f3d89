"""Records a turn as it happens. A failed `Agent.run` returns nothing, but its tools have run."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from agent_framework import (
    ChatContext,
    ChatMiddleware,
    ChatResponse,
    Content,
    FunctionInvocationContext,
    FunctionMiddleware,
    FunctionTool,
    Message,
)

from ..records import Usage
from .messages import unanswered_calls, usage_of, with_contents

Next = Callable[[], Awaitable[None]]


class Journal:
    """The messages and the usage of a turn so far."""

    def __init__(self, messages: Iterable[Message], usage: Usage) -> None:
        self._messages = list(messages)
        self.usage = usage
        # The names of the tools that the model was last offered, if that is known.
        self.offered: set[str] | None = None
        # Results as the tools gave them. Outer middleware may still change what the model sees.
        self._provisional: list[Content] = []

    @property
    def messages(self) -> list[Message]:
        results = [Message("tool", self._provisional)] if self._provisional else []
        return [*self._messages, *results]

    def middleware(self) -> tuple[FunctionMiddleware, ChatMiddleware]:
        return _ToolRecorder(self), _ModelRecorder(self)

    def record_reply(self, response: ChatResponse[Any]) -> None:
        # Copies, because the tool loop goes on to add to these very messages.
        self._messages += [with_contents(each, each.contents) for each in response.messages]
        self.usage += usage_of(response.usage_details)

    def record_results(self, contents: Iterable[Content]) -> None:
        """Record the final results of the calls that are waiting for one."""
        waiting = {call.call_id for call in unanswered_calls(self._messages)}
        results = [c for c in contents if c.type == "function_result" and c.call_id in waiting]
        if results:
            self._messages.append(Message("tool", results))
            self._provisional = []

    def record_tool(self, context: FunctionInvocationContext) -> None:
        call_id = context.metadata["call_id"]
        if all(call.call_id != call_id for call in unanswered_calls(self.messages)):
            # The reply came from middleware that stood in for the model.
            call = Content.from_function_call(
                call_id, context.function.name, arguments=dict(context.arguments)
            )
            self._messages = [*self.messages, Message("assistant", [call])]
            self._provisional = []
        self._provisional.append(Content.from_function_result(call_id, result=context.result))


class _ToolRecorder(FunctionMiddleware):
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        await call_next()
        self._journal.record_tool(context)


class _ModelRecorder(ChatMiddleware):
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def process(self, context: ChatContext, call_next: Next) -> None:
        tools = (context.options or {}).get("tools") or ()
        self._journal.offered = {each.name for each in tools if isinstance(each, FunctionTool)}
        self._journal.record_results(_latest_contents(context.messages))
        await call_next()
        if isinstance(context.result, ChatResponse):
            self._journal.record_reply(context.result)
        elif context.stream:
            context.stream_result_transforms.append(partial(self._end_stream, context.client))

    def _end_stream(self, client: object, response: ChatResponse[Any]) -> ChatResponse[Any]:
        if _was_cut_off(client, response):
            raise ConnectionError("The model's stream ended before its reply was complete.")
        self._journal.record_reply(response)
        return response


def _latest_contents(messages: Sequence[Message]) -> list[Content]:
    latest = list(takewhile(lambda message: message.role != "assistant", reversed(messages)))
    return [content for message in reversed(latest) for content in message.contents]


def _was_cut_off(client: object, response: ChatResponse[Any]) -> bool:
    """OpenAI's protocols always mark the end, but its SDK takes a closed connection for one."""
    speaks_openai = "openai" in getattr(client, "OTEL_PROVIDER_NAME", "")
    return speaks_openai and response.finish_reason is None and not response.usage_details
