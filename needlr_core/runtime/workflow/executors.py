"""The executors through which Agent Framework's runner asks a `Run` for its steps.

Checkpoints hash the `__module__` and the name of each executor, so neither may ever change.
"""

from copy import deepcopy
from typing import Any, cast

from agent_framework import (
    CheckpointStorage,
    Content,
    Executor,
    Message,
    WorkflowEvent,
    WorkflowMessage,
    handler,
    register_checkpoint_type,
    response_handler,
)
from pydantic import BaseModel

from ...records import Question
from ...topology.topology import Topology
from .. import maf_internals
from ..conversation.engine import Conversation
from ..conversation.routing import Routing
from ..graph.graph import Graph
from ..result import State
from ..resume.fit import check_fit
from ..resume.start import answered_state, resumed_state, state_for_plain_run
from ..run.arguments import check_arguments
from ..run.built import BuiltWorkflow
from ..run.owner import Run
from ..state.run_state import GraphState, RunState
from ..state.waiting import all_open_turns, questions_of
from ..stop import WAITING, Stop
from .adapter import WorkflowAdapter
from .graph_observer import GraphObserver
from .plain_run import Context, OutputTurns, PlainRun

register_checkpoint_type(Question)


class BaseExecutor(maf_internals.QuickExecutor):
    """Starts, pauses and ends a plain run, in the same way for both engines."""

    workflow: WorkflowAdapter

    async def advance(self, run: Run, state: State, ctx: Context) -> None:
        """Do this executor's part of the run."""
        raise NotImplementedError

    @handler
    async def start(self, message: str | Message | list[Message] | BaseModel, ctx: Context) -> None:
        prompt = check_arguments(message)
        run = cast(PlainRun, self.workflow.current_run)
        self._reset()
        if run.retries:
            run.earlier_usage = run.retries.usage
            await self._take_step(resumed_state(run.built.engine, run.retries, {}, {}), ctx)
        else:
            state = state_for_plain_run(run.built.engine, prompt)
            await self._take_step(state.with_states(dict(run.first_states)), ctx)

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
        workflow, state = self.workflow, self.workflow.paused
        if state is None or all(request.id != waiting.id for waiting in _open_requests(state)):
            noun = "Question" if answers else "Approval"
            raise ValueError(f"{noun} {request.id} belongs to a run that a new message replaced.")
        state = answered_state(workflow.built.engine, state, decisions, answers)
        cast(PlainRun, workflow.current_run).earlier_usage = state.usage
        workflow.paused = state if _open_requests(state) else None
        if workflow.paused is None:  # A checkpoint of a pause can be continued twice too.
            with workflow.built.spent_approvals.spending(
                state.cursor, lambda: workflow.paused.cursor if workflow.paused else None
            ):
                await self._take_step(state, ctx)

    async def on_checkpoint_save(self) -> dict[str, Any]:
        paused = self.workflow.paused
        return {"paused": paused.to_dict()} if paused and self._is_first else {}

    async def on_checkpoint_restore(self, state: dict[str, Any]) -> None:
        if self._is_first:
            self._reset()
            self.workflow.paused = self._load(state["paused"]) if state else None

    @property
    def _is_first(self) -> bool:
        return self.id == self.workflow.start_executor_id

    def _reset(self) -> None:
        self.workflow.paused = None
        self.workflow.built.engine.conditions.renew()

    def _load(self, data: dict[str, Any]) -> State:
        """Read a checkpoint's state, and check it. Agent Framework does not check nested work."""
        state = (RunState if "turns" in data else GraphState).from_dict(data)
        check_fit(self.workflow.built.engine, state)
        return state

    async def _take_step(self, state: State, ctx: Context) -> None:
        run = self.workflow.current_run
        run.built.check_request_data(run.request_data)
        if isinstance(run, PlainRun):
            run.outputs = OutputTurns(ctx)
        self.workflow.is_advancing = True
        try:
            await self.advance(run, state, ctx)
        finally:
            self.workflow.is_advancing = False

    async def _end(self, run: Run, stop: Stop, ctx: Context) -> None:
        self.workflow.forget_plain_run()
        stop = await run.finish(stop)
        if not isinstance(run, PlainRun):  # The result of a run function carries all the rest.
            return
        if (why := run.shortfall or stop.guard_message) is not None:
            await ctx.add_event(WorkflowEvent.warning(f"The run ended as {stop.reason}: {why}"))
        if stop.reason in WAITING:
            state = self.workflow.paused = run.state
            for request in _open_requests(state):
                response_type = Content if isinstance(request, Content) else object
                # A copy, because a caller may edit the arguments in place.
                await ctx.request_info(deepcopy(request), response_type, request_id=request.id)


