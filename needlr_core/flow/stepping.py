"""Runs a graph: to its end, or one node at a time."""

import asyncio
from collections.abc import Callable, Mapping
from inspect import isawaitable
from time import monotonic
from typing import Any, Generic

from ..errors import NeedlrError
from . import snapshot as stored
from .graph import FlowGraph, Station
from .records import FlowResult, FlowStatus, NodeOutcome, NodeResult, S, StepResult, TraceEvent

OnEvent = Callable[[TraceEvent], object]

_ENDINGS = {
    NodeOutcome.SUCCESS: FlowStatus.COMPLETED,
    NodeOutcome.CONTINUE: FlowStatus.COMPLETED,
    NodeOutcome.RETRY: FlowStatus.FAILED,
    NodeOutcome.FAILED: FlowStatus.FAILED,
    NodeOutcome.HALT: FlowStatus.HALTED,
}
# Nodes that never await keep the event loop waiting for no more seconds than this, and one node.
_TIME_SLICE = 0.001


class FlowStepError(NeedlrError, RuntimeError):
    """The stepper cannot take a step: its flow has ended, or a step is under way."""


class _Walk(Generic[S]):
    """A position in a graph, and the only code that moves it."""

    def __init__(self, stations: Mapping[str, Station[S]], position: stored.Position) -> None:
        self.node_id, self.steps, self.status = position
        self.error: Exception | None = None
        self._stations = stations
        self._slice_ends = 0.0

    async def advance(self, state: S, steps: int, on_event: OnEvent | None) -> list[TraceEvent]:
        """Take up to so many steps. One that is cancelled leaves the position as it was."""
        trace = []
        for step in range(self.steps, self.steps + steps):
            if monotonic() > self._slice_ends:
                await self.let_others_run()
            node_id = self.node_id
            node, transitions = self._stations[node_id]
            message = next_id = guarded = None
            try:
                outcome: Any = node(state)
                if type(outcome) is not NodeOutcome and isawaitable(outcome):
                    outcome = await outcome
                if type(outcome) is not NodeOutcome:
                    outcome, message = _unpack(outcome, node_id)
                for when, target in transitions:
                    if type(when) is NodeOutcome:
                        matches: Any = when is outcome
                    else:
                        guarded = target
                        matches = when(state, outcome)  # type: ignore[operator]
                        if type(matches) is not bool and isawaitable(matches):
                            matches = await matches
                    if matches:
                        next_id = target
                        break
            except Exception as error:
                self.error = error
                outcome, message = NodeOutcome.FAILED, _describe(error, guarded)

            event = TraceEvent(step, node_id, outcome, message, next_id)
            trace.append(event)
            self.steps = step + 1
            if on_event is not None and isawaitable(seen := on_event(event)):
                await seen
            if next_id is None:
                self.status = _ENDINGS[outcome]
                break
            self.node_id = next_id
        return trace

    async def let_others_run(self) -> None:
        await asyncio.sleep(0)  # A timeout that is due joins the queue, but behind this task.
        await asyncio.sleep(0)
        self._slice_ends = monotonic() + _TIME_SLICE


def _unpack(returned: object, node_id: str) -> tuple[NodeOutcome, str | None]:
    if isinstance(returned, NodeResult):
        return returned.outcome, returned.message
    shown = repr(returned) if isinstance(returned, str | int | None) else type(returned).__name__
    raise TypeError(f"The node {node_id!r} returned {shown}, not a NodeOutcome or a NodeResult.")


def _describe(error: Exception, guarded: str | None) -> str:
    place = "" if guarded is None else f" (in the guard of the transition to {guarded!r})"
    return f"{type(error).__name__}: {error}{place}"


class FlowRunner(Generic[S]):
    """Runs the graph as it is now. It keeps nothing from a run, so runs may overlap."""

    def __init__(self, graph: FlowGraph[S]) -> None:
        self._stations = graph._stations()
        self._start = stored.Position(graph.start_node_id, 0, None)

    async def run(
        self, state: S, max_steps: int = 100, *, on_event: OnEvent | None = None
    ) -> FlowResult[S]:
        """Run to the end. `on_event`, sync or async, gets each trace event as it happens."""
        if type(max_steps) is not int:
            raise TypeError(f"max_steps must be an integer, not {max_steps!r}")
        if max_steps < 1:
            raise ValueError(f"max_steps must be at least 1, not {max_steps}")
        if on_event is not None and not callable(on_event):
            raise TypeError(f"on_event must be a function of a trace event, not {on_event!r}")
        walk = _Walk(self._stations, self._start)
        trace = await walk.advance(state, max_steps, on_event)
        await walk.let_others_run()  # A timeout may have fallen due during the last node.
        return FlowResult(
            state=state,
            status=walk.status or FlowStatus.MAX_STEPS,
            final_node_id=trace[-1].node_id,
            steps=walk.steps,
            trace=tuple(trace),
            error=walk.error,
        )


class FlowStepper(Generic[S]):
    """Runs one node for each `step`. The state is the caller's to keep, and to store."""

    def __init__(self, graph: FlowGraph[S]) -> None:
        self._walk = _Walk(graph._stations(), stored.Position(graph.start_node_id, 0, None))
        self._is_stepping = False

    @classmethod
    def restore(cls, graph: FlowGraph[S], snapshot: Mapping[str, Any]) -> "FlowStepper[S]":
        """Go on from a `snapshot()`. The graph may have changed, if it still has that node."""
        position = stored.load(snapshot)
        stepper = cls(graph)
        graph._require(position.node_id, "The snapshot does not fit the graph: it stands at")
        stepper._walk.node_id, stepper._walk.steps, stepper._walk.status = position
        return stepper

    @property
    def current_node_id(self) -> str:
        """The node that runs next or, once the flow has ended, the one that ran last."""
        return self._walk.node_id

    @property
    def status(self) -> FlowStatus | None:
        """How the flow ended, or None while it goes on."""
        return self._walk.status

    @property
    def halted(self) -> bool:
        """The flow has ended, however it did."""
        return self.status is not None

    async def step(self, state: S) -> StepResult:
        if self.halted:
            raise FlowStepError(f"The flow has ended ({self.status}) at {self.current_node_id!r}.")
        if self._is_stepping:
            raise FlowStepError(f"The step of {self.current_node_id!r} is still under way.")
        self._is_stepping = True
        try:
            (event,) = await self._walk.advance(state, 1, None)
        finally:
            self._is_stepping = False
        return StepResult(trace_event=event, status=self.status, error=self._walk.error)

    def snapshot(self) -> dict[str, Any]:
        """The position, as versioned JSON-ready data. It holds neither the state nor the trace."""
        return stored.dump(stored.Position(self.current_node_id, self._walk.steps, self.status))
