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
from .audience import Context, HelperCall, OutputReporter
from .baton import Baton
from .conditions import Conditions
from .opening import check_arguments, open_plain_run
from .result import WorkflowRunError
from .routing import Routing
from .transcript import entries_of
from .turn import Attempt, Speaker


class Ensemble:
    """What the executors of one workflow share."""

    def __init__(
        self, routing: Routing, speakers: dict[str, Speaker], conditions: Conditions
    ) -> None:
        self.routing = routing
        self.speakers = speakers
        self.conditions = conditions
        self.is_checkpointed = False
        # Set while a run helper drives the workflow.
        self.call: HelperCall | None = None
        # Set while a plain run waits for the answers to its `request_info` events.
        self.paused: Baton | None = None

    def reset(self) -> None:
        self.paused = None
        self.conditions.renew()


class TurnExecutor(Executor):
    """Runs the agent, asks the conditions, then asks the routing who speaks next."""

    def __init__(self, seat: str, ensemble: Ensemble) -> None:
        super().__init__(seat)
        self.ensemble = ensemble

    @handler
    async def start(self, message: str | Message | list[Message], ctx: Context) -> None:
        prompt = check_arguments(message, None, None, None)
        self.ensemble.reset()
        await self._take(open_plain_run(self.ensemble.routing, prompt), ctx)

    @handler
    async def receive(self, message: Baton | dict, ctx: Context) -> None:  # type: ignore[type-arg]
        await self._take(message if isinstance(message, Baton) else Baton.from_dict(message), ctx)

    @response_handler
    async def decide(self, request: Content, answer: Content, ctx: Context) -> None:
        baton = self.ensemble.paused
        if baton is None or request not in baton.cursor.open_turn.requests:
            raise ValueError(f"Approval {request.id} belongs to a run that a new message replaced.")
        open_turn = baton.cursor.open_turn.deciding({request.id or "": answer.approved is True})
        self.ensemble.paused = baton.during(open_turn) if open_turn.undecided else None
        if not open_turn.undecided:
            await self._play(baton.during(open_turn), ctx)

    async def on_checkpoint_save(self) -> dict[str, Any]:
        paused = self.ensemble.paused
        return {"paused": paused.to_dict()} if paused and self._is_first else {}

    async def on_checkpoint_restore(self, state: dict[str, Any]) -> None:
        if self._is_first:
            self.ensemble.reset()
            self.ensemble.paused = Baton.from_dict(state["paused"]) if state else None

    @property
    def _is_first(self) -> bool:
        return self.id == self.ensemble.routing.first_seat

    async def _take(self, baton: Baton, ctx: Context) -> None:
        if baton.cursor.seat == self.id:
            await self._play(baton, ctx)
        else:  # A run that resumes elsewhere gets there along the declared edges.
            hop = self.ensemble.routing.step_towards(self.id, baton.cursor.seat)
            await ctx.send_message(baton, target_id=hop)

    async def _play(self, baton: Baton, ctx: Context) -> None:
        if not baton.cursor.awaits_verdict:
            baton = await self._speak(baton, ctx)
        if baton.cursor.open_turn.requests:
            await self._pause(baton, ctx)
            return
        try:
            stopped_by = await self.ensemble.conditions.first_match(baton)
        except Exception as error:
            culprit = f"A stop condition on the turn of {baton.cursor.agent_id}"
            raise _failure(culprit, error, baton) from error

        routing = self.ensemble.routing
        seat = routing.next_seat(self.id, baton.turns[-1])
        if stopped_by is not None:
            self._stop(baton, StopReason.CONDITION, stopped_by)
        elif seat is None:
            self._stop(baton, StopReason.COMPLETED)
        elif routing.max_turns is not None and len(baton.turns) >= routing.max_turns:
            self._stop(baton, StopReason.MAX_ITERATIONS)
        else:
            await ctx.send_message(baton.at(seat, routing.seats[seat]), target_id=seat)

    async def _speak(self, baton: Baton, ctx: Context) -> Baton:
        agent_id, call = baton.cursor.agent_id, self.ensemble.call
        attempt = Attempt(agent_id, self.ensemble.speakers[agent_id], baton.cursor.open_turn)
        reporter = call.reporter(ctx, baton, attempt) if call else OutputReporter(ctx)
        await reporter.started()
        try:
            response = await attempt.run(
                self.ensemble.routing.view(baton),
                call.tool_kwargs if call else {},
                reporter.updated if reporter.streams else None,
            )
        except Exception as error:
            raise _failure(agent_id, error, baton.during(attempt.progress)) from error
        await reporter.responded(response)
        if attempt.progress.requests:
            return baton.during(attempt.progress)
        turn = attempt.turn()
        await reporter.completed(turn)
        return baton.after(turn, entries_of(attempt.progress.messages))

    async def _pause(self, baton: Baton, ctx: Context) -> None:
        if self.ensemble.call:  # The result carries the pause, so the workflow keeps nothing.
            self._stop(baton, StopReason.AWAITING_APPROVAL)
            return
        self.ensemble.paused = baton
        for request in baton.cursor.open_turn.undecided:
            await ctx.request_info(request, Content, request_id=request.id)

    def _stop(self, baton: Baton, reason: StopReason, stopped_by: StoppedBy | None = None) -> None:
        if self.ensemble.call:
            self.ensemble.call.result = baton.result(reason, stopped_by)


def _failure(culprit: str, error: Exception, baton: Baton) -> WorkflowRunError:
    return WorkflowRunError(
        f"{culprit} failed with {type(error).__name__}: {error}", baton.result(StopReason.FAILED)
    )


def build_workflow(name: str, ensemble: Ensemble, storage: CheckpointStorage | None) -> Workflow:
    routing = ensemble.routing
    ensemble.is_checkpointed = storage is not None
    executors = {seat: TurnExecutor(seat, ensemble) for seat in routing.seats}
    builder = WorkflowBuilder(
        name=f"{name} {routing.kind.noun}",
        start_executor=executors[routing.first_seat],
        max_iterations=sys.maxsize,  # Counts supersteps; it is our own limit that ends a run.
        checkpoint_storage=storage,
    )
    for source, targets in routing.edges.items():
        for target in targets:
            builder.add_edge(executors[source], executors[target])
    return builder.build()


def ensemble_of(workflow: Workflow) -> Ensemble:
    start = workflow.get_start_executor() if isinstance(workflow, Workflow) else None
    if not isinstance(start, TurnExecutor):
        raise TypeError(f"Expected a workflow that a WorkflowFactory built, not {workflow!r}")
    return start.ensemble
