"""The chat middleware that a turn puts around an agent's own, and inside it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from copy import copy, deepcopy
from itertools import takewhile
from typing import Any

from agent_framework import (
    ChatContext,
    ChatMiddleware,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionTool,
    Message,
    MiddlewareFailure,
    ResponseStream,
)

from ...records import Usage
from ..provider.adapter import ProviderAdapter
from ..provider.estimate import estimated_usage
from ..provider.request import tool_mode
from ..provider.single_call import PAUSES, CallsElsewhere
from ..state.messages import unanswered_calls
from ..stop import StopSignal, first_of
from ..turns.tally import Tally
from .agent_middleware import note_result
from .recorder import TurnRecorder

Next = Callable[[], Awaitable[None]]
PassReply = Callable[[Sequence[Message]], Awaitable[None]]


class ReplyRecorder(ChatMiddleware):
    """Outermost. Records each reply. One that calls tools must first pass `check` and `guard`."""

    def __init__(
        self,
        recorder: TurnRecorder,
        check: Callable[[Sequence[Message], str | None], None] | None,
        guard: PassReply | None,
    ) -> None:
        self._guard = guard
        self._recorder = recorder
        self._check = check
        # Each tool that needs approval, and its copy that does not.
        self._ungated: list[tuple[FunctionTool, FunctionTool]] = []

    async def process(self, context: ChatContext, call_next: Next) -> None:
        recorder, options = self._recorder, context.options or {}
        if recorder.reply_to_replay:
            return self._replay(context)
        self._gate_again(options.get("tools") or [])
        recorder.record_results(_latest_contents(context.messages))
        if recorder.holds:
            raise StopSignal(first_of(recorder.holds))
        if tool_mode(options) == "required" and recorder.messages:
            # The tool loop forces only its first call, but a resumed turn has a new loop.
            context.options = {**options, "tool_choice": "auto"}
        await call_next()
        if isinstance(context.result, ChatResponse):
            await self._record(context.result)
        elif context.stream:
            context.stream_result_transforms.append(self._record)
        return None

    async def _record(self, reply: ChatResponse[Any]) -> None:
        # Any other reply is checked when the turn ends.
        if unanswered_calls(reply.messages):
            if self._check:
                self._check(reply.messages, reply.finish_reason)
            if self._guard:
                await self._guard(reply.messages)
        self._recorder.record_reply(reply)

    def _replay(self, context: ChatContext) -> None:
        """Give the tool loop the stored reply, so that it runs the calls that were held back."""
        recorder = self._recorder
        reply, recorder.reply_to_replay = deepcopy(recorder.reply_to_replay), []
        if recorder.is_cleared:  # Else the tool loop would ask again for approvals that were given.
            self._ungate((context.options or {}).get("tools") or [])

        async def updates() -> AsyncIterator[ChatResponseUpdate]:
            for message in reply:
                yield ChatResponseUpdate(role="assistant", contents=message.contents)
            yield ChatResponseUpdate(finish_reason="tool_calls")

        whole: ChatResponse[Any] = ChatResponse(messages=reply, finish_reason="tool_calls")
        stream = context.stream and ResponseStream(updates(), finalizer=lambda _: whole)
        context.result = stream or whole

    def _ungate(self, tools: list[Any]) -> None:
        """In place, because the tool loop reads this very list."""
        for position, tool in enumerate(tools):
            if isinstance(tool, FunctionTool) and tool.approval_mode == "always_require":
                tools[position] = copy(tool)
                tools[position].approval_mode = "never_require"
                self._ungated.append((tool, tools[position]))

    def _gate_again(self, tools: list[Any]) -> None:
        while self._ungated:
            gated, ungated = self._ungated.pop()
            tools[:] = [gated if each is ungated else each for each in tools]


class ModelEntry(ProviderAdapter):
    """Inside the agent's own middleware, so that the limits see every real model call."""

    def __init__(self, agent_id: str, tally: Tally, *, estimates_tokens: bool) -> None:
        super().__init__(agent_id)
        self._tally = tally
        self._estimates_tokens = estimates_tokens
        self._is_counted = False
        self.has_run = False

    def count_first_call(self) -> None:
        """Count it now, as a wrapper around the client may never run this middleware."""
        self.start_request()
        self._is_counted = True

    def require_run(self, client_name: str) -> None:
        """Before a tool runs: a wrapper that dropped this middleware dropped the others too."""
        if not self.has_run:
            raise MiddlewareFailure(
                f"{client_name} drops the middleware that records tool calls. Its get_response "
                "must pass on all keyword arguments, to a client that has ChatMiddlewareLayer."
            )

    async def process(self, context: ChatContext, call_next: Next) -> None:
        if not self._is_counted:
            self.start_request()
        self.has_run, self._is_counted = True, False
        if isinstance(context.client, CallsElsewhere):
            context.kwargs = {**context.kwargs, "calls_left": self._tally.model_calls_left}
        await super().process(context, call_next)
        if isinstance(context.result, ChatResponse):
            for _ in range(context.result.additional_properties.pop(PAUSES, 0)):
                self.start_request()
        note_result(context)

    def start_request(self) -> None:
        self._tally.start_model_call(self.agent_id)

    def add_uncounted(self, messages: Sequence[Message], options: Mapping[str, Any]) -> None:
        if self._estimates_tokens:
            self.add_usage(estimated_usage(messages, options))

    def add_usage(self, usage: Usage) -> None:
        super().add_usage(usage)
        self._tally.add_usage(usage)


def _latest_contents(messages: Sequence[Message]) -> list[Content]:
    latest = list(takewhile(lambda message: message.role != "assistant", reversed(messages)))
    return [content for message in reversed(latest) for content in message.contents]
