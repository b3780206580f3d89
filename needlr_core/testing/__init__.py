"""Chat clients for testing workflows without a model: from a script, or from a recording."""

from .recorded import RecordedChatClient
from .replies import (
    Reply,
    ScriptedRequest,
    ScriptError,
    cut_off,
    delegate,
    filtered,
    handoff,
    with_usage,
)
from .scripted import ScriptedChatClient
from .tool_calls import tool_call

__all__ = [
    "RecordedChatClient",
    "Reply",
    "ScriptError",
    "ScriptedChatClient",
    "ScriptedRequest",
    "cut_off",
    "delegate",
    "filtered",
    "handoff",
    "tool_call",
    "with_usage",
]
