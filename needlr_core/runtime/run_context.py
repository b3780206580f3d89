"""What every turn of a run needs from outside: request data, a clock and a reporter."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from agent_framework import AgentResponse, AgentResponseUpdate

from ..records import ToolCall, Turn
from .state.cursor import OpenTurn

current_visit = ContextVar("needlr_visit", default="")
"""Names the visit of a graph's node that the current task works for. Empty outside any."""


class TurnPlace(NamedTuple):
    """Which turn of the run this is."""

    agent_id: str
    turn_id: int
    round: int = 1
    item: int | None = None

    def turn(self, **outcome: Any) -> Turn:
        return Turn(agent_id=self.agent_id, round=self.round, item=self.item, **outcome)


class Reporter:
    """Reports one turn. This base class reports nothing, so the model need not stream."""

    streams = False
    takes_responses = False
    """Whether `responded` wants each whole response of an agent that does not stream."""

    async def started(self) -> None: ...

    async def updated(self, update: AgentResponseUpdate) -> None: ...

    async def tool_called(self, call: ToolCall) -> None: ...

    async def responded(self, response: AgentResponse[Any]) -> None: ...

    async def said(self, text: str) -> None:
        """The whole text of a participant that has no model."""

    async def completed(self, turn: Turn) -> None: ...

    async def paused(self) -> None:
        """The turn stops for now, and may go on in a later call."""

    async def cancelled(self) -> None: ...


def wall_clock() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class RunContext:
    """The parts of a run that are never stored."""

    tool_kwargs: Mapping[str, Any]
    now: Callable[[], datetime] = wall_clock
    keeps_format_1_behaviour: bool = False
    """Take every reply as it comes, because a host replays a run that began in format 1."""
    reporter: Callable[[TurnPlace, OpenTurn], Reporter] = lambda *_: Reporter()
    """Makes the reporter of a turn, from its place and what it has done."""
