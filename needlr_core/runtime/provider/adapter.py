"""The last step before a model call, after all other middleware."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

from agent_framework import (
    ChatContext,
    ChatMiddleware,
    ChatResponse,
    FunctionTool,
    Message,
    ResponseInvalidatedException,
    ResponseStream,
    apply_compaction,
)

from ...errors import IncompleteReplyError
from ...records import NO_USAGE
from .. import maf_internals
from ..messages import detached, usage_of
from .fitting import TakesSeparateMessages, fit
from .replies import check_stream_end


class ProviderAdapter(ChatMiddleware):
    """Compacts and fits each request of one agent run, and sees each reply as the model gave it."""

    def __init__(self, agent_id: str) -> None:
        self._agent_id = agent_id
        self.usage = NO_USAGE
        """The tokens of every reply, also of those that middleware threw away."""
        self.offered: set[str] | None = None
        """The names of the tools that the model was last offered, once it has been called."""
        # The last request, and its copy that holds the strategy's summaries and exclusions.
        self._uncompacted: list[Message] = []
        self._compacted: list[Message] = []

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        given = context.messages, context.options, context.kwargs
        tools = (context.options or {}).get("tools") or ()
        self.offered = {each.name for each in tools if isinstance(each, FunctionTool)}
        # The client would compact after this middleware, which could undo the fitting.
        strategy, tokenizer = maf_internals.take_over_compaction(context)
        if strategy is not None:
            copies = self._copies_to_compact(context.messages)
            context.messages = await apply_compaction(
                copies, strategy=strategy, tokenizer=tokenizer
            )
        if not isinstance(context.client, TakesSeparateMessages):
            context.messages = fit(context.messages, self._agent_id)
            context.options = _with_described_tools(context.options or {})
        try:
            await call_next()
        finally:  # Other middleware may look at its request again, or send it again.
            context.messages, context.options, context.kwargs = given
        if isinstance(context.result, ResponseStream):
            context.result.with_result_hook(partial(self._end_stream, context.client))
        elif context.result is not None:
            self.usage += usage_of(context.result.usage_details)

    def _end_stream(self, client: object, reply: ChatResponse[Any]) -> None:
        self.usage += usage_of(reply.usage_details)
        check_stream_end(client, reply.finish_reason)

    def _copies_to_compact(self, messages: Sequence[Message]) -> list[Message]:
        """Copies, as a strategy changes its messages. Within a tool loop, its work is kept."""
        known = len(self._uncompacted)
        if list(messages[:known]) != self._uncompacted:
            known, self._compacted = 0, []
        self._uncompacted = list(messages)
        self._compacted += map(detached, messages[known:])
        return self._compacted


def as_incomplete_reply(error: BaseException) -> IncompleteReplyError | None:
    """Some clients notice a cut tool call themselves, and raise an error of their own."""
    if isinstance(error, ResponseInvalidatedException):
        return IncompleteReplyError("The model's reply was stopped inside a tool call.")
    return None


def _with_described_tools(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Bedrock refuses a tool with no description."""
    if not options.get("tools"):
        return options
    return {**options, "tools": list(map(_described, options["tools"]))}


def _described(tool: object) -> object:
    if not isinstance(tool, FunctionTool) or tool.description:
        return tool
    described = copy(tool)
    described.description = tool.name
    return described
