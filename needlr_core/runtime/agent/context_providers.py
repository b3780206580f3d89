"""The context providers that a turn adds to an agent that has some of its own."""

from collections.abc import Sequence
from typing import Any

from agent_framework import ChatMiddleware, CompactionProvider, ContextProvider, SessionContext

from ..state.messages import detached
from .model_middleware import PassReply


def with_ours(
    providers: Sequence[ContextProvider], last: ChatMiddleware, guard: PassReply | None
) -> list[ContextProvider]:
    """The agent's providers, arranged so that compaction works and `last` stays innermost.

    They get the response only as `guard` passes it.
    """
    arranged = list(providers)
    compacting = [isinstance(each, CompactionProvider) for each in providers]
    if any(compacting):
        arranged.insert(compacting.index(True), _EarlierMessagesAsContext("needlr_history"))
    if guard and providers:
        arranged.append(_GuardsResponse(guard))
    return [*arranged, _AddsMiddleware(last)]


class _EarlierMessagesAsContext(ContextProvider):
    """A turn gives the whole conversation as input, but `CompactionProvider` skips the input."""

    async def before_run(self, *, context: SessionContext, **_: Any) -> None:
        messages = self._whole_input = context.input_messages
        prompts = [
            position
            for position, message in enumerate(messages)
            if message.role == "user" and message.text
        ]
        if prompts:
            # Copies, because a strategy marks the messages that it leaves out.
            context.extend_messages(self.source_id, list(map(detached, messages[: prompts[-1]])))
            context.input_messages = messages[prompts[-1] :]

    async def after_run(self, *, context: SessionContext, **_: Any) -> None:
        context.input_messages = self._whole_input  # A history provider stores it next.


class _GuardsResponse(ContextProvider):
    """The last provider gets the response first. Another may keep it, and its state is stored."""

    def __init__(self, guard: PassReply) -> None:
        super().__init__("needlr_guards")
        self._guard = guard

    async def after_run(self, *, context: SessionContext, **_: Any) -> None:
        if context.response:
            await self._guard(context.response.messages)


class _AddsMiddleware(ContextProvider):
    """Middleware from providers runs inside all other middleware, in the providers' order."""

    def __init__(self, middleware: ChatMiddleware) -> None:
        super().__init__("needlr_middleware")
        self._middleware = middleware

    async def before_run(self, *, context: SessionContext, **_: Any) -> None:
        context.extend_middleware(self.source_id, [self._middleware])
