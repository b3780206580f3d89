"""The function middleware that a turn puts around an agent's own, and inside it."""

from collections.abc import Awaitable, Callable

from agent_framework import (
    Content,
    FunctionInvocationContext,
    FunctionMiddleware,
    MiddlewareFailure,
    MiddlewareTermination,
)

from ...errors import IncompleteReplyError
from .. import maf_internals
from ..state.messages import INTERRUPTED
from ..stop import ABRUPT, Stop, StopSignal
from ..turns.idempotency import using_key
from .recorder import HELD, TurnRecorder

Next = Callable[[], Awaitable[None]]

_REACHED_TOOL = "needlr_reached_tool"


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
    ) -> None:
        self._fail = fail
        self._recorder = recorder
        self._count = count
        self._refuse = refuse

    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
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
        try:
            if not recorder.refusal_of(call):
                self._count(call)
            with using_key(recorder.key_of(call)):
                await call_next()
        except StopSignal as signal:
            if signal.stop.reason in ABRUPT or not recorder.can_replay:
                raise  # This cancels the reply's other calls. Any other stop lets them finish.
            recorder.holds.append(signal.stop)
            context.result = HELD
        except BaseException as error:
            has_run = _REACHED_TOOL in context.metadata
            if isinstance(error, MiddlewareTermination):
                if has_run:
                    recorder.record_tool(call, context.result)
                elif self._refuse and _is_refusal(error, context):
                    raise StopSignal(self._refuse(error)) from error
            elif isinstance(error, Exception) and not isinstance(error, MiddlewareFailure):
                recorder.record_tool(call, maf_internals.TOOL_FAILED)
            elif has_run:
                recorder.record_tool(call, INTERRUPTED)
            raise
        else:
            if not (isinstance(context.result, Content) and context.result.user_input_request):
                recorder.record_tool(call, context.result)


class ToolRefusalCatcher(FunctionMiddleware):
    """Goes around a client's own function middleware, which `ToolRecorder` is inside of."""

    def __init__(self, agent_id: str) -> None:
        self._agent_id = agent_id

    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        try:
            await call_next()
        except MiddlewareTermination as termination:
            if _is_refusal(termination, context):
                raise StopSignal(Stop.refused(self._agent_id, termination)) from termination
            raise


def _is_refusal(termination: MiddlewareTermination, context: FunctionInvocationContext) -> bool:
    has_result = context.result is not None or termination.result is not None
    return not (has_result or _REACHED_TOOL in context.metadata)


class ToolEntry(FunctionMiddleware):
    """Innermost, where the tool itself is about to run."""

    def __init__(self, recorder: TurnRecorder) -> None:
        self._recorder = recorder

    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        if refusal := self._recorder.refusal_of(self._recorder.call_of(context)):
            raise ValueError(refusal)  # An error, so that the tool loop gives up if it repeats.
        context.metadata[_REACHED_TOOL] = True
        maf_internals.give_own_threads(context.function)
        await call_next()
