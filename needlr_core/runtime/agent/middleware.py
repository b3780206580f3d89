"""The middleware and context providers that a turn adds to an agent.

A model call passes `ReplyRecorder`, the user's middleware, and then `ModelEntry`.
A tool call passes `ToolRecorder`, the user's middleware, and then `ToolEntry`.
"""

import asyncio
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from copy import copy, deepcopy
from dataclasses import replace
from decimal import Decimal
from itertools import takewhile
from typing import Any

from agent_framework import (
    ChatContext,
    ChatMiddleware,
    ChatResponse,
    ChatResponseUpdate,
    CompactionProvider,
    Content,
    ContextProvider,
    FunctionInvocationContext,
    FunctionMiddleware,
    FunctionTool,
    Message,
    MiddlewareFailure,
    MiddlewareTermination,
    ResponseStream,
    SessionContext,
)

from ...errors import IncompleteReplyError, NeedlrError
from ...records import Usage
from .. import maf_internals
from ..provider.adapter import ProviderAdapter, estimated_usage
from ..provider.request import tool_mode
from ..provider.single_call import COST, PAUSES, PRICE_ERROR, CallsElsewhere
from ..state.messages import INTERRUPTED, detached, unanswered_calls
from ..stop import ABRUPT, Stop, StopSignal, first_of
from ..turns.context import RunContext
from ..turns.idempotency import using_key
from ..turns.shared_states import StateLoan
from .handoffs import HANDOFF_PROPERTY
from .injected_tools import Supplies, enable_injection, injected_of, supplying
from .recorder import HELD, TurnRecorder
from .user_middleware import REACHED_TOOL, Next, note_result, refuses_call

PassReply = Callable[[Sequence[Message]], Awaitable[None]]

_loan: ContextVar[StateLoan] = ContextVar("needlr_loan")
"""That of the tool call under way. Each call has its own task."""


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
        """Let the tools run without approval. In place, as the tool loop reads this list."""
        for position, tool in enumerate(tools):
            if isinstance(tool, FunctionTool) and tool.approval_mode == "always_require":
                tools[position] = copy(tool)
                tools[position].approval_mode = "never_require"
                self._ungated.append((tool, tools[position]))

    def _gate_again(self, tools: list[Any]) -> None:
        while self._ungated:
            gated, ungated = self._ungated.pop()
            tools[:] = [gated if tool is ungated else tool for tool in tools]


class ModelEntry(ProviderAdapter):
    """Innermost. Counts each real model call and its tokens against the run's limits."""

    def __init__(self, agent_id: str, run: RunContext) -> None:
        super().__init__(agent_id, run.tally.prices)
        self._tally = run.tally
        self._run = _RunParts(run)
        self._estimates_tokens = run.host.behaviours.estimates_tokens
        self._is_counted = False
        self.has_run = False

    def count_first_call(self) -> None:
        """Count it now, as a wrapper around the client may never run this middleware."""
        self.start_request()
        self.open_request()
        self._is_counted = True

    def require_run(self, client_name: str) -> None:
        """Fail the run if a wrapper around the client has dropped our middleware."""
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

    async def before_sending(self) -> None:
        """Save that a request is open. Otherwise a crash would leave a cost that is too low."""
        if self.awaits_price:
            await self._run.save()

    def add_uncounted(self, messages: Sequence[Message], options: Mapping[str, Any]) -> None:
        if self._estimates_tokens:
            estimate = estimated_usage(messages, options)
            # If no call came this way, the reply was middleware's or a stored one, and so is free.
            is_free = self._prices and not self.has_run
            self.add_usage(replace(estimate, cost=Decimal(0)) if is_free else estimate)

    def add_usage(self, usage: Usage) -> None:
        super().add_usage(usage)
        self._tally.add_usage(usage)

    def add_price_error(self, error: NeedlrError) -> None:
        self._tally.price_failure = Stop.failed("The prices function", error)

    def price_reply(self, reply: ChatResponse[Any]) -> None:
        if COST not in (properties := reply.additional_properties):
            return super().price_reply(reply)
        if problem := properties.pop(PRICE_ERROR):
            self.add_price_error(NeedlrError(problem))
        cost = properties.pop(COST)
        return self.close_request(None if cost is None else Decimal(cost))


def _latest_contents(messages: Sequence[Message]) -> list[Content]:
    latest = list(takewhile(lambda message: message.role != "assistant", reversed(messages)))
    return [content for message in reversed(latest) for content in message.contents]


class _RunParts:
    """What tool calls need of a run. A client caches its last middleware, so this holds no more."""

    def __init__(self, run: RunContext) -> None:
        self.states = run.states
        self.now = run.host.now
        self.is_saved = run.saver is not None
        self._saver = weakref.ref(run.saver) if run.saver else None

    async def save(self) -> None:
        if self._saver is None:
            return
        if (saver := self._saver()) is None:  # The run is over, so no call may go on unrecorded.
            raise asyncio.CancelledError
        await saver.save()


