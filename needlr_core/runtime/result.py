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
    """The stop condition that matched, if one did."""
    usage: Usage = NO_USAGE
    """All the tokens of the run, with those of an unfinished turn."""
    pending: tuple[ApprovalRequest, ...] = ()
    """The tool calls that wait for a decision."""
    _cursor: Cursor | None = field(default=None, repr=False)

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
        return isinstance(other, WorkflowResult) and dump_result(self) == dump_result(other)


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


def summarize(result: WorkflowResult) -> dict[str, Any]:
    """What this run did, without the earlier conversation or what resuming needs."""
    names = ("text", "stop_reason", "stopped_by", "turns", "usage", "pending")
    return {name: codec.dump(getattr(result, name)) for name in names}


def dump_result(result: WorkflowResult) -> dict[str, Any]:
    return {
        "format": codec.FORMAT,
        **summarize(result),
        "history": codec.dump(result.history),
        "cursor": result._cursor and result._cursor.to_dict(),
    }


def load_result(data: object) -> WorkflowResult:
    with codec.reading(data, "workflow result"):
        stored = codec.load(_StoredResult, data)
        return WorkflowResult(
            turns=stored.turns,
            history=stored.history,
            stop_reason=StopReason(stored.stop_reason),
            stopped_by=stored.stopped_by,
            usage=stored.usage,
            pending=stored.pending,
            _cursor=None if stored.cursor is None else Cursor.from_dict(stored.cursor),
        )


@dataclass(frozen=True)
class _StoredResult:
    turns: tuple[Turn, ...]
    history: tuple[StoredMessage, ...]
    stop_reason: str
    stopped_by: StoppedBy | None
    usage: Usage
    pending: tuple[ApprovalRequest, ...]
    cursor: dict[str, Any] | None
