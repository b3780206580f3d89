"""The words and numbers that `run`, `trace` and its page share."""

import json
from collections.abc import Mapping
from decimal import Decimal

from needlr_core.records import StopReason
from needlr_core.runtime.result import WorkflowResult

_ENDINGS = {
    StopReason.COMPLETED: "Completed",
    StopReason.CONDITION: "Stopped by a condition",
    StopReason.MAX_ITERATIONS: "Stopped at the limit of turns or rounds",
    StopReason.AWAITING_APPROVAL: "Waiting for approval",
    StopReason.AWAITING_INPUT: "Waiting for an answer",
    StopReason.FAILED: "Failed",
    StopReason.INCOMPLETE: "Incomplete",
    StopReason.LIMIT: "Stopped at a limit",
    StopReason.REFUSED: "Refused",
}


def reason(result: WorkflowResult) -> str:
    return _ENDINGS[result.stop_reason]


def cause(result: WorkflowResult) -> str:
    """The condition, limit, refusal or incomplete turn that stopped the run, if one did."""
    found = result.stopped_by
    return f"{found.agent_id}: {found.condition}" if found else ""


def ending(result: WorkflowResult) -> str:
    return f"{reason(result)} ({cause(result)})" if result.stopped_by else reason(result)


def figures(result: WorkflowResult, seconds: float | None) -> str:
    usage = result.usage
    return (
        f"{count(len(result.turns), 'turn')}, {count(usage.total_tokens, 'token')} "
        f"({usage.input_tokens:,} in, {usage.output_tokens:,} out)"
        f"{'' if usage.cost is None else f', cost {amount(usage.cost)}'}"
        f"{'' if seconds is None else f', {duration(seconds)}'}"
    )


def amount(cost: Decimal) -> str:
    """With two decimals, or with as many as three digits of a small amount need."""
    whole, _, decimals = f"{cost:,.{max(2, 2 - cost.adjusted())}f}".partition(".")
    return f"{whole}.{decimals.rstrip('0').ljust(2, '0')}"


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
    pairs = (f"{key}={value(argument)}" for key, argument in arguments.items())
    return f"{name}({', '.join(pairs)})"


def value(argument: object) -> str:
    return json.dumps(argument, ensure_ascii=False, default=str)