class ToolRecorder(FunctionMiddleware):
    """Outermost. Records each result as soon as there is one, or holds the call back.

    `count` raises `StopSignal` if a limit does not let the call start. `refuse` gives the stop for
    middleware that ends a call before its tool has run, with no result. `fail` gives the
    stop for a reply with too many calls.
    """

    def __init__(
        self,
        recorder: TurnRecorder,
        count: Callable[[Content], None],
        refuse: Callable[[Exception], Stop] | None,
        fail: Callable[[Exception], Stop],
        run: RunContext,
    ) -> None:
        self._run = _RunParts(run)
        self._fail = fail
        self._recorder = recorder
        self._count = count
        self._refuse = refuse

    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        try:
            with StateLoan(self._run.states) as loan:
                _loan.set(loan)
                await self._record(context, call_next, loan)
        except Exception:  # The call has failed, or has ended the tool loop.
            if HANDOFF_PROPERTY not in (context.function.additional_properties or ()):
                await self._run.save()
            raise
        await self._run.save()

    async def _record(
        self, context: FunctionInvocationContext, call_next: Next, loan: StateLoan
    ) -> None:
        recorder = self._recorder
        call, recorder.is_cleared = recorder.call_of(context), True
        try:
            await recorder.check_lone_call(call)
        except IncompleteReplyError as error:  # The tool loop would tell the model, and go on.
            raise StopSignal(self._fail(error)) from error
        if (known := recorder.known_result(call)) is not None:
            context.result = known
            return
        if (edit := recorder.edit_of(call)) is not None and not maf_internals.is_approved(context):
            context.arguments = edit  # A replayed call has the model's own arguments.
        if recorder.was_approved(call):
            maf_internals.mark_approved(context, call)
        try:
            if not recorder.refusal_of(call):
                self._count(call)
            with using_key(recorder.key_of(call)), recorder.timing(call, self._run.now):
                await call_next()
        except StopSignal as signal:
            if signal.stop.reason in ABRUPT or not recorder.can_replay:
                raise  # This cancels the reply's other calls. Any other stop lets them finish.
            recorder.holds.append(signal.stop)
            context.result = HELD
        except BaseException as error:
            has_run = REACHED_TOOL in context.metadata
            if isinstance(error, MiddlewareTermination):
                if has_run:
                    recorder.record_tool(call, context.result)
                    loan.keep()
                elif self._refuse and refuses_call(error, context):
                    raise StopSignal(self._refuse(error)) from error
            elif isinstance(error, Exception) and not isinstance(error, MiddlewareFailure):
                recorder.record_tool(call, maf_internals.TOOL_FAILED)
            elif has_run:
                recorder.record_tool(call, INTERRUPTED)
            raise
        else:
            if not (isinstance(context.result, Content) and context.result.user_input_request):
                recorder.record_tool(call, context.result)
                loan.keep()
        finally:
            recorder.end_tool(call)


class ToolEntry(FunctionMiddleware):
    """Innermost, where the tool itself is about to run."""

    def __init__(self, recorder: TurnRecorder, run: RunContext) -> None:
        self._recorder = recorder
        self._run = _RunParts(run)

    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        call = self._recorder.call_of(context)
        if refusal := self._recorder.refusal_of(call):
            raise ValueError(refusal)  # An error, so that the tool loop gives up if it repeats.
        if self._run.is_saved and injected_of(context.function).models:
            await _loan.get().take()  # A call that waits for its turn is not under way yet.
        self._recorder.start_tool(call)
        await self._run.save()
        context.metadata[REACHED_TOOL] = True
        maf_internals.give_own_threads(context.function)
        enable_injection(context.function)
        with supplying(Supplies(context.kwargs, _loan.get().take)):
            await call_next()


def with_our_providers(
    providers: Sequence[ContextProvider], last: ChatMiddleware, guard: PassReply | None
) -> list[ContextProvider]:
    """The agent's providers, arranged so that compaction works and `last` stays innermost.

    They get the response only as `guard` passes it.
    """
    arranged = list(providers)
    compacting = [isinstance(provider, CompactionProvider) for provider in providers]
    if any(compacting):
        arranged.insert(compacting.index(True), _EarlierMessagesAsContext("needlr_history"))
    if guard and providers:
        arranged.append(_GuardsResponse(guard))
    return [*arranged, _AddsMiddleware(last)]


class _EarlierMessagesAsContext(ContextProvider):
    """Moves earlier messages from the input to the context, where compaction sees them."""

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
    """Passes the response through the guards before another provider can store it."""

    def __init__(self, guard: PassReply) -> None:
        super().__init__("needlr_guards")
        self._guard = guard

    async def after_run(self, *, context: SessionContext, **_: Any) -> None:
        if context.response:
            await self._guard(context.response.messages)


class _AddsMiddleware(ContextProvider):
    """Adds middleware inside all other, even inside that of the providers before it."""

    def __init__(self, middleware: ChatMiddleware) -> None:
        super().__init__("needlr_middleware")
        self._middleware = middleware

    async def before_run(self, *, context: SessionContext, **_: Any) -> None:
        context.extend_middleware(self.source_id, [self._middleware])
