"""The one executor, which takes an agent's turn in every topology.

Checkpoints hash the module and the name of `TurnExecutor`, so neither may ever change.
"""

import sys
from typing import Any

from agent_framework import (
    CheckpointStorage,
    Content,
    Executor,
    Message,
    Workflow,
    WorkflowBuilder,
    handler,
    response_handler,
)

from ..records import StoppedBy, StopReason
from .agent.turn import Participant, TurnAttempt
from .conditions import Conditions
from .reporters import Context, OutputReporter, RunCall
from .result import WorkflowRunError, result_of
from .routing import Routing
from .start import check_arguments, start_plain_run
from .state.run_state import RunState
from .state.transcript import entries_of


class WorkflowRuntime:
    """What the executors of one workflow share: its routing, its agents and its conditions."""

    def __init__(
        self, routing: Routing, participants: dict[str, Participant], conditions: Conditions
    ) -> None:
        self.routing = routing
        self.participants = participants
        self.conditions = conditions
        self.is_checkpointed = False
        # Set while a run function drives the workflow.
        self.call: RunCall | None = None
        # Set while a plain run waits for the answers to its `request_info` events.
        self.paused: RunState | None = None

    def reset(self) -> None:
        self.paused = None
        self.conditions.renew()


class TurnExecutor(Executor):
    """Runs the agent, asks the conditions, then asks the routing who speaks next."""

    def __init__(self, node_id: str, runtime: WorkflowRuntime) -> None:
        super().__init__(node_id)
        self.runtime = runtime

    @handler
    async def start(self, message: str | Message | list[Message], ctx: Context) -> None:
        prompt = check_arguments(message, None, None, None)
        self.runtime.reset()
        await self._forward_or_advance(start_plain_run(self.runtime.routing, prompt), ctx)

    @handler
    async def receive(self, message: RunState | dict, ctx: Context) -> None:  # type: ignore[type-arg]
        await self._forward_or_advance(
            message if isinstance(message, RunState) else RunState.from_dict(message), ctx
        )

    @response_handler
    async def decide(self, request: Content, answer: Content, ctx: Context) -> None:
        state = self.runtime.paused
        if state is None or request not in state.cursor.open_turn.requests:
            raise ValueError(f"Approval {request.id} belongs to a run that a new message replaced.")
        open_turn = state.cursor.open_turn.with_decisions(
            {request.id or "": answer.approved is True}
        )
        self.runtime.paused = state.with_open_turn(open_turn) if open_turn.undecided else None
        if not open_turn.undecided:
            await self._advance(state.with_open_turn(open_turn), ctx)

    async def on_checkpoint_save(self) -> dict[str, Any]:
        paused = self.runtime.paused
        return {"paused": paused.to_dict()} if paused and self._is_first else {}

    async def on_checkpoint_restore(self, state: dict[str, Any]) -> None:
        if self._is_first:
            self.runtime.reset()
            self.runtime.paused = RunState.from_dict(state["paused"]) if state else None

    @property
    def _is_first(self) -> bool:
        return self.id == self.runtime.routing.first_node

    async def _forward_or_advance(self, state: RunState, ctx: Context) -> None:
        if state.cursor.node_id == self.id:
            await self._advance(state, ctx)
        else:  # A run that resumes elsewhere gets there along the declared edges.
            hop = self.runtime.routing.step_towards(self.id, state.cursor.node_id)
            await ctx.send_message(state, target_id=hop)

    async def _advance(self, state: RunState, ctx: Context) -> None:
        if not state.cursor.awaits_conditions:
            state = await self._run_agent(state, ctx)
        if state.cursor.open_turn.requests:
            await self._pause(state, ctx)
            return
        try:
            stopped_by = await self.runtime.conditions.first_match(state)
        except Exception as error:
            source = f"A stop condition on the turn of {state.cursor.agent_id}"
            raise _failure(source, error, state) from error

        routing = self.runtime.routing
        node_id = routing.next_node(self.id, state.turns[-1])
        if stopped_by is not None:
            self._stop(state, StopReason.CONDITION, stopped_by)
        elif node_id is None:
            self._stop(state, StopReason.COMPLETED)
        elif routing.max_turns is not None and len(state.turns) >= routing.max_turns:
            self._stop(state, StopReason.MAX_ITERATIONS)
        else:
            await ctx.send_message(
                state.at_node(node_id, routing.nodes[node_id]), target_id=node_id
            )

    async def _run_agent(self, state: RunState, ctx: Context) -> RunState:
        agent_id, call = state.cursor.agent_id, self.runtime.call
        attempt = TurnAttempt(agent_id, self.runtime.participants[agent_id], state.cursor.open_turn)
        reporter = call.reporter(ctx, state, attempt) if call else OutputReporter(ctx)
        await reporter.started()
        try:
            response = await attempt.run(
                self.runtime.routing.view(state),
                call.tool_kwargs if call else {},
                reporter.updated if reporter.streams else None,
            )
        except Exception as error:
            raise _failure(agent_id, error, state.with_open_turn(attempt.progress)) from error
        await reporter.responded(response)
        if attempt.progress.requests:
            return state.with_open_turn(attempt.progress)
        turn = attempt.turn()
        await reporter.completed(turn)
        return state.after_turn(turn, entries_of(attempt.progress.messages))

    async def _pause(self, state: RunState, ctx: Context) -> None:
        if self.runtime.call:  # The result carries the pause, so the workflow keeps nothing.
            self._stop(state, StopReason.AWAITING_APPROVAL)
            return
        self.runtime.paused = state
        for request in state.cursor.open_turn.undecided:
            await ctx.request_info(request, Content, request_id=request.id)

    def _stop(
        self, state: RunState, reason: StopReason, stopped_by: StoppedBy | None = None
    ) -> None:
        if self.runtime.call:
            self.runtime.call.result = result_of(state, reason, stopped_by)


def _failure(source: str, error: Exception, state: RunState) -> WorkflowRunError:
    return WorkflowRunError(
        f"{source} failed with {type(error).__name__}: {error}", result_of(state, StopReason.FAILED)
    )


def build_workflow(
    name: str, runtime: WorkflowRuntime, storage: CheckpointStorage | None
) -> Workflow:
    routing = runtime.routing
    runtime.is_checkpointed = storage is not None
    executors = {node_id: TurnExecutor(node_id, runtime) for node_id in routing.nodes}
    builder = WorkflowBuilder(
        name=f"{name} {routing.kind.noun}",
        start_executor=executors[routing.first_node],
        max_iterations=sys.maxsize,  # Counts supersteps; it is our own limit that ends a run.
        checkpoint_storage=storage,
    )
    for source, targets in routing.edges.items():
        for target in targets:
            builder.add_edge(executors[source], executors[target])
    return builder.build()


def runtime_of(workflow: Workflow) -> WorkflowRuntime:
    start = workflow.get_start_executor() if isinstance(workflow, Workflow) else None
    if not isinstance(start, TurnExecutor):
        raise TypeError(f"Expected a workflow that a WorkflowFactory built, not {workflow!r}")
    return start.runtime
