"""The words and numbers that the terminal and the page share."""

import json
from collections.abc import Mapping

from needlr_core.records import StopReason
from needlr_core.runtime.result import WorkflowResult

_REASONS = {
    StopReason.COMPLETED: "The workflow ran to its end.",
    StopReason.CONDITION: "A stop condition matched.",
    StopReason.MAX_ITERATIONS: "The run reached its limit of turns or rounds.",
    StopReason.AWAITING_APPROVAL: "A tool call waits for a person's decision.",
    StopReason.AWAITING_INPUT: "A question waits for a person's answer.",
    StopReason.FAILED: "The result does not hold the error.",
    StopReason.INCOMPLETE: "A reply was cut off, or a turn did nothing.",
    StopReason.LIMIT: "The run reached one of its limits.",
}


def why_it_stopped(result: WorkflowResult) -> str:
    if cause := result.stopped_by:
        return f"In the turn of {cause.agent_id}: {cause.condition}"
    return result._failure or _REASONS[result.stop_reason]


def duration(seconds: float) -> str:
    if seconds < 0.00995:
        return f"{seconds * 1000:.1f} ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def call(name: str, arguments: Mapping[str, object]) -> str:
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items())
    return f"{name}({', '.join(pairs)})"
