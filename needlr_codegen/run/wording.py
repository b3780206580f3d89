"""The text that a run shows. Nothing that comes from here holds a control character."""

import json
import re
import unicodedata
from collections.abc import Mapping

from needlr_core import StopReason, ToolCall, TurnStarted, WorkflowResult

from .. import escaping

_LONGEST_TOOL_TEXT = 200
_JOINERS = "\u200c\u200d"  # Emoji and several scripts need them.
_ENDINGS = {
    StopReason.COMPLETED: "Completed",
    StopReason.CONDITION: "Stopped by a condition",
    StopReason.MAX_ITERATIONS: "Stopped at the most turns allowed",
    StopReason.AWAITING_APPROVAL: "Waiting for approval",
    StopReason.AWAITING_INPUT: "Waiting for an answer",
    StopReason.FAILED: "Failed",
    StopReason.INCOMPLETE: "Incomplete",
    StopReason.LIMIT: "Stopped at a limit",
}


def safe_lines(text: str) -> list[str]:
    """The lines of a text, with each control character written out as an escape."""
    return [
        line if line.isprintable() else "".join(map(_safe_character, line.expandtabs(4)))
        for line in re.split(r"\r?\n", text)
    ]


def safe_text(text: str) -> str:
    return "\n".join(safe_lines(text))


def _safe_character(char: str) -> str:
    is_harmless = char in _JOINERS or unicodedata.category(char) == "Zs"
    return char if is_harmless else escaping.terminal(char)


def turn_label(event: TurnStarted) -> str:
    details = [
        *([] if event.item is None else [f"item {event.item + 1}"]),
        *([] if event.round == 1 else [f"round {event.round}"]),
        *([] if event.parent is None else [f"for {event.parent}"]),
    ]
    return escaping.terminal(", ".join([event.agent_id, *details]))


def value_text(value: object) -> str:
    return escaping.terminal(json.dumps(value, ensure_ascii=False, default=str))


def call_text(name: str, arguments: Mapping[str, object]) -> str:
    listed = ", ".join(f"{key}={value_text(value)}" for key, value in arguments.items())
    return escaping.terminal(f"{name}({listed})")


def tool_line(call: ToolCall) -> str:
    result = escaping.terminal(" ".join(call.result.split()))
    return f"tool {_shortened(call_text(call.name, call.arguments))} -> {_shortened(result)}"


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TOOL_TEXT else f"{text[:_LONGEST_TOOL_TEXT]}..."


def closing_line(result: WorkflowResult, seconds: float, *, is_interrupted: bool) -> str:
    ending = "Interrupted" if is_interrupted else _ENDINGS[result.stop_reason]
    if cause := result.stopped_by:
        ending += f" ({cause.agent_id}: {cause.condition})"
    turns, usage = len(result.turns), result.usage
    return escaping.terminal(
        f"{ending}: {turns} turn{'s' * (turns != 1)}, {usage.total_tokens:,} tokens "
        f"({usage.input_tokens:,} in, {usage.output_tokens:,} out), {seconds:.1f} s"
    )
