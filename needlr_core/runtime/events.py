"""What `stream_workflow` yields."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ..records import ToolCall, Turn
from .result import WorkflowResult, summarize


def _json_ready(data: dict[str, Any]) -> dict[str, Any]:
    # NaN and Infinity become strings, as they are not JSON to a browser.
    ready: dict[str, Any] = json.loads(json.dumps(data, default=str), parse_constant=str)
    return ready


@dataclass(frozen=True, kw_only=True)
class _TurnEvent:
    agent_id: str
    # The turn's number in the run, from 1. A turn that is resumed keeps its number.
    turn_id: int

    def to_dict(self) -> dict[str, Any]:
        return _json_ready(asdict(self))


@dataclass(frozen=True, kw_only=True)
class TurnStarted(_TurnEvent):
    type: Literal["turn_started"] = field(default="turn_started", init=False)


@dataclass(frozen=True, kw_only=True)
class TextDelta(_TurnEvent):
    type: Literal["text_delta"] = field(default="text_delta", init=False)
    text: str


@dataclass(frozen=True, kw_only=True)
class ToolCalled(_TurnEvent):
    type: Literal["tool_called"] = field(default="tool_called", init=False)
    tool_call: ToolCall


@dataclass(frozen=True, kw_only=True)
class HandedOff(_TurnEvent):
    type: Literal["handed_off"] = field(default="handed_off", init=False)
    target: str


@dataclass(frozen=True, kw_only=True)
class TurnCompleted(_TurnEvent):
    type: Literal["turn_completed"] = field(default="turn_completed", init=False)
    turn: Turn


@dataclass(frozen=True, kw_only=True)
class RunFinished:
    type: Literal["run_finished"] = field(default="run_finished", init=False)
    result: WorkflowResult

    def to_dict(self) -> dict[str, Any]:
        """Leaves out the history and what resuming needs; `result.to_json()` has those."""
        return _json_ready({"type": self.type, "result": summarize(self.result)})


RunEvent = TurnStarted | TextDelta | ToolCalled | HandedOff | TurnCompleted | RunFinished
