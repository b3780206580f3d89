"""What every turn of a run needs from outside: request data, a clock and a reporter."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from agent_framework import AgentResponse, AgentResponseUpdate

from ..records import ToolCall, Turn
from .state.cursor import OpenTurn


class Reporter:
    """Reports one turn. This base class reports nothing, so the model need not stream."""

    streams = False
    takes_responses = False
    """Whether `responded` wants each whole response of an agent that does not stream."""

    async def started(self) -> None: ...

    async def updated(self, update: AgentResponseUpdate) -> None: ...

    async def tool_called(self, call: ToolCall) -> None: ...

    async def responded(self, response: AgentResponse[Any]) -> None: ...

    async def completed(self, turn: Turn) -> None: ...


def wall_clock() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class RunContext:
    """The parts of a run that are never stored."""

    tool_kwargs: Mapping[str, Any]
    now: Callable[[], datetime] = wall_clock
    keeps_format_1_behaviour: bool = False
    """Take every reply as it comes, because a host replays a run that began in format 1."""
    reporter: Callable[[str, int, OpenTurn], Reporter] = lambda *_: Reporter()
    """Makes the reporter of a turn, from its agent's id, its number and what it has done."""
