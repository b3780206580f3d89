"""Runs and reports one try at a turn, whoever takes it."""

import asyncio

from agent_framework import Message

from ...records import Turn
from ..state.cursor import OpenTurn
from ..stop import WAITING, Stop, StopSignal
from .context import Attempt, Host, Participant, Reporter, RunContext, TurnPlace, TurnStart


async def run_attempt(attempt: Attempt, place: TurnPlace, context: RunContext) -> Turn | Stop:
    tally = context.tally
    if tally.deadline is None or place.parent is not None:  # Nested work ends with its caller.
        return await _outcome_of(attempt, place, context.host)
    if not tally.is_out_of_time():
        try:
            async with asyncio.timeout_at(tally.deadline):
                return await _outcome_of(attempt, place, context.host)
        except TimeoutError:
            pass
    return tally.stop_at("seconds", place.agent_id)


async def _outcome_of(attempt: Attempt, place: TurnPlace, host: Host) -> Turn | Stop:
    try:
        return await attempt.run()
    except StopSignal as signal:
        return signal.stop
    except asyncio.CancelledError as error:
        if host.hides_cancellations or ((task := asyncio.current_task()) and task.cancelling()):
            raise
        return Stop.cancelled_from_outside(place.agent_id, error)
    except Exception as error:
        return Stop.failed(place.agent_id, error, attempt.prompt, attempt.secret_holders)


async def report_end(outcome: Turn | Stop | None, reporter: Reporter, context: RunContext) -> None:
    """Count and report the end of a turn. An `outcome` of None stands for a cancellation."""
    if isinstance(outcome, Turn):
        context.tally.add_turn(outcome)
        await reporter.completed(outcome)
    elif outcome is not None and outcome.reason in WAITING:
        await reporter.paused()
    else:
        await reporter.cancelled()


class ReportedTurn:
    """A participant's turn, from its first event to its last."""

    def __init__(
        self,
        participant: Participant,
        view: list[Message],
        place: TurnPlace,
        earlier: OpenTurn,
        context: RunContext,
        earlier_runs: int = 0,
        key_parts: tuple[object, ...] = (),
    ) -> None:
        self.place = place
        self._context = context
        self._reporter = context.reporter(place, earlier)
        self._attempt = participant.attempt(
            view, TurnStart(place, earlier, context, self._reporter, earlier_runs, key_parts)
        )

    @property
    def progress(self) -> OpenTurn:
        return self._attempt.progress

    async def run(self) -> Turn | Stop:
        await self._reporter.started()
        try:
            outcome = await run_attempt(self._attempt, self.place, self._context)
        except asyncio.CancelledError:
            await report_end(None, self._reporter, self._context)
            raise
        if isinstance(outcome, Stop) and outcome.failure and self.place.parent is None:
            await self._reporter.paused()  # The error itself ends the stream.
        else:
            await report_end(outcome, self._reporter, self._context)
        return outcome
