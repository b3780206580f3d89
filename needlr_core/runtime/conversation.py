"""A handoff, a chat or a pipeline: a workflow in which one participant speaks at a time."""

from dataclasses import dataclass

from agent_framework import Message

from ..records import StoppedBy, StopReason, Turn
from .agent.participant import Participant
from .agent.turn import AgentTurn
from .attempts import run_attempt
from .conditions import Conditions
from .ending import Ending, Stop
from .result import WorkflowResult
from .routing import Routing
from .run_context import RunContext, TurnPlace
from .state.cursor import Cursor
from .state.run_state import RunState
from .state.transcript import entries_of


@dataclass
class Conversation:
    routing: Routing
    participants: dict[str, Participant]
    conditions: Conditions

    def begin(
        self, history: tuple[Message, ...], prompt: tuple[Message, ...], speaker: str | None = None
    ) -> RunState:
        """`history` ends with `prompt`. `speaker` had the conversation before it."""
        node_id = self.routing.opening_node(speaker)
        return RunState(
            entries_of(history), (), Cursor(node_id, self.routing.nodes[node_id], prompt)
        )

    def resume(self, previous: WorkflowResult) -> RunState:
        cursor, nodes = previous._cursor, self.routing.nodes
        if (
            not isinstance(cursor, Cursor)
            or nodes.get(cursor.node_id) != cursor.agent_id
            or current_speaker(previous) not in nodes.values()
        ):
            place = f"at {cursor.node_id}" if isinstance(cursor, Cursor) else "in a graph"
            raise ValueError(
                f"That run stopped {place}, and cannot go on in a workflow of "
                f"{', '.join(nodes)}. Use the workflow that it ran on, or give a new message."
            )
        return RunState(entries_of(previous.history), previous.turns, cursor)

    async def step(self, state: RunState, context: RunContext) -> RunState | Ending:
        """Take the turn at the cursor. Return the run at its next node, or why it stops."""
        if not state.cursor.awaits_conditions:
            taken = await self._take_turn(state, context)
            if isinstance(taken, Ending):
                return taken
            state = taken
        routing, turns = self.routing, state.turns
        last = turns[-1]
        if stop := await self.conditions.check(last, lambda: (turns, state.usage)):
            return Ending(state, stop)
        node_id = routing.next_node(state.cursor.node_id, last)
        if node_id is None:
            return Ending(state, Stop.at_the_end(turns))
        if routing.previous_only and not last.text.strip() and not context.keeps_format_1_behaviour:
            no_text = StoppedBy(agent_id=last.agent_id, condition="it gave the next stage no text")
            cause = Stop.at_the_end(turns).stopped_by or no_text
            return Ending(state, Stop(StopReason.INCOMPLETE, cause))
        if routing.max_turns is not None and len(turns) >= routing.max_turns:
            return Ending(state, Stop(StopReason.MAX_ITERATIONS))
        return state.at_node(node_id, routing.nodes[node_id])

    async def _take_turn(self, state: RunState, context: RunContext) -> RunState | Ending:
        agent_id, earlier = state.cursor.agent_id, state.cursor.open_turn
        place = TurnPlace(agent_id, len(state.turns) + 1)
        reporter = context.reporter(place, earlier)
        view = self.routing.view(state)
        attempt = AgentTurn(place, self.participants[agent_id], view, earlier, context, reporter)
        await reporter.started()
        outcome = await run_attempt(agent_id, attempt)
        if isinstance(outcome, Turn):
            await reporter.completed(outcome)
            return state.after_turn(outcome, entries_of(attempt.progress.messages))
        state = state.with_open_turn(attempt.progress)
        if outcome.reason is not StopReason.CONDITION:
            await reporter.paused()
            return Ending(state, outcome)
        await reporter.cancelled()
        # The run is over, but a later one must know of the tools that ran.
        transcript = state.transcript + entries_of(state.cursor.abandoned_messages())
        return Ending(RunState(transcript, state.turns, state.cursor), outcome)


def current_speaker(previous: WorkflowResult) -> str | None:
    """The agent that had the conversation when the run stopped."""
    cursor = previous._cursor
    if isinstance(cursor, Cursor) and not cursor.awaits_conditions:
        return cursor.agent_id
    if previous.stop_reason is StopReason.CONDITION and previous.stopped_by:
        return previous.stopped_by.agent_id
    if not previous.turns:
        return None
    return previous.turns[-1].handoff_to or previous.turns[-1].agent_id
