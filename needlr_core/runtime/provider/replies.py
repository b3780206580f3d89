"""Tells a whole reply from one that was cut, filtered or never given."""

import re
from collections.abc import Sequence
from typing import Any

from agent_framework import ChatResponse, FinishReason, Message

from ...errors import IncompleteReplyError
from ..messages import unanswered_calls
from .clients import provider_of

_TOKEN_LIMIT = ("length", "model_context_window_exceeded")
# Servers invent their own words for a good ending, such as "eos", so only bad ones are listed.
_PROVIDER_ERROR = re.compile(
    "error|fail|abort|cancel|timeout|malformed|missing|unexpected|too_many|insufficient"
    "|sensitive|refus|pause|other|no_image|incomplete",
    re.IGNORECASE,
)


def reached_token_limit(finish_reason: str | None) -> bool:
    return finish_reason in _TOKEN_LIMIT


def finish_reason_of(reply: ChatResponse[Any]) -> FinishReason | None:
    """For a reply that failed, the client of OpenAI's Responses API gives no reason."""
    if reply.finish_reason:
        return FinishReason(reply.finish_reason)
    status = getattr(reply.raw_representation, "status", None)
    return FinishReason(status) if status in ("failed", "cancelled", "incomplete") else None


def check_stream_end(client: object, finish_reason: str | None) -> None:
    """The providers' SDKs take a connection that closes early for the end of the reply."""
    if finish_reason is None and provider_of(client):  # These providers always mark the end.
        raise IncompleteReplyError("The model's stream ended before its reply was complete.")


def check_reply(
    messages: Sequence[Message], finish_reason: str | None, *, is_structured: bool
) -> None:
    """Raise `IncompleteReplyError` unless the run may use this reply of one model call."""
    if problem := _problem(messages, finish_reason or "", is_structured):
        raise IncompleteReplyError(f"The model's reply {problem}.")


def _problem(messages: Sequence[Message], finish_reason: str, is_structured: bool) -> str | None:
    if finish_reason == "content_filter":
        return "was stopped by a content filter"
    if _PROVIDER_ERROR.search(finish_reason):
        return f"was stopped by the provider, with the reason {finish_reason!r}"
    if not messages:
        return "has no message"
    contents = [content for message in messages for content in message.contents]
    if contents and contents[-1].type == "error":
        return f"ended with a provider error ({contents[-1].error_code or 'no code'})"
    if finish_reason == "tool_calls" and all(
        content.type in ("text", "text_reasoning") for content in contents
    ):
        return "announces a tool call, but has none that the provider could read"
    if not reached_token_limit(finish_reason):
        return None
    if unanswered_calls(messages):
        return "reached the token limit inside a tool call"
    if is_structured:
        return "reached the token limit inside structured output"
    if not any(message.text.strip() for message in messages):
        return "reached the token limit before it had any text"
    return None
