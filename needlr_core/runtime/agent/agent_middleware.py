"""The agent middleware that a turn puts around an agent's own, and inside it."""

from collections.abc import Awaitable, Callable

from agent_framework import AgentContext, AgentMiddleware, Message, MiddlewareTermination

from ...records import StopReason
from ..stop import Stop, StopSignal

Next = Callable[[], Awaitable[None]]

_AGENTS_RESULT = "needlr_agents_result"


class GuardCatcher(AgentMiddleware):
    """Outermost. Agent Framework would drop a guard's message, and return nothing."""

    def __init__(self, agent_id: str) -> None:
        self._agent_id = agent_id

    async def process(self, context: AgentContext, call_next: Next) -> None:
        try:
            await call_next()
        except MiddlewareTermination as guard:
            set_no_result = context.result in (None, context.metadata.get(_AGENTS_RESULT))
            if set_no_result and guard.result is None:
                stop = Stop.because(StopReason.CONDITION, self._agent_id, str(guard))
                raise StopSignal(stop) from guard
            raise


class AgentEntry(AgentMiddleware):
    """Innermost, where the agent itself is about to run."""

    async def process(self, context: AgentContext, call_next: Next) -> None:
        # `ToolApprovalMiddleware` puts its answers first. Before their calls, they are ignored.
        context.messages = sorted(context.messages, key=_answers_approvals)
        await call_next()
        context.metadata[_AGENTS_RESULT] = context.result


def _answers_approvals(message: Message) -> bool:
    return any(content.type == "function_approval_response" for content in message.contents)
