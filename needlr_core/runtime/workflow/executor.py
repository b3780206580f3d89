"""The executor of each node of a handoff, a chat or a pipeline.

Checkpoints hash the module and the name of `TurnExecutor`, so neither may ever change.
"""

from agent_framework import CheckpointStorage, Workflow, WorkflowMessage

from ..conversation.engine import Conversation, ConversationRun
from ..conversation.routing import Routing
from ..result import State
from ..state.run_state import RunState
from ..turns.reporters import Context
from ..workflow_runtime import WorkflowRuntime
from .base_executor import BaseExecutor
from .declared_workflow import DeclaredWorkflow


class TurnExecutor(BaseExecutor):
    """Takes one step of the conversation, and passes the run to the node that speaks next."""

    __module__ = "needlr_core.runtime.executor"

    workflow: DeclaredWorkflow

    async def advance(self, state: State, ctx: Context) -> None:
        conversation = self.runtime.engine
        assert isinstance(conversation, Conversation)
        assert isinstance(state, RunState)
        if state.cursor.node_id != self.id:  # A resumed run gets there along the declared edges.
            hop = conversation.routing.step_towards(self.id, state.cursor.node_id)
            await ctx.send_message(state, target_id=hop)
            return
        run = ConversationRun(conversation, state, self._context(state, ctx))
        self._call.latest_state = lambda: run.state
        if stop := await run.step():
            if stop.failure:
                await self._save_failed_turn(run.state, ctx)
            await self._end(run.state, stop, ctx)
        else:
            await ctx.send_message(run.state, target_id=run.state.cursor.node_id)

    async def _save_failed_turn(self, state: RunState, ctx: Context) -> None:
        """Else the latest checkpoint would be from before the turn, and repeat its tool calls."""
        message = WorkflowMessage(state, source_id=ctx.get_source_executor_id(), target_id=self.id)
        await self.workflow.save_checkpoint(message, after=self.workflow.get_last_checkpoint_id())


def build_conversation_workflow(
    name: str, routing: Routing, runtime: WorkflowRuntime, storage: CheckpointStorage | None
) -> Workflow:
    executors = [
        TurnExecutor(node_id, runtime, is_first=node_id == routing.first_node)
        for node_id in routing.nodes
    ]
    edges = [(source, target) for source, targets in routing.edges.items() for target in targets]
    name = f"{name} {routing.kind.noun}"
    workflow = DeclaredWorkflow.of(name, executors, edges, storage, runtime)
    for executor in executors:
        executor.workflow = workflow
    return workflow
