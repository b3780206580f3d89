"""How a run ended."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from agent_framework import Message

from ..errors import FormatError, NeedlrError
from ..records import NO_USAGE, ApprovalRequest, StoppedBy, StopReason, Turn, Usage
from .state import codec
from .state.cursor import Cursor


@dataclass(frozen=True, kw_only=True, eq=False)
class WorkflowResult:  # noqa: PLW1641 - it holds dicts, so it has no hash
    """The outcome of a run of any topology. Pass it as `previous=` to go on from it."""

    turns: tuple[Turn, ...]
    history: tuple[Message, ...] = field(repr=False)
    stop_reason: StopReason
    stopped_by: StoppedBy | None = None
    usage: Usage = NO_USAGE
    pending: tuple[ApprovalRequest, ...] = ()
    _cursor: Cursor | None = field(default=None, repr=False)

    @property
    def text(self) -> str:
        """The text of the last turn that has any."""
        return next((turn.text for turn in reversed(self.turns) if turn.text.strip()), "")

    def to_json(self) -> str:
        """All of the result, in a versioned form that every later release reads."""
        return json.dumps(dump_result(self), default=str)

    @staticmethod
    def from_json(text: str | bytes) -> "WorkflowResult":
        """Read what `to_json` wrote. It is trusted data: it names the tool calls to run."""
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"This workflow result is not valid JSON: {error}") from error
        return load_result(data)

    def __eq__(self, other: object) -> bool:
        # Agent Framework's messages compare by identity.
        return isinstance(other, WorkflowResult) and dump_result(self) == dump_result(other)


class WorkflowRunError(NeedlrError):
    """A model or a condition failed. `previous=error.result` goes on from the failure."""

    def __init__(self, message: str, result: WorkflowResult) -> None:
        super().__init__(message, result)
        self.result = result

    def __str__(self) -> str:
        return str(self.args[0])


def summarize(result: WorkflowResult) -> dict[str, Any]:
    """What this run did, without the earlier conversation or the means to resume."""
    return {
        "text": result.text,
        "stop_reason": result.stop_reason.value,
        "stopped_by": result.stopped_by and asdict(result.stopped_by),
        "turns": list(map(codec.dump_turn, result.turns)),
        "usage": asdict(result.usage),
        "pending": list(map(asdict, result.pending)),
    }


def dump_result(result: WorkflowResult) -> dict[str, Any]:
    return {
        "format": codec.FORMAT,
        **summarize(result),
        "history": [message.to_dict() for message in result.history],
        "cursor": result._cursor and codec.dump_cursor(result._cursor),
    }


def load_result(stored: object) -> WorkflowResult:
    with codec.reading(stored, "workflow result") as data:
        stopped_by = codec.optional(data, "stopped_by", dict)
        cursor = codec.optional(data, "cursor", dict)
        return WorkflowResult(
            turns=codec.load_turns(data),
            history=codec.load_messages(data, "history"),
            stop_reason=StopReason(codec.field(data, "stop_reason", str)),
            stopped_by=None if stopped_by is None else codec.load_stopped_by(stopped_by),
            usage=codec.load_usage(data),
            pending=tuple(map(codec.load_request, codec.field(data, "pending", list))),
            _cursor=None if cursor is None else codec.load_cursor(cursor),
        )
