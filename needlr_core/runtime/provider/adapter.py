"""The last step before a model call. It applies the rules for requests, and counts the tokens."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar, cast

from agent_framework import (
    ChatContext,
    ChatMiddleware,
    ChatResponse,
    ChatResponseUpdate,
    Message,
    ResponseInvalidatedException,
    ResponseStream,
    UsageDetails,
)

from ...errors import IncompleteReplyError
from ...records import NO_USAGE, Usage
from .. import maf_internals
from ..state.messages import usage_of
from .clients import api_of, provider_of
from .fitting import TakesSeparateMessages
from .meter import Meter, Prices
from .output_schema import unwrap, unwrapped_stream
from .reasoning import mark_reasoning
from .replies import check_stream_end, finish_reason_of
from .request import Compactor, fit_request, function_tools

T = TypeVar("T")

_BYTES_PER_TOKEN = 4
_TOKENS_PER_FILE = 1000  # About what a picture costs.


class ProviderAdapter(Meter, ChatMiddleware):
    """Compacts and fits each request of one agent run, and counts each reply as it was given."""

    def __init__(self, agent_id: str, prices: Prices | None = None) -> None:
        super().__init__(prices)
        self.agent_id = agent_id
        self.model: str | None = None
        """That of the latest call: the one that the provider named, or else the one asked for."""
        self._call_usage = NO_USAGE
        """The tokens of the latest call, as far as they are counted."""
        self._last_update: ChatResponseUpdate | None = None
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
            strategy = self.counting_summaries(strategy)
            context.messages = await self._compactor.compact(context.messages, strategy, tokenizer)
        digest, api, is_wrapped = None, None, False
        if not isinstance(context.client, TakesSeparateMessages):
            api = api_of(context.client)
            context.messages, context.options, digest, is_wrapped = fit_request(
                context.messages, context.options or {}, self.agent_id, context.client
            )
        count_rest = partial(self._count_rest, api, context.messages, context.options or {})
        self._call_usage, self._last_update = NO_USAGE, None
        self.model = model_asked(context.client, context.options or {})
        self.open_request()
        try:
            await self.before_sending()
            await self._call(context, call_next)
        except BaseException as error:
            self.fail_request(error)
            raise
        finally:  # Other middleware may look at its request again, or send it again.
            context.messages, context.options, context.kwargs = given
        # The client may have got only the schema, but a reply's `value` must still be the model.
        response_format = (context.options or {}).get("response_format")
        restore_format = partial(maf_internals.set_response_format, response_format=response_format)
        if isinstance(stream := context.result, ResponseStream):
            stream.with_transform_hook(partial(self._follow_stream, api, digest))
            stream.with_result_hook(count_rest)
            stream.with_result_hook(partial(self._check_stream, context.client))
            context.result = unwrapped_stream(stream) if is_wrapped else stream
            context.result.with_result_hook(restore_format)
        elif isinstance(reply := context.result, ChatResponse):
            count_rest(reply)
            reply.finish_reason = finish_reason_of(reply)
            mark_reasoning(
                [part for message in reply.messages for part in message.contents], api, digest
            )
            if is_wrapped:
                unwrap(reply.messages)
            restore_format(reply)

    def start_request(self) -> None:
        """Called before a client goes on with a reply that the provider has paused."""

    def counting_summaries(self, compacting: T) -> T:
        """That compaction strategy or context provider, with its own model calls counted here."""
        counted = partial(_SummaryClient, self)
        return cast(T, maf_internals.with_summary_clients(compacting, counted))

    def price_reply(self, reply: ChatResponse[Any]) -> None:
        self.price_request(self.model)

    def add_uncounted(self, messages: Sequence[Message], options: Mapping[str, Any]) -> None:
        """Called with a request and its reply, if the provider gave no token counts for them."""

    async def _call(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        """Make the model call. Two clients need help to show all the facts of a whole reply."""
        match None if context.stream else provider_of(context.client):
            case "anthropic":
                context.result = await maf_internals.call_anthropic(context, self._follow)
            case "ollama":
                context.result = await maf_internals.call_ollama(context)
            case _:
                await call_next()

    def _follow(
        self, details: UsageDetails | None, finish_reason: str | None, model: str | None
    ) -> None:
        """Count one request of Anthropic's client, which may send several for one model call."""
        self.count(usage := usage_of(details))
        self._call_usage += usage
        self.model = model or self.model
        if finish_reason:
            self.price_request(self.model)
        if finish_reason == "pause_turn":
            self.start_request()
            self.open_request()

    def _follow_stream(
        self, api: str | None, digest: str | None, update: ChatResponseUpdate
    ) -> None:
        self._last_update, self._has_output = update, True
        mark_reasoning(update.contents, api, digest)
        if api == "anthropic":
            counts = (part.usage_details for part in update.contents if part.type == "usage")
            self._follow(next(counts, None), update.finish_reason, update.model)

    def _count_rest(
        self,
        api: str | None,
        request: Sequence[Message],
        options: Mapping[str, Any],
        reply: ChatResponse[Any],
    ) -> None:
        if api == "mistral":
            maf_internals.add_mistral_cached_tokens(reply)
        self.count((usage := usage_of(reply.usage_details)) - self._call_usage)
        self.model = reply.model or self.model
        if self._call_usage is NO_USAGE:
            self.price_reply(reply)
        else:  # A followed request is still open only if its stream broke off.
            self.close_request(None)
        if not usage.total_tokens:
            self.add_uncounted([*request, *reply.messages], options)

    def _check_stream(self, client: object, reply: ChatResponse[Any]) -> None:
        check_stream_end(client, reply.finish_reason, self._last_update)


class _SummaryClient:
    """Stands in for the client with which a compaction strategy writes its summaries."""

    def __init__(self, meter: Meter, client: Any) -> None:
        self._meter = meter
        self._client = client

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    async def get_response(self, messages: Any, **arguments: Any) -> ChatResponse[Any]:
        meter = self._meter
        meter.open_request()
        try:
            await meter.before_sending()
            reply: ChatResponse[Any] = await self._client.get_response(messages, **arguments)
        except BaseException as error:
            meter.fail_request(error)
            raise
        meter.count(usage_of(reply.usage_details))
        meter.price_request(reply.model or model_asked(self._client, {}))
        return reply


def model_asked(client: object, options: Mapping[str, Any]) -> str | None:
    model = options.get("model") or getattr(client, "model", None)
    return model if isinstance(model, str) else None


def as_incomplete_reply(error: BaseException) -> IncompleteReplyError | None:
    """Return our error for the one that Anthropic's client raises on a cut tool call."""
    if isinstance(error, ResponseInvalidatedException):
        return IncompleteReplyError("The model's reply was stopped inside a tool call.")
    return None


def estimated_usage(messages: Iterable[Message], options: Mapping[str, Any]) -> Usage:
    """Guess the tokens of a request and its reply, for a provider that reported none."""
    size = _size(options.get("instructions"))
    for tool in function_tools(options).values() if "tools" in options else ():
        size += _size(tool.name) + _size(tool.description) + _size(tool.parameters())
    for message in messages:
        for content in message.contents:
            if content.type == "text" and (text := content.text) and text.isascii():
                size += len(text)  # The usual case, which each turn meets for every message.
            elif content.type in ("data", "uri", "hosted_file"):
                size += _TOKENS_PER_FILE * _BYTES_PER_TOKEN
            else:
                size += _size(content.text) + _size(content.arguments) + _size(content.result)
    return Usage(_estimated_tokens=size // _BYTES_PER_TOKEN + 1)


def _size(value: object) -> int:
    return len(str(value).encode(errors="replace")) if value else 0
