"""The text that a run shows. Nothing that comes from here holds a control character."""

from collections.abc import Mapping

from needlr_core import ToolCall, TurnStarted

from ..escaping import safe_text, terminal
from ..trace import words

_LONGEST_TOOL_TEXT = 200


def turn_label(event: TurnStarted) -> str:
    details = [
        *([] if event.round == 1 else [f"round {event.round}"]),
        *([] if event.item is None else [f"item {event.item}"]),
        *([] if event.parent is None else [f"for {event.parent}"]),
    ]
    return terminal(", ".join([event.agent_id, *details]))


def call_text(name: str, arguments: Mapping[str, object]) -> str:
    """A tool call as text. Invisible characters are written out, since a person may approve it."""
    return terminal(words.call(name, arguments))


def tool_line(call: ToolCall) -> str:
    result = safe_text(" ".join(call.result.split()))
    outcome = "failed:" if call.failed else "->"
    return f"tool {_shortened(call_text(call.name, call.arguments))} {outcome} {_shortened(result)}"


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TOOL_TEXT else f"{text[:_LONGEST_TOOL_TEXT]}..."
