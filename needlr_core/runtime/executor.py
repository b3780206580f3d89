"""The executor of each node of a handoff, a chat or a pipeline.

Checkpoints hash the module and the name of `TurnExecutor`, so neither may ever change.
"""

from agent_framework import CheckpointStorage, Workflow

from .base_executor import BaseExecutor
from .conversation import Conversation, ConversationRun
from .declared_workflow import DeclaredWorkflow
from .reporters import Context
from .result import State
from .routing import Routing
from .state.run_state import RunState
from .workflow_runtime import WorkflowRuntime


class TurnExecutor(BaseExecutor):
    """Takes one step of the conversation, and passes the run to the node that speaks next."""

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
            await self._end(run.state, stop, ctx)
        else:
            await ctx.send_message(run.state, target_id=run.state.cursor.node_id)


def build_conversation_workflow(
    name: str, routing: Routing, runtime: WorkflowRuntime, storage: CheckpointStorage | None
) -> Workflow:
    executors = [
        TurnExecutor(node_id, runtime, is_first=node_id == routing.first_node)
        for node_id in routing.nodes
    ]
    edges = [(source, target) for source, targets in routing.edges.items() for target in targets]
    return DeclaredWorkflow.of(f"{name} {routing.kind.noun}", executors, edges, storage, runtime)
