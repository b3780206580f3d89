"""The rules for a reply: they tell a whole one from one that was cut, filtered or never given."""

import re
from collections.abc import Sequence
from typing import Any

from agent_framework import ChatResponse, ChatResponseUpdate, FinishReason, Message

from ...errors import IncompleteReplyError
from ..maf_internals import is_refusal
from ..state.messages import unanswered_calls
from .clients import api_of

_TOKEN_LIMIT = ("length", "model_context_window_exceeded", "max_tokens", "model_length")
# The finish reasons of a reply that the provider did not stop. Any other one fails the reply,
# such as "abort", "error" and "repetition" from vLLM.
_NORMAL_ENDS = frozenset(
    {"", "stop", "tool_calls", "function_call", *_TOKEN_LIMIT}  # OpenAI, and most servers like it
    | {"eos"}  # Together
    | {"eos_token", "stop_sequence"}  # Text Generation Inference
    | {"end_turn", "tool_use", "complete", "tool_call"}  # Anthropic and Cohere, through a gateway
    | {"normal"}  # Baidu
    | {"end", "completed"}  # Other plain words for a normal end
)
# What failed a reply in a Temporal run that began before the normal ends were listed.
_BAD_ENDS = re.compile(
    "error|fail|abort|cancel|timeout|malformed|missing|unexpected|too_many|insufficient"
    "|sensitive|refus|pause|other|no_image|incomplete",
    re.IGNORECASE,
)


def reached_token_limit(finish_reason: str | None) -> bool:
    return (finish_reason or "").lower() in _TOKEN_LIMIT


def finish_reason_of(reply: ChatResponse[Any]) -> FinishReason | None:
    """Return why the reply ended. A failed reply of OpenAI's Responses API has only a status."""
    if reply.finish_reason:
        return FinishReason(reply.finish_reason)
    raw: Any = reply.raw_representation
    status = raw.status if getattr(raw, "object", None) == "response" else None
    return FinishReason(status) if status not in (None, "completed") else None


def check_stream_end(
    client: object, finish_reason: str | None, last: ChatResponseUpdate | None
) -> None:
    """Raise `IncompleteReplyError` if a stream broke off, which the SDKs take for its end."""
    if finish_reason is not None or (api := api_of(client)) is None:
        return
    # Some compatible servers give no reason, and end with a piece that has only the token counts.
    kinds = (
        {part.type for part in last.contents if part.type != "text" or part.text} if last else ()
    )
    if not (api == "openai" and kinds == {"usage"}):
        raise IncompleteReplyError("The model's stream ended before its reply was complete.")


def check_reply(
    messages: Sequence[Message],
    finish_reason: str | None,
    *,
    is_structured: bool,
    needs_normal_end: bool = True,
) -> None:
    """Raise `IncompleteReplyError` unless the run may use this reply of one model call."""
    if problem := _problem(messages, finish_reason or "", is_structured, needs_normal_end):
        raise IncompleteReplyError(f"The model's reply {problem}.")


def _problem(
    messages: Sequence[Message], finish_reason: str, is_structured: bool, needs_normal_end: bool
) -> str | None:
    if finish_reason == "content_filter":
        return "was stopped by a content filter"
    is_unknown = needs_normal_end and finish_reason.lower() not in _NORMAL_ENDS
    if is_unknown or _BAD_ENDS.search(finish_reason):
        return f"was stopped by the provider, with the reason {finish_reason!r}"
    if not messages:
        return "has no message"
    contents = [content for message in messages for content in message.contents]
    if needs_normal_end and any(map(is_refusal, contents)):
        return "is a refusal"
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
