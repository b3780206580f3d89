"""Runs a graph: to its end, or one node at a time from a position that can be stored."""

import asyncio
from collections.abc import Callable, Mapping
from inspect import isawaitable
from time import monotonic
from typing import Any, Generic

from ..errors import FormatError, NeedlrError, check_format
from .graph import CompiledNode, FlowGraph
from .records import FlowResult, FlowStatus, NodeOutcome, NodeResult, S, StepResult, TraceEvent

_SNAPSHOT_FORMAT = 1


def _load_position(snapshot: Mapping[str, Any]) -> tuple[str, int, FlowStatus | None]:
    """The current node, the steps taken, and the status if the flow has ended."""
    check_format(snapshot, "flow snapshot", _SNAPSHOT_FORMAT)
    node_id, steps = snapshot.get("node_id"), snapshot.get("steps")
    status = snapshot.get("status", ...)
    if not isinstance(node_id, str):
        raise _damaged("'node_id' must be a string")
    if type(steps) is not int or steps < 0:
        raise _damaged("'steps' must be a count")
    if status not in (None, *FlowStatus):
        raise _damaged(f"'status' must be null or one of {', '.join(FlowStatus)}")
    return node_id, steps, None if status is None else FlowStatus(status)


def _damaged(problem: str) -> FormatError:
    return FormatError(f"This flow snapshot is damaged: {problem}")


OnEvent = Callable[[TraceEvent], object]

_FINAL_STATUS = {
    NodeOutcome.SUCCESS: FlowStatus.COMPLETED,
    NodeOutcome.CONTINUE: FlowStatus.COMPLETED,
    NodeOutcome.RETRY: FlowStatus.FAILED,
    NodeOutcome.FAILED: FlowStatus.FAILED,
    NodeOutcome.HALT: FlowStatus.HALTED,
}
# Nodes that never await would block the event loop, so a flow yields to it this often, in seconds.
_TIME_SLICE = 0.001


class FlowStepError(NeedlrError, RuntimeError):
    """The stepper cannot take a step: its flow has ended, or a step is under way."""


class _FlowRun(Generic[S]):
    """One run of a graph: its position, and the loop that both the runner and the stepper use."""

    def __init__(self, nodes: Mapping[str, CompiledNode[S]], start_node_id: str) -> None:
        self.node_id, self.steps = start_node_id, 0
        self.status: FlowStatus | None = None
        self.error: Exception | None = None
        self._nodes = nodes
        self._slice_ends = 0.0

    async def advance(self, state: S, steps: int, on_event: OnEvent | None) -> list[TraceEvent]:
        """Take at most `steps` steps. A cancelled step leaves the position as it was."""
        trace = []
        for step in range(self.steps, self.steps + steps):
            if monotonic() > self._slice_ends:
                await self.let_others_run()
            node_id = self.node_id
            node, transitions = self._nodes[node_id]
            message = next_id = guard_target = None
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
                        guard_target = target
                        matches = when(state, outcome)  # type: ignore[operator]
                        if type(matches) is not bool and isawaitable(matches):
                            matches = await matches
                    if matches:
                        next_id = target
                        break
            except Exception as error:
                self.error = error
                outcome, message = NodeOutcome.FAILED, _describe(error, guard_target)

            event = TraceEvent(step, node_id, outcome, message, next_id)
            trace.append(event)
            self.steps = step + 1
            if on_event is not None and isawaitable(seen := on_event(event)):
                await seen
            if next_id is None:
                self.status = _FINAL_STATUS[outcome]
                break
            self.node_id = next_id
        return trace

    async def let_others_run(self) -> None:
        # Yield twice: the first only puts a timeout that is due in the queue, behind this task.
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        self._slice_ends = monotonic() + _TIME_SLICE


def _unpack(returned: object, node_id: str) -> tuple[NodeOutcome, str | None]:
    if isinstance(returned, NodeResult):
        return returned.outcome, returned.message
    shown = repr(returned) if isinstance(returned, str | int | None) else type(returned).__name__
    raise TypeError(f"The node {node_id!r} returned {shown}, not a NodeOutcome or a NodeResult.")


def _describe(error: Exception, guard_target: str | None) -> str:
    place = "" if guard_target is None else f" (in the guard of the transition to {guard_target!r})"
    return f"{type(error).__name__}: {error}{place}"


