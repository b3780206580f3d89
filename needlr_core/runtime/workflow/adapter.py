"""Fits a run to Agent Framework's `Workflow`. A factory returns this as a `DeclaredWorkflow`."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from agent_framework import (
    CheckpointStorage,
    Content,
    WorkflowAgent,
    WorkflowCheckpoint,
    WorkflowMessage,
)
from agent_framework.exceptions import WorkflowException

from .. import maf_internals
from ..result import State
from ..resume.start import answered_state
from ..run.arguments import check_arguments, check_request_keys, models_in
from ..run.built import BuiltWorkflow
from ..run.owner import FactoryWorkflow, Run
from .as_agent import AnswerAgent
from .plain_run import PlainRun

_logger = logging.getLogger(__name__)


class WorkflowAdapter(FactoryWorkflow):
    """A real workflow, whose `as_agent()` gives the answer alone."""

    paused: State | None = None
    """Set while a plain run waits for the answers to its `request_info` events."""
    is_advancing = False
    """An executor is at work. It goes on for a moment after its stream was dropped unclosed."""
    _reserved_run: Run | None = None
    _run_storage: CheckpointStorage | None = None

    def attach(self, built: BuiltWorkflow, storage: CheckpointStorage | None) -> None:
        self.built, self._built_storage = built, storage
        self.is_checkpointed = storage is not None
        self._plain_run = PlainRun(self, None)

    @property
    def current_run(self) -> Run:
        """The run of a run function or of `as_agent()`, or else that of `workflow.run`."""
        return self._reserved_run or self._plain_run

    @property
    def current_storage(self) -> CheckpointStorage | None:
        """Where the run that is under way saves its checkpoints."""
        return self._built_storage if self._run_storage is None else self._run_storage

    @contextmanager
    def reserved_for(self, run: Run) -> Iterator[None]:
        if self._reserved_run or maf_internals.is_running(self):
            raise self._already_running()
        if not isinstance(run, PlainRun):
            self._check_no_executor_works()
            self.paused = self._run_storage = None
        self._reserved_run = run
        try:
            yield
        finally:
            self._reserved_run = None

    async def run_with_checkpoints(self, run: Run) -> None:
        running = super().run(run.state, stream=True)
        maf_internals.drop_unfinished_run(self)
        async with running:
            async for _ in running:
                pass

    def forget_plain_run(self) -> None:
        """Let go of its state. Its request data stays, for the responses that may follow."""
        self._plain_run = PlainRun(self, self._plain_run.request_data)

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
        self._check_no_executor_works()
        if not isinstance(run := self.current_run, PlainRun):
            raise self._already_running()
        running = super().run(message, **arguments)
        if request_data is None and message is None and not arguments.get("checkpoint_id"):
            request_data = self._plain_run.request_data  # Responses alone keep the old.
        self._plain_run = PlainRun(self, request_data)
        self._run_storage = arguments.get("checkpoint_storage")
        if arguments.get("checkpoint_id"):  # Those from the middle of a graph restore no executor.
            self.built.engine.conditions.renew()
        if message is not None:
            maf_internals.drop_unfinished_run(self)
        if run is self._reserved_run:  # One run of `as_agent()` may call this twice.
            run.restart_clock()
            run.workflow_stream = running if arguments.get("stream") else None
        return running

    def as_agent(
        self, name: str | None = None, *, description: str | None = None, **settings: Any
    ) -> WorkflowAgent:
        return AnswerAgent(
            self,
            name=self.name if name is None else name,
            description=self.description if description is None else description,
            **settings,
        )

    def _already_running(self) -> WorkflowException:
        return WorkflowException(
            f"{self.name} is already running. Build a new workflow for each request."
        )

    def _check_no_executor_works(self) -> None:
        if self.is_advancing:  # Its outputs would go to the new run.
            raise WorkflowException(
                f"{self.name} is already running. If you left its stream early, close that stream."
            )

    async def _admit_message(self, message: Any) -> Any:
        guards, request_data = self.built.guards, self.current_run.request_data
        if not guards.input or self._reserved_run:  # Such a run has been through the guards.
            return message
        self.built.check_request_data(request_data)
        prompt = check_arguments(message)
        return list(await guards.admit_messages(prompt, request_data, models_in(message)))

    async def _admit_responses(self, responses: Mapping[str, Any]) -> Mapping[str, Any]:
        built, request_data = self.built, self.current_run.request_data
        built.check_request_data(request_data)
        decisions = {key: value for key, value in responses.items() if isinstance(value, Content)}
        answers = {key: value for key, value in responses.items() if key not in decisions}
        admitted = {**responses, **await built.guards.admit_answers(answers, request_data)}
        if self.paused is not None:  # Checked now, as Agent Framework then forgets the requests.
            answered_state(built.engine, self.paused, decisions, admitted)
        return admitted
