"""Watches the middleware that a user gave to an agent or its client, and catches its refusals."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from agent_framework import (
    AgentContext,
    AgentMiddleware,
    ChatContext,
    ChatMiddleware,
    FunctionInvocationContext,
    FunctionMiddleware,
    Message,
    MiddlewareTermination,
    ToolApprovalMiddleware,
)

from ...errors import NeedlrError
from .. import maf_internals
from ..stop import Stop, StopSignal

Next = Callable[[], Awaitable[None]]
Context = AgentContext | ChatContext

REACHED_TOOL = "needlr_reached_tool"
"""In the metadata of a tool call: it has passed all middleware."""
_GIVEN_RESULT = "needlr_given_result"
_STREAM_HOOKS = (
    "stream_transform_hooks",
    "stream_result_hooks",
    "stream_cleanup_hooks",
    "stream_update_gates_before",
    "stream_update_gates_after",
    "stream_result_gates_before",
    "stream_result_gates_after",
)


def reads_replies(middleware: Iterable[Any]) -> bool:
    """Whether any of this middleware may change or refuse what the model says."""
    others = [item for item in middleware if not isinstance(item, ToolApprovalMiddleware)]
    return bool(maf_internals.middleware_kinds(others) - {"function"})


def reads_whole_response(middleware: Iterable[Any]) -> bool:
    """Whether any of this middleware gets the model's replies only when the agent's run ends."""
    others = [item for item in middleware if not isinstance(item, ToolApprovalMiddleware)]
    return "agent" in maf_internals.middleware_kinds(others)


def watched(middleware: Iterable[Any], *, is_held: bool) -> Iterator[Any]:
    """The agent's own middleware, with a watcher inside each one.

    `is_held` means that the caller streams, but the agent runs whole.
    """
    for item in middleware:
        yield item
        kinds = maf_internals.middleware_kinds([item])
        if "agent" in kinds:
            yield _AgentWatcher(is_held)
        if "chat" in kinds:
            yield _ChatWatcher(is_held)


def note_result(context: Context) -> None:
    """Note the result so far, to tell later whether outer middleware has set its own."""
    context.metadata[_GIVEN_RESULT] = context.result


class _Watcher:
    def __init__(self, is_held: bool) -> None:
        self._is_held = is_held

    async def process(self, context: Context, call_next: Next) -> None:
        self._check_hooks(context)
        await call_next()
        self._check_hooks(context)
        note_result(context)

    def _check_hooks(self, context: Context) -> None:
        if self._is_held and any(getattr(context, name, None) for name in _STREAM_HOOKS):
            raise NeedlrError(
                "its middleware adds a stream hook, which would never run, because the agent's "
                "replies are held back. Set streams_live=True on the agent."
            )


class _AgentWatcher(_Watcher, AgentMiddleware): ...


class _ChatWatcher(_Watcher, ChatMiddleware): ...


class _RefusalCatcher(_Watcher):
    """Outermost. Turns a refusal into a stop. Agent Framework would drop it and go on."""

    def __init__(self, agent_id: str, is_held: bool) -> None:
        super().__init__(is_held)
        self._agent_id = agent_id

    async def process(self, context: Context, call_next: Next) -> None:
        try:
            await super().process(context, call_next)
        except MiddlewareTermination as termination:
            result = context.result
            if result is not None and result is not context.metadata.get(_GIVEN_RESULT):
                raise
            if termination.result is None:
                raise StopSignal(Stop.refused(self._agent_id, termination)) from termination
            context.result = termination.result
            raise


class AgentRefusalCatcher(_RefusalCatcher, AgentMiddleware): ...


class ChatRefusalCatcher(_RefusalCatcher, ChatMiddleware): ...


class AgentEntry(AgentMiddleware):
    """Innermost, where the agent itself is about to run."""

    async def process(self, context: AgentContext, call_next: Next) -> None:
        # `ToolApprovalMiddleware` puts its answers first. Before their calls, they are ignored.
        context.messages = sorted(context.messages, key=_answers_approvals)
        await call_next()


def _answers_approvals(message: Message) -> bool:
    return any(content.type == "function_approval_response" for content in message.contents)


def catching_refusals(client: Any, agent_id: str) -> Any:
    """The client, with a catcher around its own middleware, which runs outside all other."""
    chat, function = maf_internals.middleware_of(client)
    if not (chat or function):
        return client
    watched = [item for own in chat for item in (own, _ChatWatcher(is_held=False))]
    return maf_internals.with_middleware(
        client,
        chat=[ChatRefusalCatcher(agent_id, is_held=False), *watched] if chat else [],
        function=[_ToolRefusalCatcher(agent_id), *function] if function else [],
    )


class _ToolRefusalCatcher(FunctionMiddleware):
    """Goes around a client's own function middleware, which `ToolRecorder` is inside of."""

    def __init__(self, agent_id: str) -> None:
        self._agent_id = agent_id

    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        try:
            await call_next()
        except MiddlewareTermination as termination:
            if refuses_call(termination, context):
                raise StopSignal(Stop.refused(self._agent_id, termination)) from termination
            raise


def refuses_call(termination: MiddlewareTermination, context: FunctionInvocationContext) -> bool:
    """Whether middleware ended a tool call before the tool ran, and gave no result."""
    has_result = context.result is not None or termination.result is not None
    return not (has_result or REACHED_TOOL in context.metadata)
