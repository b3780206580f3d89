"""The middleware that a turn puts around an agent's own, and inside it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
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
    Message,
    MiddlewareFailure,
    MiddlewareTermination,
)

from .. import maf_internals
from ..messages import unanswered_calls
from .recorder import INTERRUPTED, TurnRecorder

Next = Callable[[], Awaitable[None]]

_REACHED_TOOL = "needlr_reached_tool"
_AGENTS_RESULT = "needlr_agents_result"


class GuardStopError(Exception):
    """Agent middleware stopped the run. The text is the middleware's message."""


class GuardCatcher(AgentMiddleware):
    """Outermost. Agent Framework would drop a guard's message, and return nothing."""

    async def process(self, context: AgentContext, call_next: Next) -> None:
        try:
            await call_next()
        except MiddlewareTermination as stop:
            set_no_result = context.result in (None, context.metadata.get(_AGENTS_RESULT))
            if set_no_result and stop.result is None:
                raise GuardStopError(str(stop)) from stop
            raise


class AgentEntry(AgentMiddleware):
    """Innermost, where the agent itself is about to run."""

    async def process(self, context: AgentContext, call_next: Next) -> None:
        # `ToolApprovalMiddleware` puts its answers first. Before their calls, they are ignored.
        context.messages = sorted(context.messages, key=_answers_approvals)
        await call_next()
        context.metadata[_AGENTS_RESULT] = context.result


class ReplyRecorder(ChatMiddleware):
    """Outermost. Records each reply, after `check` has passed one that would run tools."""

    def __init__(
        self, recorder: TurnRecorder, check: Callable[[Sequence[Message], str | None], None] | None
    ) -> None:
        self._recorder = recorder
        self._check = check

    async def process(self, context: ChatContext, call_next: Next) -> None:
        self._recorder.record_results(_latest_contents(context.messages))
        if _forces_a_tool(context.options or {}) and self._recorder.messages:
            # The tool loop forces only its first call, but a resumed turn has a new loop.
            context.options = {**(context.options or {}), "tool_choice": "auto"}
        await call_next()
        if isinstance(context.result, ChatResponse):
            self._record(context.result)
        elif context.stream:
            context.stream_result_transforms.append(self._record)

    def _record(self, reply: ChatResponse[Any]) -> None:
        # Any other reply is checked when the turn ends.
        if self._check and unanswered_calls(reply.messages):
            self._check(reply.messages, reply.finish_reason)
        self._recorder.record_reply(reply)


class ToolRecorder(FunctionMiddleware):
    """Outermost. Records each tool's result as soon as there is one."""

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
            elif _REACHED_TOOL in context.metadata:
                self._recorder.record_tool(context, INTERRUPTED)
            raise
        self._recorder.record_tool(context, context.result)


class ToolEntry(FunctionMiddleware):
    """Innermost, where the tool itself is about to run."""

    def __init__(self, recorder: TurnRecorder) -> None:
        self._recorder = recorder

    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        call = self._recorder.call_of(context)
        if call is not None and (refusal := self._recorder.refusal_of(call)):
            raise ValueError(refusal)  # An error, so that the tool loop gives up if it repeats.
        context.metadata[_REACHED_TOOL] = True
        await call_next()


def _answers_approvals(message: Message) -> bool:
    return any(content.type == "function_approval_response" for content in message.contents)


def _forces_a_tool(options: Mapping[str, Any]) -> bool:
    choice = options.get("tool_choice")
    return bool((choice.get("mode") if isinstance(choice, Mapping) else choice) == "required")


def _latest_contents(messages: Sequence[Message]) -> list[Content]:
    latest = list(takewhile(lambda message: message.role != "assistant", reversed(messages)))
    return [content for message in reversed(latest) for content in message.contents]
