"""What the executors of all kinds do alike: start a run, pause it, and end it."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

from agent_framework import (
    Content,
    Executor,
    Message,
    Workflow,
    WorkflowEvent,
    handler,
    register_checkpoint_type,
    response_handler,
)
from pydantic import BaseModel

from ...records import Question, StopReason
from ..arguments import check_arguments
from ..refusal import refused_result
from ..result import State, WorkflowResult, WorkflowRunError, result_of
from ..state.cursor import OpenTurn
from ..state.graph_state import GraphState
from ..state.run_state import RunState
from ..state.waiting import all_open_turns, questions_of
from ..stop import RESUMABLE, WAITING, Stop, StopSignal
from ..turns.context import Reporter, RunContext, TurnPlace
from ..turns.output_guard import OutputGuard
from ..turns.reporters import Context, EventReporter, OutputReporter, OutputTurns
from ..workflow_runtime import WorkflowRuntime
from .run_call import RunCall

register_checkpoint_type(Question)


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
        prompt = check_arguments(message)
        runtime, call = self.runtime, self.runtime.slot.call
        runtime.check_request_data(runtime.request_data)
        runtime.reset()
        if call and call.retries:
            call.earlier_usage = call.retries.usage
            await self._take_step(runtime.resume(call.retries, {}, {}), ctx)
        else:
            await self._take_step(runtime.start_plain(prompt), ctx)

    @handler
    async def receive(self, message: RunState | GraphState | dict, ctx: Context) -> None:  # type: ignore[type-arg]
        await self._take_step(self._load(message) if isinstance(message, dict) else message, ctx)

    @response_handler
    async def decide(self, request: Content, answer: Content, ctx: Context) -> None:
        await self._go_on(request, {request.id or "": answer}, {}, ctx)

    @response_handler
    async def answer(self, request: Question, answer: object, ctx: Context) -> None:
        await self._go_on(request, {}, {request.id: answer}, ctx)

    async def _go_on(
        self,
        request: Content | Question,
        decisions: dict[str, Content],
        answers: dict[str, object],
        ctx: Context,
    ) -> None:
        runtime, state = self.runtime, self.runtime.paused
        if state is None or all(request.id != waiting.id for waiting in _open_requests(state)):
            noun = "Question" if answers else "Approval"
            raise ValueError(f"{noun} {request.id} belongs to a run that a new message replaced.")
        state = runtime.answered(state, decisions, answers)
        if runtime.slot.call:
            runtime.slot.call.earlier_usage = state.usage
        runtime.paused = state if _open_requests(state) else None
        if runtime.paused is None:  # A checkpoint of a pause can be continued twice too.
            with runtime.spent_approvals.spending(
                state.cursor, lambda: runtime.paused.cursor if runtime.paused else None
            ):
                await self._take_step(state, ctx)

    async def on_checkpoint_save(self) -> dict[str, Any]:
        paused = self.runtime.paused
        return {"paused": paused.to_dict()} if paused and self._is_first else {}

    async def on_checkpoint_restore(self, state: dict[str, Any]) -> None:
        if self._is_first:
            self.runtime.reset()
            self.runtime.paused = self._load(state["paused"]) if state else None

    @property
    def _call(self) -> RunCall:
        return self.runtime.slot.call or RunCall(self.runtime.request_data, is_plain=True)

    async def _take_step(self, state: State, ctx: Context) -> None:
        self.runtime.is_advancing = True
        try:
            await self.advance(state, ctx)
        finally:
            self.runtime.is_advancing = False

    def _load(self, data: dict[str, Any]) -> State:
        """The state in a checkpoint, whose signature does not cover nested work."""
        state = (RunState if "turns" in data else GraphState).from_dict(data)
        self.runtime.check_fit(state)
        return state

    def _context(self, state: State, ctx: Context) -> RunContext:
        call = self._call
        turns = OutputTurns(ctx) if call.is_plain else None

        def reporter(place: TurnPlace, earlier: OpenTurn) -> Reporter:
            if turns is not None:
                is_hidden = place.parent or (call.shows_only_public and not place.is_public)
                return Reporter() if is_hidden else OutputReporter(turns, place.agent_id)
            return EventReporter(ctx, place, earlier) if call.streams_events else Reporter()

        return self.runtime.context(state, call.tool_kwargs, reporter)

    async def _result(self, state: State, stop: Stop, ctx: Context) -> tuple[WorkflowResult, Stop]:
        """The result, and why the run stops. A guard on the result's `text` may change that."""
        if stop.reason is StopReason.REFUSED:
            return refused_result(state, stop, self.runtime.engine), stop
        result = result_of(state, stop)
        if not self.runtime.guards.output or result._has_public_text:
            return result, stop
        guard = OutputGuard(result._answering_turns[-1].agent_id, self._context(state, ctx))
        try:
            return replace(result, _guarded_text=await guard.apply(result.text)), stop
        except StopSignal as signal:
            if stop.reason not in RESUMABLE:  # Else the run may still reach an answer that passes.
                stop = signal.stop
        if stop.reason is StopReason.REFUSED:
            return refused_result(state, stop, self.runtime.engine), stop
        return replace(result_of(state, stop), _answer_at=()), stop

    async def _end(self, state: State, stop: Stop, ctx: Context) -> None:
        call = self._call
        call.result, stop = await self._result(state, stop, ctx)
        call.stop = stop
        if stop.failure:
            raise WorkflowRunError(stop.failure.message, call.result) from stop.failure.error
        call.shortfall = stop.shortfall(is_endless=self.runtime.engine.is_endless)
        if call.is_plain and (why := call.shortfall or stop.guard_message) is not None:
            # A plain run has no result that could say so.
            await ctx.add_event(WorkflowEvent.warning(f"The run ended as {stop.reason}: {why}"))
        # A run function's result carries the pause, so then the workflow keeps nothing.
        if stop.reason in WAITING and call.is_plain:
            self.runtime.paused = state
            for request in _open_requests(state):
                response_type = Content if isinstance(request, Content) else object
                # A copy, because a caller may edit the arguments in place.
                await ctx.request_info(deepcopy(request), response_type, request_id=request.id)


def runtime_of(workflow: Workflow) -> WorkflowRuntime:
    start = workflow.get_start_executor() if isinstance(workflow, Workflow) else None
    if not isinstance(start, BaseExecutor):
        problem = f"Expected a workflow that a WorkflowFactory built, not {workflow!r}"
        if not isinstance(workflow, Workflow):
            problem += "; to run one agent, use factory.create_sequential_workflow(the_agent)"
        raise TypeError(problem)
    return start.runtime


def _open_requests(state: State) -> list[Content | Question]:
    approvals = (each for _, turn in all_open_turns(state.cursor) for each in turn.undecided)
    return [*approvals, *questions_of(state.cursor)]