class TurnExecutor(BaseExecutor):
    """A node of a conversation. It takes one step, and passes the run to the next speaker."""

    __module__ = "needlr_core.runtime.executor"

    def __init__(self, node_id: str, routing: Routing) -> None:
        super().__init__(node_id)
        self._routing = routing

    async def advance(self, run: Run, state: State, ctx: Context) -> None:
        state = cast(RunState, state)
        if state.cursor.node_id != self.id:  # A resumed run gets there along the declared edges.
            hop = self._routing.step_towards(self.id, state.cursor.node_id)
            await ctx.send_message(state, target_id=hop)
            return
        run.move_to(state)
        stop = await run.step()
        state = cast(RunState, run.state)
        if stop is None:
            await ctx.send_message(state, target_id=state.cursor.node_id)
            return
        if stop.failure:  # Else the latest checkpoint would repeat the turn's tool calls.
            message = WorkflowMessage(state, ctx.get_source_executor_id(), target_id=self.id)
            await self.workflow.save_checkpoint(message, self.workflow.get_last_checkpoint_id())
        await self._end(run, stop, ctx)


class GraphExecutor(BaseExecutor):
    """Runs a whole graph. In the runner's supersteps, each branch would wait for the slowest."""

    __module__ = "needlr_core.runtime.graph_executor"

    async def advance(self, run: Run, state: State, ctx: Context) -> None:
        visits, is_plain = len(cast(GraphState, state).cursor.visits), isinstance(run, PlainRun)
        observer = GraphObserver(self.workflow, ctx, visits, reports_visits=is_plain)
        run.move_to(state)
        stop = await run.step(observer)
        assert stop is not None
        if stop.failure:  # Agent Framework saves no checkpoint after a failure.
            await observer.progressed(lambda: run.state, is_milestone=True)
        await self._end(run, stop, ctx)


class NodeExecutor(Executor):
    """Stands for a node of a graph in diagrams and DevUI. It handles no message."""

    __module__ = "needlr_core.runtime.graph_executor"

    def __init__(self, node_id: str) -> None:
        super().__init__(node_id, defer_discovery=True)


def workflow_of(
    topology: Topology, built: BuiltWorkflow, storage: CheckpointStorage | None
) -> WorkflowAdapter:
    """The Agent Framework workflow, with an executor for each node and the declared edges."""
    executors: list[Executor]
    if isinstance(built.engine, Graph):
        incoming, start_id = built.engine.plan.shape.incoming, "start"
        while start_id in incoming:
            start_id += "_"
        executors = [GraphExecutor(start_id), *map(NodeExecutor, incoming)]
        edges = [(start_id, node_id) for node_id, sources in incoming.items() if not sources]
        edges += [(edge.source, edge.target) for edge in topology.edges]
    else:
        routing = cast(Conversation, built.engine).routing
        executors = [TurnExecutor(node_id, routing) for node_id in routing.nodes]
        edges = [(node, target) for node, targets in routing.edges.items() for target in targets]
    name = f"{topology.name} {topology.kind.noun}"
    workflow = maf_internals.new_workflow(WorkflowAdapter, name, executors, edges, storage)
    workflow.attach(built, storage)
    for executor in executors:
        if isinstance(executor, BaseExecutor):
            executor.workflow = workflow
    return workflow


def _open_requests(state: State) -> list[Content | Question]:
    approvals = (request for _, turn in all_open_turns(state.cursor) for request in turn.undecided)
    return [*approvals, *questions_of(state.cursor)]
