"""A graph as an Agent Framework workflow.

Agent Framework's runner works in supersteps, so every branch would wait for the slowest one.
Instead, one executor runs our scheduler. The declared nodes and edges are in the workflow too, for
diagrams and DevUI, but no message travels along them.

Checkpoints hash the module and the names of these executors, so they may never change.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from agent_framework import (
    CheckpointStorage,
    Executor,
    Workflow,
    WorkflowErrorDetails,
    WorkflowEvent,
    WorkflowMessage,
)

from ..graph.graph import Graph, GraphObserver
from ..graph.scheduler import Scheduler
from ..result import State
from ..state.graph_state import GraphState
from ..turns.reporters import Context
from ..workflow_runtime import WorkflowRuntime
from .base_executor import BaseExecutor
from .declared_workflow import DeclaredWorkflow

# Each checkpoint holds the whole run. Within a large map, one is saved only when the run has grown
# by this share, so that all of them together stay a few times the size of the last.
_GROWTH_BETWEEN_CHECKPOINTS = 0.25


class GraphExecutor(BaseExecutor):
    """Runs the whole graph."""

    __module__ = "needlr_core.runtime.graph_executor"

    workflow: DeclaredWorkflow

    async def advance(self, state: State, ctx: Context) -> None:
        graph = self.runtime.engine
        assert isinstance(graph, Graph)
        assert isinstance(state, GraphState)
        self.runtime.check_request_data(self._call.tool_kwargs)
        observer = _Observer(self.workflow, ctx, state, reports_visits=self._call.is_plain)
        scheduler = Scheduler(graph, state, self._context(state, ctx), observer)
        self._call.latest_state = lambda: scheduler.state
        stop = await scheduler.run()
        if stop.failure:  # Agent Framework saves no checkpoint after a failure.
            await observer.progressed(lambda: scheduler.state, is_milestone=True)
        await self._end(scheduler.state, stop, ctx)


class NodeExecutor(Executor):
    """Stands for a declared node. It handles no message."""

    __module__ = "needlr_core.runtime.graph_executor"

    def __init__(self, node_id: str) -> None:
        super().__init__(node_id, defer_discovery=True)


@dataclass
class _Activity:
    """The visits of one node that overlap."""

    running: int = 0
    texts: list[str] = field(default_factory=list)
    error: BaseException | None = None


class _Observer(GraphObserver):
    """Tells Agent Framework's tools about the visits, and saves checkpoints during the run."""

    def __init__(
        self, workflow: DeclaredWorkflow, ctx: Context, state: GraphState, *, reports_visits: bool
    ) -> None:
        self._workflow = workflow
        self._ctx = ctx
        self._reports_visits = reports_visits
        self._activity: dict[str, _Activity] = {}
        self._saved = self._visits = len(state.cursor.visits)
        self._checkpoint_id = workflow.get_last_checkpoint_id()

    async def visit_started(self, node_id: str) -> None:
        if not self._reports_visits:
            return
        # DevUI follows one run of a node at a time, so items that overlap are reported as one.
        is_first = node_id not in self._activity
        self._activity.setdefault(node_id, _Activity()).running += 1
        if is_first:
            await self._ctx.add_event(WorkflowEvent.executor_invoked(node_id))

    async def visit_ended(
        self, node_id: str, text: str | None, error: BaseException | None
    ) -> None:
        if (activity := self._activity.get(node_id)) is None:
            return
        activity.running -= 1
        activity.texts += [] if text is None else [text]
        activity.error = activity.error or error
        if activity.running:
            return
        del self._activity[node_id]
        if activity.error is None:
            output = "\n".join(activity.texts) if activity.texts else None
            await self._ctx.add_event(WorkflowEvent.executor_completed(node_id, output))
        else:
            details = WorkflowErrorDetails(type(activity.error).__name__, f"{node_id} failed")
            await self._ctx.add_event(WorkflowEvent.executor_failed(node_id, details))

    async def progressed(self, state: Callable[[], GraphState], *, is_milestone: bool) -> None:
        workflow, storage = self._workflow, self._workflow.current_storage
        self._visits += 1
        has_grown = self._visits >= self._saved * (1 + _GROWTH_BETWEEN_CHECKPOINTS)
        if storage is None or not (is_milestone or has_grown):
            return
        # The state waits as a message to this executor, just as the run's first message did.
        source = self._ctx.get_source_executor_id()
        message = WorkflowMessage(state(), source_id=source, target_id=workflow.start_executor_id)
        if saved := await workflow.save_checkpoint(message, after=self._checkpoint_id):
            self._checkpoint_id, self._saved = saved, self._visits


def build_graph_workflow(
    graph: Graph, runtime: WorkflowRuntime, storage: CheckpointStorage | None
) -> Workflow:
    topology, incoming = graph.plan.topology, graph.plan.shape.incoming
    start_id = "start"
    while start_id in incoming:
        start_id += "_"
    start = GraphExecutor(start_id, runtime, is_first=True)
    edges = [(start_id, node_id) for node_id, sources in incoming.items() if not sources]
    edges += [(edge.source, edge.target) for edge in topology.edges]
    name = f"{topology.name} {topology.kind.noun}"
    executors = [start, *map(NodeExecutor, incoming)]
    start.workflow = DeclaredWorkflow.of(name, executors, edges, storage, runtime)
    return start.workflow
