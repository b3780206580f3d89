"""Lets the middleware of a client refuse, as that of an agent can."""

from typing import Any

from .. import maf_internals
from .agent_middleware import ChatRefusalCatcher, ChatWatcher
from .tool_middleware import ToolRefusalCatcher


def catching_refusals(client: Any, agent_id: str) -> Any:
    """The client, with a catcher around its own middleware, which runs outside all other."""
    chat, function = maf_internals.middleware_of(client)
    if not (chat or function):
        return client
    watched = [item for own in chat for item in (own, ChatWatcher(is_held=False))]
    return maf_internals.with_middleware(
        client,
        chat=[ChatRefusalCatcher(agent_id, is_held=False), *watched] if chat else [],
        function=[ToolRefusalCatcher(agent_id), *function] if function else [],
    )
