"""One call of a real client, for a stand-in client that runs the tool loop in its place."""

from collections.abc import Mapping, Sequence
from typing import Any

from agent_framework import ChatMiddlewareLayer, ChatResponse, Message, MiddlewareFailure

from ...errors import NeedlrError
from .. import maf_internals
from ..state.messages import details_of, usage_of
from .adapter import ProviderAdapter
from .clients import AGENT_OPTION, AgentAwareClient, is_wrapper
from .fitting import TakesSeparateMessages, fit
from .meter import Prices
from .request import function_tools, with_locked_tools

PAUSES = "needlr_pauses"
"""In a reply's properties: how often the provider paused it, and needed another request."""
COST = "needlr_cost"
"""In a reply's properties: what it cost, as text, if a worker knew its price."""
PRICE_ERROR = "needlr_price_error"
"""In a reply's properties: why the worker's `prices` failed."""


class CallsElsewhere:
    """A stand-in client whose real client is on a worker, where the run's limits are not known.

    It gets the keyword `calls_left`, and its reply says under `PAUSES` how many more it needed.
    The worker also prices the call, so that a replay never depends on today's prices.
    """


class OutOfCallsError(BaseException):
    """No call is left for the rest of a paused reply. Middleware must not take it for a failure."""


class CountingAdapter(ProviderAdapter):
    """The adapter on such a worker."""

    def __init__(self, agent_id: str, calls_left: int | None, prices: Prices | None) -> None:
        super().__init__(agent_id, prices)
        self._calls_left = calls_left
        self.pauses = 0
        self.price_error: str | None = None

    def add_price_error(self, error: NeedlrError) -> None:
        self.price_error = str(error)

    def show_all_tokens(self, reply: ChatResponse[Any]) -> None:
        """Add the tokens of summaries, and of replies that the client's middleware threw away."""
        if self.usage.total_tokens > usage_of(reply.usage_details).total_tokens:
            reply.usage_details = details_of(self.usage)

    def start_request(self) -> None:
        self.pauses += 1
        if self._calls_left is not None and self.pauses > self._calls_left:
            raise OutOfCallsError


def call_once(
    client: object,
    adapter: ProviderAdapter,
    messages: Sequence[Message],
    options: Mapping[str, Any],
    **arguments: Any,
) -> Any:
    """What `get_response` returns, with the request fitted to the provider. It runs no tool."""
    if is_wrapper(client) and function_tools(options):
        raise MiddlewareFailure(
            f"{adapter.agent_id} has tools, but its client {type(client).__name__} has no "
            "FunctionInvocationLayer, so its model calls cannot be kept apart from its tool calls. "
            "Use chat middleware or a subclass in place of a wrapper."
        )
    if isinstance(client, AgentAwareClient):
        options = {**options, AGENT_OPTION: adapter.agent_id}
    if isinstance(client, ChatMiddlewareLayer) or is_wrapper(client):
        # It runs inside the client's own middleware.
        arguments["client_kwargs"] = {"middleware": [adapter]}
    if not isinstance(client, ChatMiddlewareLayer | TakesSeparateMessages):
        messages, options = fit(messages, adapter.agent_id), with_locked_tools(options, client)
    return maf_internals.without_tool_loop(client).get_response(
        list(messages), options=options, **arguments
    )
