"""Counts what a run uses, in all its branches and nested work, and holds it to its limits."""

import asyncio
from functools import cached_property

from ...controls import Limits
from ...records import NO_USAGE, StopReason, Turn, Usage
from ..provider.meter import Prices
from ..result import State
from ..state.cursor import Counts
from ..stop import Stop, StopSignal

COST_NOT_KNOWN = ": a call's cost is not known"


class Tally:
    """Starts from a run's state, and follows the run from there."""

    def __init__(
        self, state: State, limits: Limits, deadline: float | None, prices: Prices | None
    ) -> None:
        self._state = state
        self._limits = limits
        self.prices = prices
        self.price_failure: Stop | None = None
        """Set if `prices` has failed. The run stops with it after a turn, so no work is lost."""
        self.deadline = deadline
        """On the event loop's clock."""
        counts = state.cursor.counts
        # A run of format 1 has no counts.
        self._turns_started = counts.turns or len(state.all_turns)
        self._model_calls, self._tool_calls = counts.model_calls, counts.tool_calls
        self._new_usage = NO_USAGE
        self.turns = list(state.all_turns)
        """The finished turns of the whole run. The list only ever grows."""

    @property
    def counts(self) -> Counts:
        return Counts(self._turns_started, self._model_calls, self._tool_calls)

    @property
    def model_calls_left(self) -> int | None:
        most = self._limits.model_calls
        return None if most is None else most - self._model_calls

    @property
    def usage(self) -> Usage:
        return self._earlier_usage + self._new_usage

    @property
    def last_public_text(self) -> str | None:
        """The text of the latest public turn that has any."""
        turns = reversed(self.turns)
        return next((turn.text for turn in turns if turn.is_public and turn.text), None)

    def add_usage(self, usage: Usage) -> None:
        self._new_usage += usage

    def add_turn(self, turn: Turn) -> None:
        self.turns.append(turn)

    def new_turn_id(self) -> int:
        self._turns_started += 1
        return self._turns_started

    def start_model_call(self, agent_id: str) -> None:
        """Count the call, or raise `StopSignal` if a limit holds it back."""
        self._check(agent_id, "model_calls", self._model_calls)
        self._model_calls += 1

    def start_tool_call(self, agent_id: str) -> None:
        """Count the call, or raise `StopSignal` if a limit holds it back."""
        self._check(agent_id, "tool_calls", self._tool_calls)
        self._tool_calls += 1

    def is_out_of_time(self) -> bool:
        return self.deadline is not None and asyncio.get_running_loop().time() >= self.deadline

    def stop_at(self, limit: str, agent_id: str, detail: str = "") -> Stop:
        cause = f"Limits({limit}={getattr(self._limits, limit)}){detail}"
        return Stop.because(StopReason.LIMIT, agent_id, cause)

    @cached_property
    def _earlier_usage(self) -> Usage:
        return self._state.usage

    def _check(self, agent_id: str, limit: str, count: int) -> None:
        most, most_tokens = getattr(self._limits, limit), self._limits.tokens
        if most is not None and count >= most:
            raise StopSignal(self.stop_at(limit, agent_id))
        if most_tokens is not None and self.usage._spent >= most_tokens:
            raise StopSignal(self.stop_at("tokens", agent_id))
        if (most_cost := self._limits.cost) is not None:
            usage = self.usage
            if usage._unpriced:
                raise StopSignal(self.stop_at("cost", agent_id, COST_NOT_KNOWN))
            if (usage.cost or 0) >= most_cost:
                raise StopSignal(self.stop_at("cost", agent_id))
        if self.is_out_of_time():
            raise StopSignal(self.stop_at("seconds", agent_id))
