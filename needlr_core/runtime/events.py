"""The events that `stream_workflow` yields."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, Self

from ..records import ToolCall, Turn
from ..type_variables import Answer_co
from .result import WorkflowResult, summarize
from .state import codec


def json_ready(data: dict[str, Any]) -> dict[str, Any]:
    # NaN and Infinity become strings, because a browser's JSON parser rejects them.
    ready: dict[str, Any] = json.loads(json.dumps(data, default=str), parse_constant=str)
    return ready


@dataclass(frozen=True, kw_only=True)
class _TurnEvent:
    agent_id: str
    """The id of the agent whose turn this is."""
    turn_id: int
    """Unique in the run, and kept by a resumed turn. It is not a position in `turns`."""

    def to_dict(self, *, private: bool = False) -> dict[str, Any]:
        """Return the event as JSON values, ready to send to the user's browser.

        It has the text of public turns. Other text, such as a tool's result, is empty.

        Args:
            private: Keep all the text, for someone who may see the whole run.
        """
        return json_ready(codec.dump(self if private else self._for_user(), codec.is_public))

    def _for_user(self) -> Self:
        return self


@dataclass(frozen=True, kw_only=True)
class TurnStarted(_TurnEvent):
    """An agent started a turn, or resumed one."""

    type: Literal["turn_started"] = field(default="turn_started", init=False)
    """Always "turn_started"."""
    round: int = 1
    """The round of the innermost loop around the node, from 1. It is 1 outside any loop."""
    item: int | None = None
    """The position of the item in a map, from 0. None outside a map."""
    parent: str | None = None
    """For a nested turn, the id of the agent that delegated it, or of its subworkflow."""
    is_public: bool = field(default=False, compare=False)
    """Whether the turn's text is meant for the user. See `Turn.is_public`."""


@dataclass(frozen=True, kw_only=True)
class TextDelta(_TurnEvent):
    """The model wrote the next piece of the turn's text."""

    type: Literal["text_delta"] = field(default="text_delta", init=False)
    """Always "text_delta"."""
    text: str
    """Only the new text. Add it to the earlier pieces of this turn."""
    _is_public: bool = field(default=False, compare=False, repr=False)

    def _for_user(self) -> Self:
        return self if self._is_public else replace(self, text="")


@dataclass(frozen=True, kw_only=True)
class ToolCalled(_TurnEvent):
    """A tool call finished."""

    type: Literal["tool_called"] = field(default="tool_called", init=False)
    """Always "tool_called"."""
    tool_call: ToolCall
    """The call, with its arguments and its result."""

    def _for_user(self) -> Self:
        return replace(self, tool_call=_call_for_user(self.tool_call))


@dataclass(frozen=True, kw_only=True)
class HandedOff(_TurnEvent):
    """An agent passed the conversation to another agent."""

    type: Literal["handed_off"] = field(default="handed_off", init=False)
    """Always "handed_off"."""
    target: str
    """The id of the agent that gets the conversation."""


@dataclass(frozen=True, kw_only=True)
class TurnCompleted(_TurnEvent):
    """An agent finished its turn."""

    type: Literal["turn_completed"] = field(default="turn_completed", init=False)
    """Always "turn_completed"."""
    turn: Turn
    """Everything that the agent said and did in the turn."""

    def _for_user(self) -> Self:
        return replace(self, turn=_turn_for_user(self.turn))


@dataclass(frozen=True, kw_only=True)
class TurnCancelled(_TurnEvent):
    """A turn that started will not complete, for example because it lost a race."""

    type: Literal["turn_cancelled"] = field(default="turn_cancelled", init=False)
    """Always "turn_cancelled"."""


@dataclass(frozen=True, kw_only=True)
class RunFinished(Generic[Answer_co]):
    """The run stopped. This is the last event. A run that fails raises an error instead."""

    type: Literal["run_finished"] = field(default="run_finished", init=False)
    """Always "run_finished"."""
    result: WorkflowResult[Answer_co]
    """The same result that `run_workflow` returns."""

    def to_dict(self, *, private: bool = False) -> dict[str, Any]:
        """Return the event as JSON values, ready to send to the user's browser.

        It has the text of public turns and of questions to the user. Other text is empty. It
        leaves out the history and the data needed to resume. `result.to_json()` has those.

        Args:
            private: Keep all the text, for someone who may see the whole run.
        """
        result = self.result if private else _result_for_user(self.result)
        summary = summarize(result, codec.is_public)
        if not (private or self.result._has_public_text):
            summary["text"] = ""
        return json_ready({"type": self.type, "result": summary})


EventOfTurn = TurnStarted | TextDelta | ToolCalled | HandedOff | TurnCompleted | TurnCancelled

RunEvent = EventOfTurn | RunFinished
"""Any event of `stream_workflow`. Tell events apart by their class or their `type`."""


def _call_for_user(call: ToolCall) -> ToolCall:
    return replace(call, arguments={}, result="")


def _turn_for_user(turn: Turn) -> Turn:
    return replace(
        turn,
        text=turn.text if turn.is_public else "",
        tool_calls=tuple(map(_call_for_user, turn.tool_calls)),
        handoff_note=turn.handoff_note and "",
        error=turn.error and "",
    )


def _result_for_user(result: WorkflowResult) -> WorkflowResult:
    return replace(
        result,
        turns=tuple(map(_turn_for_user, result.turns)),
        stopped_by=result.stopped_by and replace(result.stopped_by, condition=""),
        pending=tuple(replace(request, arguments={}) for request in result.pending),
        questions=tuple(
            question if question.is_for_user else replace(question, text="")
            for question in result.questions
        ),
    )
