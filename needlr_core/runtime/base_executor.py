"""What the executors of all kinds do alike: start a run, pause it, and end it."""

from dataclasses import replace
from typing import Any

from agent_framework import Content, Executor, Message, Workflow, handler, response_handler
from pydantic import BaseModel

from ..records import StopReason
from .arguments import check_arguments
from .ending import Ending
from .reporters import Context, EventReporter, OutputReporter, OutputTurns
from .result import State, WorkflowRunError, result_of
from .run_call import RunCall
from .run_context import Reporter, RunContext, TurnPlace
from .state.cursor import OpenTurn
from .state.ledger import GraphState
from .state.run_state import RunState
from .workflow_runtime import WorkflowRuntime


class BaseExecutor(Executor):
    def __init__(self, node_id: str, runtime: WorkflowRuntime, *, is_first: bool) -> None:
        super().__init__(node_id)
        self.runtime = runtime
        self._is_first = is_first

    async def advance(self, state: State, ctx: Context) -> None:
        """Do this executor's part of the run."""
        raise NotImplementedError

    @handler
    async def start(self, message: str | Message | list[Message] | BaseModel, ctx: Context) -> None:
        prompt = check_arguments(message, None, None, None)
        runtime, call = self.runtime, self.runtime.slot.call
        runtime.check_request_data(call.tool_kwargs if call else {})
        runtime.reset()
        if call and call.retries:
            call.earlier_usage = call.retries.usage
            await self.advance(runtime.start((), call.retries, {}), ctx)
        else:
            await self.advance(runtime.start_plain(prompt), ctx)

    @handler
    async def receive(self, message: RunState | GraphState | dict, ctx: Context) -> None:  # type: ignore[type-arg]
        await self.advance(_load_state(message) if isinstance(message, dict) else message, ctx)

    @response_handler
    async def decide(self, request: Content, answer: Content, ctx: Context) -> None:
        runtime, state = self.runtime, self.runtime.paused
        if state is None or request not in _undecided(state):
            raise ValueError(f"Approval {request.id} belongs to a run that a new message replaced.")
        state = state.with_decisions({request.id or "": answer.approved is True})
        if runtime.slot.call:
            runtime.slot.call.earlier_usage = state.usage
        runtime.paused = state if _undecided(state) else None
        if runtime.paused is None:
            await self.advance(state, ctx)

    async def on_checkpoint_save(self) -> dict[str, Any]:
        paused = self.runtime.paused
        return {"paused": paused.to_dict()} if paused and self._is_first else {}

    async def on_checkpoint_restore(self, state: dict[str, Any]) -> None:
        if self._is_first:
            self.runtime.reset()
            self.runtime.paused = _load_state(state["paused"]) if state else None

    @property
    def _call(self) -> RunCall:
        return self.runtime.slot.call or RunCall({}, is_plain=True)

    def _context(self, ctx: Context) -> RunContext:
        call = self._call
        turns = OutputTurns(ctx) if call.is_plain else None

        def reporter(place: TurnPlace, earlier: OpenTurn) -> Reporter:
            if turns is not None:
                return OutputReporter(turns, place.agent_id)
            return EventReporter(ctx, place, earlier) if call.streams_events else Reporter()

        return replace(self.runtime.context, tool_kwargs=call.tool_kwargs, reporter=reporter)

    async def _end(self, ending: Ending, ctx: Context) -> None:
        call, (state, stop) = self._call, ending
        call.result = result_of(state, stop.reason, stop.stopped_by)
        if stop.failure:
            raise WorkflowRunError(stop.failure.message, call.result) from stop.failure.error
        # A run function's result carries the pause, so then the workflow keeps nothing.
        if stop.reason is StopReason.AWAITING_APPROVAL and call.is_plain:
            self.runtime.paused = state
            for request in _undecided(state):
                await ctx.request_info(request, Content, request_id=request.id)


def runtime_of(workflow: Workflow) -> WorkflowRuntime:
    start = workflow.get_start_executor() if isinstance(workflow, Workflow) else None
    if not isinstance(start, BaseExecutor):
        raise TypeError(f"Expected a workflow that a WorkflowFactory built, not {workflow!r}")
    return start.runtime


def _undecided(state: State) -> list[Content]:
    return [request for _, turn in state.cursor.open_turns() for request in turn.undecided]


def _load_state(data: dict[str, Any]) -> State:
    return (GraphState if "answer_from" in data else RunState).from_dict(data)