class FlowRunner(Generic[S]):
    """Runs a flow to its end. It keeps nothing from a run, so runs may overlap.

    Args:
        graph: The flow. Later changes to the graph do not affect this runner.

    Raises:
        FlowGraphError: The start or a transition names an unknown node.

    Example:
        ```python
        result = await FlowRunner(graph).run(Draft(), max_steps=32)
        print(result.status, result.state)
        ```
    """

    def __init__(self, graph: FlowGraph[S]) -> None:
        self._nodes = graph._compile()
        self._start = graph.start_node_id

    async def run(
        self, state: S, max_steps: int = 100, *, on_event: OnEvent | None = None
    ) -> FlowResult[S]:
        """Run from the start node until no transition matches.

        An exception from a node or a guard ends the flow as `FAILED`, and is the result's `error`.

        Args:
            state: The object that every node and guard gets. Nodes change it in place.
            max_steps: After this many steps, the flow ends with the status `MAX_STEPS`.
            on_event: A function, sync or async, that gets each `TraceEvent` as it happens.

        Raises:
            TypeError: `max_steps` is not an integer, or `on_event` is not a function.
            ValueError: `max_steps` is less than 1.
        """
        if type(max_steps) is not int:
            raise TypeError(f"max_steps must be an integer, not {max_steps!r}")
        if max_steps < 1:
            raise ValueError(f"max_steps must be at least 1, not {max_steps}")
        if on_event is not None and not callable(on_event):
            raise TypeError(f"on_event must be a function of a trace event, not {on_event!r}")
        run = _FlowRun(self._nodes, self._start)
        trace = await run.advance(state, max_steps, on_event)
        await run.let_others_run()  # A timeout may have fallen due during the last node.
        return FlowResult(
            state=state,
            status=run.status or FlowStatus.MAX_STEPS,
            final_node_id=trace[-1].node_id,
            steps=run.steps,
            trace=tuple(trace),
            error=run.error,
        )


class FlowStepper(Generic[S]):
    """Runs a flow one node at a time. You keep the state, and pass it to each `step`.

    Args:
        graph: The flow. Later changes to the graph do not affect this stepper.

    Raises:
        FlowGraphError: The start or a transition names an unknown node.

    Example:
        ```python
        stepper = FlowStepper(graph)
        while not stepper.halted:
            await stepper.step(draft)
        ```
    """

    def __init__(self, graph: FlowGraph[S]) -> None:
        self._run = _FlowRun(graph._compile(), graph.start_node_id)
        self._is_stepping = False

    @classmethod
    def restore(cls, graph: FlowGraph[S], snapshot: Mapping[str, Any]) -> "FlowStepper[S]":
        """Create a stepper that goes on from a stored position.

        Args:
            graph: The flow. It may have changed, as long as it still has the snapshot's node.
            snapshot: What `snapshot()` returned.

        Raises:
            FormatError: The snapshot is damaged, or comes from a newer release.
            FlowGraphError: The graph lacks that node.
        """
        node_id, steps, status = _load_position(snapshot)
        stepper = cls(graph)
        graph._require(node_id, "The snapshot does not fit the graph: it stands at")
        stepper._run.node_id, stepper._run.steps, stepper._run.status = node_id, steps, status
        return stepper

    @property
    def current_node_id(self) -> str:
        """The node that runs next or, once the flow has ended, the one that ran last."""
        return self._run.node_id

    @property
    def status(self) -> FlowStatus | None:
        """How the flow ended, or None while it goes on."""
        return self._run.status

    @property
    def halted(self) -> bool:
        """Whether the flow has ended, with any status."""
        return self.status is not None

    async def step(self, state: S) -> StepResult:
        """Run the current node, and move to the next. A cancelled step can be taken again.

        Args:
            state: The object that the node and its guards get.

        Raises:
            FlowStepError: The flow has ended, or another step is under way.
        """
        if self.halted:
            raise FlowStepError(f"The flow has ended ({self.status}) at {self.current_node_id!r}.")
        if self._is_stepping:
            raise FlowStepError(f"The step of {self.current_node_id!r} is still under way.")
        self._is_stepping = True
        try:
            (event,) = await self._run.advance(state, 1, None)
        finally:
            self._is_stepping = False
        return StepResult(trace_event=event, status=self.status, error=self._run.error)

    def snapshot(self) -> dict[str, Any]:
        """The position, as versioned JSON-ready data. It holds neither the state nor the trace."""
        return {
            "format": _SNAPSHOT_FORMAT,
            "node_id": self.current_node_id,
            "steps": self._run.steps,
            "status": self.status and self.status.value,
        }
