"""A handoff, a chat or a pipeline: a workflow in which one participant speaks at a time."""

from dataclasses import dataclass
from typing import ClassVar, cast
from uuid import uuid4

from agent_framework import Message
from pydantic import BaseModel

from ...errors import WorkflowChangedError
from ...records import StopReason, Turn
from ...topology import links
from ...topology.topology import Topology
from ..result import State
from ..state.copying import copy_with
from ..state.cursor import NEW_TURN, Cursor, Ledger
from ..state.run_state import RunState
from ..state.transcript import entries_of, note_for
from ..state.waiting import abandoned_messages
from ..stop import ABRUPT, Stop
from ..turns.attempts import ReportedTurn
from ..turns.conditions import Conditions
from ..turns.context import Participant, RunContext
from ..turns.engine import IdSource, Observer
from .routing import Routing


@dataclass
class Conversation:
    """The `Engine` of every kind of workflow but a graph."""

    routing: Routing
    participants: dict[str, Participant]
    conditions: Conditions
    new_run_id: IdSource = uuid4
    message_type: ClassVar[None] = None

    @property
    def topology(self) -> Topology:
        return self.routing.topology

    @property
    def is_endless(self) -> bool:
        return self.routing.is_endless

    def check_message(self, model: BaseModel) -> None:
        """Any model will do, because the agents get it as text."""

    def begin(
        self,
        history: tuple[Message, ...],
        prompt: tuple[Message, ...],
        speaker: str | None = None,
        run_id: str | None = None,
    ) -> RunState:
        node_id = self.routing.opening_node(speaker)
        run_id = (run_id or str(self.new_run_id())) if self.routing.subworkflows else ""
        cursor = Cursor(node_id, self.routing.nodes[node_id], prompt, run_id=run_id)
        return RunState(entries_of(history), (), cursor)

    def resume(
        self, history: tuple[Message, ...], turns: tuple[Turn, ...], cursor: Cursor | Ledger | None
    ) -> RunState:
        """`turns` are those of a result, so they end with the open turn's nested ones."""
        nodes = self.routing.nodes
        place = None
        if not isinstance(cursor, Cursor):
            place = "in a graph"
        elif nodes.get(cursor.node_id) != cursor.agent_id:
            place = f"at {cursor.node_id}"
        elif cursor.awaits_conditions and not turns:
            place = f"after {cursor.node_id}"
        elif cursor.awaits_conditions and turns[-1].handoff_to not in (None, *nodes):
            place = f"at a handoff to {turns[-1].handoff_to}"
        if place:
            raise WorkflowChangedError(
                f"That run stopped {place}, and cannot go on in a workflow of "
                f"{', '.join(nodes)}. Use the workflow that it ran on, or give a new message."
            )
        assert isinstance(cursor, Cursor)
        finished = turns[: len(turns) - len(cursor.open_turn.nested_turns)]
        return RunState(entries_of(history), finished, cursor)

    def stepper(self, state: State, context: RunContext, observer: Observer) -> "TurnTaker":
        return TurnTaker(self.routing, cast(RunState, state), context)


class TurnTaker:
    """The `Stepper` of a conversation. Each step is one turn."""

    def __init__(self, routing: Routing, state: RunState, context: RunContext) -> None:
        self._routing = routing
        self._context = context
        self._state = state
        self._turn: ReportedTurn | None = None

    @property
    def state(self) -> RunState:
        return self._state_after(self._turn, None) if self._turn else self._state

    async def step(self) -> Stop | None:
        """Take the turn at the cursor, and move to the next node. Or return why the run stops."""
        if not self.state.cursor.awaits_conditions:
            if stop := await self._take_turn():
                return stop
            await self._context.save()
        state, routing, context = self.state, self._routing, self._context
        turns, last = state.turns, state.turns[-1]
        if last.error and last._incomplete:  # A subworkflow gave no output to go on with.
            return Stop.because(StopReason.INCOMPLETE, last.agent_id, last._incomplete)
        if stop := await context.conditions.check(
            last, context.tally, lambda: (turns, state.usage)
        ):
            return stop
        node_id = routing.next_node(state.cursor.node_id, last)
        if node_id is None:
            return Stop.at_the_end(turns)
        if routing.previous_only and not (
            last.text.strip() or not context.host.behaviours.checks_replies
        ):
            stop = Stop.at_the_end(turns)
            no_text = "it gave the next stage no text"
            return (
                stop
                if stop.stopped_by
                else Stop.because(StopReason.INCOMPLETE, last.agent_id, no_text)
            )
        if routing.is_out_of_turns(node_id, turns, context.parent):
            return Stop(StopReason.MAX_ITERATIONS)
        links.take(routing.topology, links.LinkKind.EDGE, state.cursor.node_id, node_id)
        cursor = Cursor(
            node_id,
            routing.nodes[node_id],
            state.cursor.prompt,
            counts=state.cursor.counts,
            sessions=state.cursor.sessions,
            run_id=state.cursor.run_id,
            states=state.cursor.states,
            earlier_states=state.cursor.earlier_states,
        )
        self._state = RunState(state.transcript, turns, cursor)
        return None

    async def _take_turn(self) -> Stop | None:
        state, context, cursor = self.state, self._context, self.state.cursor
        turn_id = cursor.turn_id or context.tally.new_turn_id()
        may_answer = self._routing.may_answer(cursor.node_id)
        place = context.place_of(cursor.agent_id, turn_id, may_answer=may_answer)
        participant, view = context.participants[cursor.agent_id], self._routing.view(state)
        earlier_runs = 0
        key_parts: tuple[object, ...] = ()
        if cursor.agent_id in self._routing.subworkflows:
            earlier_runs = self._routing.earlier_runs(state)
            # Not the turn's id, which is another one if a subworkflow around it starts again.
            taken = sum(turn.agent_id == cursor.agent_id for turn in state.turns)
            key_parts = (cursor.run_id, cursor.agent_id, taken)
        turn = self._turn = ReportedTurn(
            participant, view, place, cursor.open_turn, context, earlier_runs, key_parts
        )
        outcome = None
        try:
            outcome = await turn.run()
        finally:
            self._state, self._turn = self._state_after(turn, outcome), None
        return outcome if isinstance(outcome, Stop) else None

    def _state_after(self, turn: ReportedTurn, outcome: Turn | Stop | None) -> RunState:
        """An `outcome` of None stands for a cancellation."""
        transcript, turns, progress = self._state.transcript, self._state.turns, turn.progress
        is_over = isinstance(outcome, Turn)
        cursor = copy_with(
            self._state.cursor,
            open_turn=NEW_TURN if is_over else progress,
            awaits_conditions=is_over,
            turn_id=turn.place.turn_id,
            counts=self._context.tally.counts,
            sessions=self._context.sessions_to_store,
            states=self._context.states_to_store,
        )
        if isinstance(outcome, Turn):
            turns = (*turns, *progress.nested_turns, outcome)
            transcript += entries_of([*progress.messages, *note_for(outcome)])
        elif outcome is not None and outcome.reason in ABRUPT:
            # The run is over, but a later one must know of the tools that ran.
            transcript += entries_of(abandoned_messages(cursor))
        return RunState(transcript, turns, cursor)
