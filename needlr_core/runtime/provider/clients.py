"""What kind of chat client it is, found without importing any provider's package."""

from functools import lru_cache

_PROVIDERS = ("anthropic", "openai", "gemini", "ollama", "bedrock", "mistral")

AGENT_OPTION = "needlr_agent_id"


class AgentAwareClient:
    """A chat client that is told, in the option `AGENT_OPTION`, which agent is calling."""


def provider_of(client: object) -> str | None:
    """The provider whose protocol the client speaks, if it is one whose rules we know."""
    return _provider_of_class(type(client))  # type: ignore[arg-type]


def api_of(client: object) -> str | None:
    """Like `provider_of`, but it tells OpenAI's two APIs apart. Stored results hold this name."""
    provider = provider_of(client)
    is_responses = provider == "openai" and getattr(client, "STORES_BY_DEFAULT", False)
    return "openai-responses" if is_responses else provider


@lru_cache(maxsize=64)
def _provider_of_class(cls: type) -> str | None:
    # The package comes first: for Anthropic's API on a cloud, the telemetry name is the cloud's.
    names = [
        base.__module__ for base in cls.__mro__ if base.__module__.startswith("agent_framework_")
    ]
    names.append(getattr(cls, "OTEL_PROVIDER_NAME", ""))
    return next((provider for name in names for provider in _PROVIDERS if provider in name), None)
