"""Strict loopback mocks of model providers, for Agent Framework's real clients.

    with Anthropic([say("Hi"), call("find", number=1), fail(500)]) as mock:
        client = mock.client()
        ...
        assert not mock.violations

Each mock's module names the source of its rules.
"""

from .anthropic_messages import Anthropic
from .bedrock import Bedrock
from .gemini import Gemini
from .ollama_chat import Ollama
from .openai_chat import Mistral, OpenAIChat
from .openai_responses import Responses
from .replies import Reply, call, fail, say

PROVIDERS = [OpenAIChat, Responses, Anthropic, Gemini, Ollama, Bedrock, Mistral]

__all__ = [
    "PROVIDERS",
    "Anthropic",
    "Bedrock",
    "Gemini",
    "Mistral",
    "Ollama",
    "OpenAIChat",
    "Reply",
    "Responses",
    "call",
    "fail",
    "say",
]
