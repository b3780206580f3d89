"""What kind of chat client or agent it is, found without importing any provider's package."""

from functools import lru_cache
from typing import Any, TypeGuard

from agent_framework import (
    Agent,
    AgentMiddlewareLayer,
    BaseChatClient,
    ChatMiddlewareLayer,
    FunctionInvocationLayer,
    RawAgent,
)

_PROVIDERS = ("anthropic", "openai", "gemini", "ollama", "bedrock", "mistral")
_REAL_CLIENT = ChatMiddlewareLayer | FunctionInvocationLayer | BaseChatClient

AGENT_OPTION = "needlr_agent_id"


class AgentAwareClient:
    """A chat client that is told, in the option `AGENT_OPTION`, which agent is calling."""


def provider_of(client: object) -> str | None:
    """The provider whose protocol the client speaks, if it is one whose rules we know."""
    return _provider_of_class(type(client))  # type: ignore[arg-type]


def api_of(client: object) -> str | None:
    """Like `provider_of`, but it tells OpenAI's APIs and hosts apart. Results hold this name."""
    provider = provider_of(client)
    if provider != "openai" or not getattr(client, "STORES_BY_DEFAULT", False):
        return provider
    # Reasoning is encrypted, and Azure cannot read that of OpenAI.
    is_azure = "azure" in getattr(client, "OTEL_PROVIDER_NAME", "") or ".azure." in str(
        getattr(client, "base_url", "")
    )
    return f"openai-responses@{'azure' if is_azure else 'openai'}"


def is_wrapper(client: object) -> bool:
    """Whether it has only `get_response`, and so may pass each call on to another client."""
    return not isinstance(client, _REAL_CLIENT)


def takes_middleware(agent: object) -> TypeGuard[Agent[Any]]:
    """Whether it is built as `Agent` is. A `FoundryAgent` is, although it is no subclass."""
    return isinstance(agent, RawAgent) and isinstance(agent, AgentMiddlewareLayer)


@lru_cache(maxsize=64)
def _provider_of_class(cls: type) -> str | None:
    # The package comes first: for Anthropic's API on a cloud, the telemetry name is the cloud's.
    names = [
        base.__module__ for base in cls.__mro__ if base.__module__.startswith("agent_framework_")
    ]
    names.append(getattr(cls, "OTEL_PROVIDER_NAME", ""))
    return next((provider for name in names for provider in _PROVIDERS if provider in name), None)
