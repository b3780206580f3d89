"""Shows the visits of a graph to Agent Framework's tools, and saves checkpoints between them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from agent_framework import WorkflowErrorDetails, WorkflowEvent, WorkflowMessage

from ..result import State
from ..turns.engine import Observer
from .adapter import WorkflowAdapter
from .plain_run import Context

# Each checkpoint holds the whole run. Within a large map, one is saved only when the run has grown
# by this share, so that all of them together stay a few times the size of the last.
_GROWTH_BETWEEN_CHECKPOINTS = 0.25


@dataclass
class _Activity:
    """The visits of one node that overlap."""

    running: int = 0
    texts: list[str] = field(default_factory=list)
    error: BaseException | None = None


class GraphObserver(Observer):
    def __init__(
        self, workflow: WorkflowAdapter, ctx: Context, visits: int, *, reports_visits: bool
    ) -> None:
        self._workflow = workflow
        self._ctx = ctx
        self._reports_visits = reports_visits
        self._activity: dict[str, _Activity] = {}
        self._saved = self._visits = visits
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

    async def progressed(self, state: Callable[[], State], *, is_milestone: bool) -> None:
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
