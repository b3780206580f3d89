"""A run that `workflow.run` or `as_agent()` starts. It reports its turns as workflow outputs."""

from collections.abc import Mapping
from copy import copy
from types import MappingProxyType
from typing import Any

from agent_framework import (
    AgentResponse,
    AgentResponseUpdate,
    Content,
    Message,
    ResponseStream,
    WorkflowContext,
)

from ...records import NO_USAGE, Turn, Usage
from ..result import WorkflowResult
from ..run.owner import Run
from ..state.cursor import OpenTurn
from ..state.run_state import RunState
from ..turns.context import Reporter, TurnPlace

Context = WorkflowContext[RunState, AgentResponse | AgentResponseUpdate]


class PlainRun(Run):
    """Agent Framework's runner asks for its steps, and its pauses are `request_info` events."""

    outputs: "OutputTurns"
    """Where the step that is under way reports. Each executor sets it."""
    retries: WorkflowResult | None = None
    """A failed run to go on from, in place of the messages."""
    first_states: Mapping[str, str] = MappingProxyType({})
    """The shared states that the conversation has before the messages."""
    shows_only_public = False
    """Leave the turns that no output guard checks out of the outputs."""
    earlier_usage = NO_USAGE
    """The tokens that the run had used before this call."""
    workflow_stream: ResponseStream[Any, Any] | None = None
    """The stream of `workflow.run`, which `WorkflowAgent` would leave open."""

    @property
    def usage(self) -> Usage:
        """The tokens of this call alone."""
        return self.result.usage - self.earlier_usage if self.result else NO_USAGE

    @property
    def shortfall(self) -> str | None:
        """Why the run ended before its work was done."""
        return self.stop.shortfall(is_endless=self.built.engine.is_endless) if self.stop else None

    def restart_clock(self) -> None:
        """Make `Limits.seconds` count from the next step."""
        self._deadline = None

    def _reporter(self, place: TurnPlace, earlier: OpenTurn) -> Reporter:
        is_hidden = place.parent or (self.shows_only_public and not place.is_public)
        return Reporter() if is_hidden else OutputReporter(self.outputs, place.agent_id)


class OutputTurns:
    """Lets one turn at a time stream into a plain run's outputs, which have no turn ids."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        # The first one streams. The updates of the others are held back until it ends.
        self._held: dict[object, list[AgentResponseUpdate]] = {}
        self._ended: set[object] = set()

    async def send(self, turn: object, update: AgentResponseUpdate) -> None:
        self._held.setdefault(turn, []).append(update)
        await self._flush()

    async def end(self, turn: object) -> None:
        if turn in self._held:
            self._ended.add(turn)
            await self._flush()

    async def _flush(self) -> None:
        while self._held:
            turn, updates = next(iter(self._held.items()))
            while updates:
                await self.ctx.yield_output(updates.pop(0))
            if turn not in self._ended:
                return
            self._ended.remove(turn)
            del self._held[turn]


class OutputReporter(Reporter):
    """For a plain run: the outputs are the agents' responses.

    Approval requests are left out, as they are reported by `request_info` events.
    """

    takes_responses = True

    def __init__(self, turns: OutputTurns, agent_id: str) -> None:
        self._turns = turns
        self._agent_id = agent_id
        self.streams = turns.ctx.is_streaming()

    async def updated(self, update: AgentResponseUpdate) -> None:
        output = copy(update)
        output.contents = [part for part in update.contents if not part.user_input_request]
        if output.contents:
            await self._turns.send(self, output)

    async def responded(self, response: AgentResponse[Any]) -> None:
        await self._turns.ctx.yield_output(response)

    async def said(self, text: str) -> None:
        if text and self.streams:
            contents = [Content.from_text(text)]
            await self.updated(
                AgentResponseUpdate(role="assistant", contents=contents, author_name=self._agent_id)
            )
        elif text:
            message = Message("assistant", [text], author_name=self._agent_id)
            await self.responded(AgentResponse(messages=[message]))

    async def completed(self, turn: Turn) -> None:
        await self._turns.end(self)

    async def paused(self) -> None:
        await self._turns.end(self)

    async def cancelled(self) -> None:
        await self._turns.end(self)
