"""The last step before a model call, after all other middleware."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from agent_framework import (
    ChatContext,
    ChatMiddleware,
    ChatResponse,
    ChatResponseUpdate,
    ResponseInvalidatedException,
    ResponseStream,
)

from ...errors import IncompleteReplyError
from ...records import NO_USAGE, Usage
from .. import maf_internals
from ..messages import usage_of
from .clients import api_of
from .compaction import Compactor
from .fitting import TakesSeparateMessages
from .reasoning_source import mark_source
from .replies import check_stream_end, finish_reason_of
from .request import fit_request, function_tools
from .signed_reasoning import mark


class ProviderAdapter(ChatMiddleware):
    """Compacts and fits each request of one agent run, and sees each reply as the model gave it."""

    def __init__(self, agent_id: str) -> None:
        self.agent_id = agent_id
        self.usage = NO_USAGE
        """The tokens of every reply, also of those that middleware threw away."""
        self._counted_early = NO_USAGE
        self.offered: set[str] | None = None
        """The names of the tools that the model was last offered, once it has been called."""
        # Not the tools: a client caches its last middleware, which must not keep them alive.
        self.gated_schemas: dict[str, dict[str, Any]] = {}
        """The parameters of those that need approval."""
        self._compactor: Compactor | None = None

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        given = context.messages, context.options, context.kwargs
        tools = function_tools(context.options or {})
        self.offered = set(tools)
        self.gated_schemas = {
            name: tool.parameters()
            for name, tool in tools.items()
            if tool.approval_mode == "always_require"
        }
        # The client would compact after this middleware, which could undo the fitting.
        strategy, tokenizer = maf_internals.take_over_compaction(context)
        if strategy is not None:
            self._compactor = self._compactor or Compactor()
            context.messages = await self._compactor.compact(context.messages, strategy, tokenizer)
        digest = api = None
        if not isinstance(context.client, TakesSeparateMessages):
            api = api_of(context.client)
            context.messages, context.options, digest = fit_request(
                context.messages, context.options or {}, self.agent_id, context.client
            )
        try:
            await call_next()
        finally:  # Other middleware may look at its request again, or send it again.
            context.messages, context.options, context.kwargs = given
        # The client may have got only the schema, but a reply's `value` must still be the model.
        response_format = (context.options or {}).get("response_format")
        restore_format = partial(maf_internals.set_response_format, response_format=response_format)
        if isinstance(context.result, ResponseStream):
            context.result.with_result_hook(restore_format)
            self._counted_early = NO_USAGE
            if api:
                context.result.with_transform_hook(lambda each: mark_source(api, each.contents))
            if digest:
                context.result.with_transform_hook(partial(self._follow_stream, digest))
            context.result.with_result_hook(partial(self._end_stream, context.client))
        elif context.result is not None:
            restore_format(context.result)
            self.add_usage(usage_of(context.result.usage_details))
            context.result.finish_reason = finish_reason_of(context.result)
            if api:
                mark_source(api, (c for each in context.result.messages for c in each.contents))
            if digest:
                mark((c for each in context.result.messages for c in each.contents), digest)

    def add_usage(self, usage: Usage) -> None:
        self.usage += usage

    def _follow_stream(self, digest: str, update: ChatResponseUpdate) -> None:
        """Counts tokens as they come, as Anthropic's client gives no reply for a cut tool call."""
        mark(update.contents, digest)
        for content in update.contents:
            if content.type == "usage":
                self.add_usage(usage := usage_of(content.usage_details))
                self._counted_early += usage

    def _end_stream(self, client: object, reply: ChatResponse[Any]) -> None:
        self.add_usage(usage_of(reply.usage_details) - self._counted_early)
        check_stream_end(client, reply.finish_reason)


def as_incomplete_reply(error: BaseException) -> IncompleteReplyError | None:
    """Anthropic's client notices a cut tool call itself, and raises an error of its own."""
    if isinstance(error, ResponseInvalidatedException):
        return IncompleteReplyError("The model's reply was stopped inside a tool call.")
    return None
