"""Sends a reply that does not fit the agent's output type back to the model."""

from agent_framework import Message
from pydantic import ValidationError

from ..state.transcript import as_private

MAX_CORRECTIONS = 2
_MOST_PROBLEMS = 10
_LONGEST_PROBLEM = 300


def with_correction(
    messages: tuple[Message, ...], agent_id: str, error: ValidationError
) -> tuple[Message, ...]:
    """The turn's messages and a request to try again. No other agent sees the exchange."""
    problems = [
        f"- {'.'.join(map(str, problem['loc'])) or 'the reply'}: {problem['msg']}"
        for problem in error.errors()[:_MOST_PROBLEMS]
    ]
    lines = [
        line if len(line) <= _LONGEST_PROBLEM else f"{line[:_LONGEST_PROBLEM]}..."
        for line in problems
    ]
    if (more := error.error_count() - len(lines)) > 0:
        lines.append(f"- and {more} more")
    text = "\n".join(
        ["That reply is not valid:", *lines, "Reply again, with only the corrected JSON."]
    )
    correction = Message("user", [text], author_name=agent_id)
    return tuple(map(as_private, [*messages, correction]))
