"""The one executor, which takes an agent's turn in every topology.

Checkpoints hash the module and the name of `TurnExecutor`, so neither may ever change.
"""

import sys
from dataclasses import replace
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

from ..records import StopReason
from . import maf_internals
from .agent.participant import Participant
from .conditions import Conditions
from .conversation import Conversation, Ending
from .declared_workflow import DeclaredWorkflow
from .reporters import Context, EventReporter, OutputReporter
from .result import WorkflowRunError, result_of
from .routing import Routing
from .run_call import RunCall, RunCallSlot
from .run_context import Reporter, RunContext
from .start import check_arguments, start_plain_run, start_run
from .state.cursor import OpenTurn
from .state.run_state import RunState


class WorkflowRuntime:
    """What the executors of one workflow share."""

    def __init__(
        self, routing: Routing, participants: dict[str, Participant], conditions: Conditions
    ) -> None:
        self.routing = routing
        self.participants = participants
        self.conditions = conditions
        self.context = RunContext({})
        self.is_checkpointed = False
        self.slot = RunCallSlot()
        # Set while a plain run waits for the answers to its `request_info` events.
        self.paused: RunState | None = None

    @property
    def conversation(self) -> Conversation:
        return Conversation(self.routing, self.participants, self.conditions)

    def reset(self) -> None:
        self.paused = None
        self.conditions.renew()


class TurnExecutor(Executor):
    """Takes one step of the conversation, and passes the run to the node that speaks next."""

    def __init__(self, node_id: str, runtime: WorkflowRuntime) -> None:
        super().__init__(node_id)
        self.runtime = runtime

    @handler
    async def start(self, message: str | Message | list[Message], ctx: Context) -> None:
        prompt = check_arguments(message, None, None, None)
        self.runtime.reset()
        call, routing = self.runtime.slot.call, self.runtime.routing
        if call and call.retries:
            state, call.earlier_usage = (
                start_run(routing, (), call.retries, None),
                call.retries.usage,
            )
        else:
            state = start_plain_run(routing, prompt)
        await self._forward_or_advance(state, ctx)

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
        if call := self.runtime.slot.call:
            call.earlier_usage = state.usage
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
        call = self.runtime.slot.call
        match await self.runtime.conversation.step(state, self._context(ctx)):
            case RunState() as moved:
                await ctx.send_message(moved, target_id=moved.cursor.node_id)
            case Ending(state, reason, stopped_by, failure):
                if call or failure:
                    result = result_of(state, reason, stopped_by)
                if call:
                    call.result = result
                if failure:
                    raise WorkflowRunError(failure.message, result) from failure.error
                # A run function's result carries the pause, so then the workflow keeps nothing.
                if reason is StopReason.AWAITING_APPROVAL and (call is None or call.is_plain):
                    self.runtime.paused = state
                    for request in state.cursor.open_turn.undecided:
                        await ctx.request_info(request, Content, request_id=request.id)

    def _context(self, ctx: Context) -> RunContext:
        call = self.runtime.slot.call or RunCall({}, is_plain=True)

        def reporter(agent_id: str, turn_id: int, earlier: OpenTurn) -> Reporter:
            if call.streams_events:
                return EventReporter(ctx, agent_id, turn_id, earlier)
            return OutputReporter(ctx) if call.is_plain else Reporter()

        return replace(self.runtime.context, tool_kwargs=call.tool_kwargs, reporter=reporter)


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
    workflow = maf_internals.with_class(builder.build(), DeclaredWorkflow)
    workflow.slot = runtime.slot
    return workflow


def runtime_of(workflow: Workflow) -> WorkflowRuntime:
    start = workflow.get_start_executor() if isinstance(workflow, Workflow) else None
    if not isinstance(start, TurnExecutor):
        raise TypeError(f"Expected a workflow that a WorkflowFactory built, not {workflow!r}")
    return start.runtime
