"""The `Workflow` that a factory returns."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from agent_framework import (
    CheckpointStorage,
    Content,
    Executor,
    WorkflowAgent,
    WorkflowCheckpoint,
    WorkflowMessage,
)
from agent_framework.exceptions import WorkflowException

from .. import maf_internals
from ..arguments import check_arguments, check_request_keys, models_in
from ..workflow_runtime import WorkflowRuntime
from .as_agent import AnswerAgent

_logger = logging.getLogger(__name__)


class DeclaredWorkflow(maf_internals.AdmitsInput):
    """A real workflow, whose `as_agent()` gives the answer alone."""

    _runtime: WorkflowRuntime
    _built_storage: CheckpointStorage | None
    _run_storage: CheckpointStorage | None = None

    @classmethod
    def of(
        cls,
        name: str,
        executors: Sequence[Executor],
        edges: Iterable[tuple[str, str]],
        storage: CheckpointStorage | None,
        runtime: WorkflowRuntime,
    ) -> Self:
        workflow = maf_internals.new_workflow(cls, name, executors, edges, storage)
        workflow._runtime, workflow._built_storage = runtime, storage
        return workflow

    @property
    def current_storage(self) -> CheckpointStorage | None:
        """Where the run that is under way saves its checkpoints."""
        return self._built_storage if self._run_storage is None else self._run_storage

    async def save_checkpoint(self, message: WorkflowMessage, after: str | None) -> str | None:
        """Save a checkpoint from which the run goes on with this message, and return its id.

        Agent Framework saves its own only between steps, and none after a failure.
        """
        if (storage := self.current_storage) is None:
            return None
        checkpoint = WorkflowCheckpoint(
            self.name,
            self.graph_signature_hash,
            previous_checkpoint_id=after,
            messages={message.source_id: [message]},
        )
        try:
            return await storage.save(checkpoint)
        except Exception as error:  # As with Agent Framework's own checkpoints, the run goes on.
            _logger.warning("Could not save a checkpoint of %s: %s", self.name, error)
            return None

    def run(self, message: Any = None, **arguments: Any) -> Any:
        if refused := [name for name in ("client_kwargs", "tools") if arguments.get(name)]:
            raise TypeError(
                f"{self.name} takes no {' or '.join(refused)} for one run. "
                "Give each agent its tools and options through `configure`."
            )
        # Agent Framework must not get these, because it would store them in checkpoints.
        request_data = arguments.pop("function_invocation_kwargs", None)
        check_request_keys(request_data)
        if self._runtime.is_advancing:  # Its outputs would go to the new run.
            raise WorkflowException(
                f"{self.name} is already running. If you left its stream early, close that stream."
            )
        running = super().run(message, **arguments)
        if request_data is not None or message is not None or arguments.get("checkpoint_id"):
            self._runtime.plain_request_data = request_data or {}  # Responses alone keep the old.
        self._run_storage = arguments.get("checkpoint_storage")
        self._runtime.restart_clock()
        if arguments.get("checkpoint_id"):  # Those from the middle of a graph restore no executor.
            self._runtime.engine.conditions.renew()
        if message is not None:
            maf_internals.drop_unfinished_run(self)
        if (call := self._runtime.slot.call) and call.is_plain and arguments.get("stream"):
            call.stream = running
        return running

    async def _admit_message(self, message: Any) -> Any:
        runtime = self._runtime
        if not runtime.guards.input or runtime.slot.call:  # Such a call has run the guards.
            return message
        request_data = runtime.request_data
        runtime.check_request_data(request_data)
        prompt = check_arguments(message)
        return list(await runtime.guards.admit_messages(prompt, request_data, models_in(message)))

    async def _admit_responses(self, responses: Mapping[str, Any]) -> Mapping[str, Any]:
        runtime = self._runtime
        request_data = runtime.request_data
        runtime.check_request_data(request_data)
        answers = {key: value for key, value in responses.items() if not isinstance(value, Content)}
        admitted = {**responses, **await runtime.guards.admit_answers(answers, request_data)}
        runtime.check_responses(admitted)
        return admitted

    def as_agent(
        self, name: str | None = None, *, description: str | None = None, **settings: Any
    ) -> WorkflowAgent:
        return AnswerAgent(
            self,
            self._runtime.slot,
            self._runtime.guards,
            name=self.name if name is None else name,
            description=self.description if description is None else description,
            **settings,
        )
