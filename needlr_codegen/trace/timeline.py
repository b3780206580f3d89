"""What a trace shows: a row for each turn and tool call, and the totals of each agent."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC

from needlr_core.errors import FormatError
from needlr_core.records import NO_USAGE, StopReason, ToolCall, Turn, Usage
from needlr_core.runtime.result import WorkflowResult

from . import words
from .axis import Axis, Span, covered, merged
from .steps import Status, Step, steps_of

_MAX_NAMES = 5
_MAX_SECONDS = 1e10
_ROUNDING_SECONDS = 1e-5


@dataclass(frozen=True)
class CallRow:
    call: ToolCall
    bar: Span | None
    """Its place on the axis. None if the result has no time for it."""
    start: float | None


@dataclass(frozen=True)
class Row:
    turn: Turn
    status: Status
    depth: int
    tags: tuple[str, ...]
    """Its round and its item."""
    notes: tuple[tuple[str, str], ...]
    """Why the run went on or stopped here, as labels and texts."""
    bar: Span | None
    """Its place on the axis. None if the result has no time for it."""
    start: float | None
    own_seconds: float
    """Its duration, without the time that nested turns took."""
    is_stop: bool
    calls: tuple[CallRow, ...]

    @property
    def name(self) -> str:
        tags = [*self.tags, *([] if self.status == "done" else [self.status])]
        return self.turn.agent_id + (f" ({', '.join(tags)})" if tags else "")


@dataclass
class Total:
    agent_id: str
    turns: int = 0
    seconds: float = 0
    usage: Usage = NO_USAGE


@dataclass(frozen=True)
class Timeline:
    result: WorkflowResult
    rows: list[Row]
    totals: list[Total]
    """The slowest agent first."""
    axis: Axis

    @property
    def has_times(self) -> bool:
        return any(row.bar for row in self.rows)

    @property
    def where_it_stopped(self) -> str:
        """Where the run stopped. Empty if it left no turn unfinished."""
        if names := [row.name for row in self.rows if row.is_stop]:
            more = f" and {len(names) - _MAX_NAMES:,} more" if names[_MAX_NAMES:] else ""
            return f"Stopped at {', '.join(names[:_MAX_NAMES])}{more}."
        if self.rows and self.result.stop_reason is StopReason.FAILED:
            return f"Stopped after {self.rows[-1].name}."
        return ""


def timeline_of(result: WorkflowResult) -> Timeline:
    steps = [inner for step in steps_of(result) for inner in step.walk()]
    axis = Axis(span for _, step in steps for span in _work_of(step.turn))
    looped = {step.turn.agent_id for _, step in steps if step.turn.round > 1}
    waits = {
        **{question.id: ("asked", question.text) for question in result.questions},
        **{
            request.id: ("needs approval", words.call(request.tool_name, request.arguments))
            for request in result.pending
        },
    }
    rows = []
    for depth, step in steps:
        if depth == 0:
            is_open = step.status in ("waiting", "unfinished")
        turn, whole = step.turn, _whole_span(step)
        tags = [f"round {turn.round}"] if turn.agent_id in looped else []
        tags += [] if turn.item is None else [f"item {turn.item}"]
        nested = covered(span for child in step.children if (span := _span(child.turn)))
        rows.append(
            Row(
                turn=turn,
                status=step.status,
                depth=depth,
                tags=tuple(tags),
                notes=tuple(_notes(step, waits)),
                bar=axis.place(whole) if whole else None,
                start=axis.elapsed(whole.start) if whole else None,
                own_seconds=max((turn.duration or 0) - nested, 0),
                is_stop=is_open and step.is_stop,
                calls=tuple(_call_row(call, axis) for call in turn.tool_calls),
            )
        )
    return Timeline(result, _with_failure(rows, result._failure), _totals(rows, result), axis)


def _call_row(call: ToolCall, axis: Axis) -> CallRow:
    span = _span(call)
    return CallRow(call, span and axis.place(span), span and axis.elapsed(span.start))


def _work_of(turn: Turn) -> list[Span]:
    """When the turn worked. A call that ends later than its duration allows came after a pause."""
    calls = merged(span for call in turn.tool_calls if (span := _span(call)))
    if (first := _span(turn)) is None:
        return calls
    for span in reversed(calls):
        if span.end > first.end + _ROUNDING_SECONDS:
            first = Span(first.start, max(first.start, first.end - span.length))
    return [first, *calls]


def _span(timed: Turn | ToolCall) -> Span | None:
    seconds = timed.duration or 0
    if not abs(seconds) < _MAX_SECONDS:
        name = timed.agent_id if isinstance(timed, Turn) else timed.name
        raise FormatError(f"This workflow result is damaged: {name} took {seconds} s")
    if timed.started_at is None:
        return None
    # `timestamp` would fail on the earliest dates that have no time zone.
    moment = timed.started_at
    start = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return Span(start, start + max(seconds, 0))


def _whole_span(step: Step) -> Span | None:
    """A caller's bar covers its calls and nested turns, also those that ran after a pause."""
    spans = [span for _, inner in step.walk() for span in _work_of(inner.turn)]
    return Span(min(spans).start, max(span.end for span in spans)) if spans else None


def _notes(step: Step, waits: Mapping[str, tuple[str, str]]) -> Iterator[tuple[str, str]]:
    turn = step.turn
    if turn.handoff_to:
        note = f": {turn.handoff_note}" if turn.handoff_note else ""
        yield "handoff", f"to {turn.handoff_to}{note}"
    if turn._incomplete:
        yield "incomplete", turn._incomplete
    elif turn.error:
        yield "error", turn.error
    yield from (waits[request_id] for request_id in step.waits_for if request_id in waits)


def _with_failure(rows: list[Row], failure: str | None) -> list[Row]:
    """Mark the turn that the failure's message names, if only one fits."""
    fits = [
        row
        for row in rows
        if row.is_stop and (failure or "").startswith(f"{row.turn.agent_id} failed with ")
    ]
    if failure is None or len(fits) != 1:
        return rows
    failed = replace(fits[0], status="failed", notes=(*fits[0].notes, ("error", failure)))
    return [failed if row is fits[0] else row for row in rows]


def _totals(rows: list[Row], result: WorkflowResult) -> list[Total]:
    totals: dict[str, Total] = {}
    for row in rows:
        total = totals.setdefault(row.turn.agent_id, Total(row.turn.agent_id))
        total.turns += 1
        total.seconds += row.own_seconds
        total.usage += row.turn.usage
    ranked = sorted(totals.values(), key=lambda total: (-total.seconds, -total.usage.total_tokens))
    # A result keeps the tokens of a cancelled turn, but not the turn.
    rest = result.usage - sum((total.usage for total in ranked), NO_USAGE)
    return [*ranked, Total("(other)", usage=rest)] if rest.total_tokens > 0 else ranked
