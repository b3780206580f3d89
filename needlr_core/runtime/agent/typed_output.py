"""Sends a reply that does not fit the agent's output type back to the model."""

from agent_framework import Message
from pydantic import ValidationError

from ..state.transcript import as_private

MAX_CORRECTIONS = 2


def with_correction(
    messages: tuple[Message, ...], agent_id: str, error: ValidationError
) -> tuple[Message, ...]:
    """The turn's messages and a request to try again. No other agent sees the exchange."""
    problems = "\n".join(
        f"- {'.'.join(map(str, each['loc'])) or 'the reply'}: {each['msg']}"
        for each in error.errors()
    )
    text = f"That reply is not valid:\n{problems}\nReply again, with only the corrected JSON."
    correction = Message("user", [text], author_name=agent_id)
    return tuple(map(as_private, [*messages, correction]))
