"""One call of a real client, for a stand-in client that runs the tool loop in its place."""

from collections.abc import Mapping, Sequence
from typing import Any

from agent_framework import ChatMiddlewareLayer, Message

from .. import maf_internals
from .adapter import ProviderAdapter
from .clients import AGENT_OPTION, AgentAwareClient
from .fitting import TakesSeparateMessages, fit


def call_once(
    client: object,
    adapter: ProviderAdapter,
    messages: Sequence[Message],
    options: Mapping[str, Any],
    **arguments: Any,
) -> Any:
    """What `get_response` returns, with the request fitted to the provider. It runs no tool."""
    if isinstance(client, AgentAwareClient):
        options = {**options, AGENT_OPTION: adapter.agent_id}
    if isinstance(client, ChatMiddlewareLayer):
        # It runs inside the client's own middleware.
        arguments["client_kwargs"] = {"middleware": [adapter]}
    elif not isinstance(client, TakesSeparateMessages):
        messages = fit(messages, adapter.agent_id)
    return maf_internals.below_tool_loop(client).get_response(
        list(messages), options=options, **arguments
    )
