"""How a run ended."""

import json
from dataclasses import dataclass, field
from typing import Any

from agent_framework import Message

from ..errors import FormatError, NeedlrError
from ..records import NO_USAGE, ApprovalRequest, StoppedBy, StopReason, Turn, Usage
from .state import codec
from .state.codec import StoredMessage
from .state.cursor import Cursor
from .state.run_state import RunState


@dataclass(frozen=True, kw_only=True, eq=False)
class WorkflowResult:  # noqa: PLW1641 - it holds dicts, so it has no hash
    """What a run did, and why it stopped. Pass it as `previous=` to go on from it.

    Example:
        ```python
        result = await run_workflow(workflow, "I was charged twice.")
        if result.stop_reason is StopReason.COMPLETED:
            print(result.text)
        ```
    """

    turns: tuple[Turn, ...]
    """The finished turns since the last new message."""
    history: tuple[Message, ...] = field(repr=False)
    """The whole conversation, with that of earlier runs."""
    stop_reason: StopReason
    """Why the run stopped."""
    stopped_by: StoppedBy | None = None
    """What stopped the run as `CONDITION`, or made it `INCOMPLETE`."""
    usage: Usage = NO_USAGE
    """All the tokens of the run, with those of an unfinished turn."""
    pending: tuple[ApprovalRequest, ...] = ()
    """The tool calls that wait for a decision."""
    _cursor: Cursor | None = field(default=None, repr=False)
    # A result that was read from older data is written again as it was.
    _format: int = field(default=codec.FORMAT, repr=False)

    @property
    def text(self) -> str:
        """The text of the last turn that has any."""
        return next((turn.text for turn in reversed(self.turns) if turn.text.strip()), "")

    def to_json(self) -> str:
        """Return all of the result, in a versioned form that every later release reads."""
        return json.dumps(dump_result(self), default=str)

    @staticmethod
    def from_json(text: str | bytes) -> "WorkflowResult":
        """Read a stored result. It names the tool calls to run, so read only data that you trust.

        Args:
            text: What `to_json` returned.

        Raises:
            FormatError: The data is damaged, or a newer release wrote it.
        """
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"This workflow result is not valid JSON: {error}") from error
        return load_result(data)

    def __eq__(self, other: object) -> bool:
        # Agent Framework's messages compare by identity, so compare the stored forms.
        return isinstance(other, WorkflowResult) and (
            _dump_parts(self, codec.is_compared) == _dump_parts(other, codec.is_compared)
        )


class WorkflowRunError(NeedlrError):
    """A model, middleware or a stop condition failed. `__cause__` is the original error.

    Args:
        message: What failed, and why.
        result: The run so far. It is kept as `error.result`.

    Example:
        ```python
        try:
            result = await run_workflow(create_workflow(factory), "Hello")
        except WorkflowRunError as error:
            result = await run_workflow(create_workflow(factory), previous=error.result)
        ```
    """

    result: WorkflowResult
    """The run so far. As `previous=`, it goes on from the failure."""

    def __init__(self, message: str, result: WorkflowResult) -> None:
        super().__init__(message, result)
        self.result = result

    def __str__(self) -> str:
        return str(self.args[0])


def result_of(
    state: RunState, reason: StopReason, stopped_by: StoppedBy | None = None
) -> WorkflowResult:
    can_go_on = reason in (StopReason.AWAITING_APPROVAL, StopReason.FAILED)
    return WorkflowResult(
        turns=state.turns,
        history=state.history,
        stop_reason=reason,
        stopped_by=stopped_by,
        usage=state.usage,
        pending=state.cursor.open_turn.pending(state.cursor.agent_id),
        _cursor=state.cursor if can_go_on else None,
    )


def summarize(result: WorkflowResult, keep: codec.FieldFilter) -> dict[str, Any]:
    """What this run did, without the earlier conversation or what resuming needs."""
    names = ("text", "stop_reason", "stopped_by", "turns", "usage", "pending")
    return {name: codec.dump(getattr(result, name), keep) for name in names}


def dump_result(result: WorkflowResult) -> dict[str, Any]:
    return {"format": result._format, **_dump_parts(result, codec.is_stored)}


def _dump_parts(result: WorkflowResult, keep: codec.FieldFilter) -> dict[str, Any]:
    return {
        **summarize(result, keep),
        "history": codec.dump(result.history),
        "cursor": result._cursor and result._cursor.to_dict(keep),
    }


def load_result(data: object) -> WorkflowResult:
    with codec.reading(data, "workflow result") as checked:
        stored = codec.load(_StoredResult, data)
        cursor = None if stored.cursor is None else Cursor.from_dict(stored.cursor)
        _check_pending(stored, cursor)
        return WorkflowResult(
            turns=stored.turns,
            history=stored.history,
            stop_reason=StopReason(stored.stop_reason),
            stopped_by=stored.stopped_by,
            usage=stored.usage,
            pending=stored.pending,
            _cursor=cursor,
            _format=checked["format"],
        )


def _check_pending(stored: "_StoredResult", cursor: Cursor | None) -> None:
    """A person decides on `pending`, but the cursor says what runs. So the two must agree."""
    waiting = cursor.open_turn.pending(cursor.agent_id) if cursor else ()
    # As text, because NaN is not equal to itself.
    shown, real = (
        json.dumps(codec.dump(each), sort_keys=True) for each in (stored.pending, waiting)
    )
    if shown != real:
        raise ValueError("'pending' does not list the calls that the run waits for")
    if stored.stop_reason != StopReason.FAILED and (
        bool(waiting) != (stored.stop_reason == StopReason.AWAITING_APPROVAL)
    ):
        raise ValueError(f"'pending' does not fit the stop reason {stored.stop_reason!r}")


@dataclass(frozen=True)
class _StoredResult:
    turns: tuple[Turn, ...]
    history: tuple[StoredMessage, ...]
    stop_reason: str
    stopped_by: StoppedBy | None
    usage: Usage
    pending: tuple[ApprovalRequest, ...]
    cursor: dict[str, Any] | None
