"""One step of a handoff, a chat or a pipeline: a turn, the conditions, and who is next."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agent_framework import Message

from ..records import StoppedBy, StopReason, Turn
from .agent.middleware import GuardStopError
from .agent.participant import Participant
from .agent.turn import AgentTurn
from .conditions import Conditions
from .provider.error_text import error_text
from .routing import Routing
from .run_context import RunContext
from .start import abandoned_turn
from .state.run_state import RunState
from .state.transcript import entries_of


class Failure(NamedTuple):
    message: str
    error: Exception

    @classmethod
    def of(cls, source: str, error: Exception, prompt: Iterable[Message | str] = ()) -> "Failure":
        return cls(
            f"{source} failed with {type(error).__name__}: {error_text(error, prompt)}", error
        )


class Ending(NamedTuple):
    """Why a run goes no further, and where it stands."""

    state: RunState
    reason: StopReason
    stopped_by: StoppedBy | None = None
    failure: Failure | None = None


class Conversation(NamedTuple):
    """A workflow in which one participant speaks at a time."""

    routing: Routing
    participants: Mapping[str, Participant]
    conditions: Conditions

    async def step(self, state: RunState, context: RunContext) -> RunState | Ending:
        """Take the turn at the cursor. Return the run at its next node, or why it stops."""
        if not state.cursor.awaits_conditions:
            taken = await self._take_turn(state, context)
            if isinstance(taken, Ending):
                return taken
            state = taken
        try:
            stopped_by = await self.conditions.first_match(state)
        except Exception as error:
            source = f"A stop condition on the turn of {state.cursor.agent_id}"
            return Ending(state, StopReason.FAILED, failure=Failure.of(source, error))
        if stopped_by is not None:
            return Ending(state, StopReason.CONDITION, stopped_by)

        routing, last = self.routing, state.turns[-1]
        node_id = routing.next_node(state.cursor.node_id, last)
        incomplete = first_incomplete(state.turns) if node_id is None else None
        if node_id is None:
            return Ending(
                state, StopReason.INCOMPLETE if incomplete else StopReason.COMPLETED, incomplete
            )
        if routing.previous_only and not last.text.strip() and not context.keeps_format_1_behaviour:
            no_text = StoppedBy(agent_id=last.agent_id, condition="it gave the next stage no text")
            return Ending(state, StopReason.INCOMPLETE, first_incomplete(state.turns) or no_text)
        if routing.max_turns is not None and len(state.turns) >= routing.max_turns:
            return Ending(state, StopReason.MAX_ITERATIONS)
        return state.at_node(node_id, routing.nodes[node_id])

    async def _take_turn(self, state: RunState, context: RunContext) -> RunState | Ending:
        agent_id, earlier = state.cursor.agent_id, state.cursor.open_turn
        participant = self.participants[agent_id]
        reporter = context.reporter(agent_id, len(state.turns) + 1, earlier)
        agent_turn = AgentTurn(agent_id, participant, earlier, context, reporter)
        view = self.routing.view(state)
        await reporter.started()
        try:
            turn = await agent_turn.run(view)
        except GuardStopError as stop:
            state = state.with_open_turn(agent_turn.progress)
            # The run is over, but a later one must know of the tools that ran.
            transcript = state.transcript + entries_of(abandoned_turn(state.cursor))
            stopped_by = StoppedBy(agent_id=agent_id, condition=str(stop))
            return Ending(
                RunState(transcript, state.turns, state.cursor), StopReason.CONDITION, stopped_by
            )
        except Exception as error:
            prompt: list[Message | str] = [
                participant.instructions,
                *view,
                *agent_turn.progress.messages,
            ]
            failure = Failure.of(agent_id, error, prompt)
            return Ending(
                state.with_open_turn(agent_turn.progress), StopReason.FAILED, None, failure
            )
        if turn is None:
            return Ending(state.with_open_turn(agent_turn.progress), StopReason.AWAITING_APPROVAL)
        await reporter.completed(turn)
        return state.after_turn(turn, entries_of(agent_turn.progress.messages))


def first_incomplete(turns: Iterable[Turn]) -> StoppedBy | None:
    for turn in turns:
        if turn._incomplete:
            return StoppedBy(agent_id=turn.agent_id, condition=turn._incomplete)
    return None
