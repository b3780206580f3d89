"""A whole workflow that takes one turn of another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import cast

from agent_framework import Message

from ..errors import NeedlrError
from ..records import StopReason, Turn
from .conversation import Conversation, ConversationRun
from .graph.graph import Graph, GraphObserver
from .graph.scheduler import Scheduler
from .result import State, answering_turn
from .run_context import RunContext, TurnStart
from .state.cursor import InnerRun
from .state.graph_state import GraphState
from .state.run_state import RunState
from .state.transcript import CONTINUE
from .stop import RESUMABLE, Stop
from .values import ValueType

Engine = Conversation | Graph


@dataclass
class Subworkflow:
    engine: Engine
    output_from: str | None
    output_type: ValueType | None

    def attempt(self, view: list[Message], start: TurnStart, /) -> "SubworkflowTurn":
        return SubworkflowTurn(self, view, start)


def engines_in(engine: Engine, path: str = "") -> Iterator[tuple[str, Engine]]:
    """The engine and those nested in it, each with the ids that lead to it, such as "Sub/"."""
    yield path, engine
    for agent_id, participant in engine.participants.items():
        if isinstance(participant, Subworkflow):
            yield from engines_in(participant.engine, f"{path}{agent_id}/")


class SubworkflowTurn:
    prompt = ()
    secret_holders = ()

    def __init__(self, subworkflow: Subworkflow, view: list[Message], start: TurnStart) -> None:
        self._subworkflow = subworkflow
        self._view = [
            each
            for each in view
            if each.role != "user" or CONTINUE not in each.additional_properties
        ]
        self._start = start
        self.progress = start.earlier

    async def run(self) -> Turn | Stop:
        place, earlier, outer = self._start.place, self._start.earlier, self._start.context
        engine, began = self._subworkflow.engine, outer.host.now()
        # Several items of a map may run this subworkflow at once, each with its own conditions.
        context = outer._replace(
            participants=engine.participants,
            conditions=engine.conditions.fresh_copy(),
            within=place,
        )
        run = self._inner_run(context)
        try:
            stop = await run.run()
        finally:
            state = run.state
            self.progress = replace(
                earlier,
                inner=InnerRun(state.history, state.all_turns, state.usage, state.cursor),
                started_at=earlier.started_at or began,
                duration=earlier.duration + (outer.host.now() - began).total_seconds(),
            )
        ends_whole_run = stop.reason is StopReason.CONDITION and not stop.ends_only_subworkflow
        if stop.reason in RESUMABLE or ends_whole_run:
            return stop
        try:
            return await self._finished_turn(state, stop)
        except Exception:  # The run is over and gave no output, so a retry starts again.
            self.progress = self.progress.started_again()
            raise

    def _inner_run(self, context: RunContext) -> ConversationRun | Scheduler:
        engine, inner = self._subworkflow.engine, self._start.earlier.inner
        if inner is None:
            state = engine.begin(tuple(self._view), self._prompt())
        else:
            state = engine.resume(inner.history, inner.turns, inner.cursor)
        if isinstance(engine, Graph):
            return Scheduler(engine, cast(GraphState, state), context, GraphObserver())
        return ConversationRun(engine, cast(RunState, state), context)

    def _prompt(self) -> tuple[Message, ...]:
        """What is new in this run since its own last turn, or else all of this run."""
        this_run = self._view[self._start.earlier_runs :]
        new = takewhile(lambda each: each.role == "user", reversed(this_run))
        return tuple(new)[::-1] or tuple(this_run)

    async def _finished_turn(self, state: State, stop: Stop) -> Turn:
        place, reporter = self._start.place, self._start.reporter
        source = self._source_of_output(state, stop)
        text, output_type = source.text if source else "", self._subworkflow.output_type
        output = None
        # A function that returns a `str` has given text, just as an agent does.
        if output_type and source and source._output and not source._output.startswith('"'):
            output_type.load(output := source._output)
        elif output_type is not None:
            output = output_type.store_reply(text)
        said = (Message("assistant", [text], author_name=place.agent_id),) if text.strip() else ()
        self.progress = replace(self.progress, messages=said)
        await reporter.said(text)
        return place.turn(
            text=text,
            usage=self.progress.usage_beside_nested_turns,
            started_at=self.progress.started_at,
            duration=self.progress.duration,
            _output=output,
            _has_no_model=True,
            _incomplete=stop.shortfall(is_endless=self._subworkflow.engine.is_endless),
        )

    def _source_of_output(self, state: State, stop: Stop) -> Turn | None:
        own_id, member = self._start.place.agent_id, self._subworkflow.output_from
        if member is None:
            if stop.after and stop.after.parent != own_id and stop.after.text.strip():
                return stop.after  # As in a result's text: a nested turn that stopped the run.
            marked = state.answer_from if isinstance(state, GraphState) else ()
            return answering_turn(state.all_turns, marked, parent=own_id)
        turn = answering_turn(state.all_turns, [member], parent=own_id)
        if turn is None:
            raise NeedlrError(f"it ended as {stop.reason}, and {member} had given no output")
        return turn
