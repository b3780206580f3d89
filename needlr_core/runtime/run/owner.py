"""`Run`, which owns one call of a workflow from its arguments to its result."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from agent_framework import Message, Workflow
from agent_framework.observability import OtelAttr, create_workflow_span

from ...controls import Decision
from ...records import StopReason
from .. import maf_internals
from ..events import RunEvent, RunFinished
from ..result import State, WorkflowResult, WorkflowRunError, result_of
from ..resume.start import ready_for_prices, resumed_state, state_for_message
from ..state.cursor import OpenTurn, StoredSessions
from ..state.unfinished import Reminders
from ..stop import RESUMABLE, Failure, Stop, StopSignal
from ..turns.context import Reporter, RunContext, TurnPlace
from ..turns.engine import NO_OBSERVER, Observer, Stepper
from ..turns.output_guard import OutputGuard
from ..turns.saver import Saver
from ..turns.sessions import Sessions
from ..turns.shared_states import SharedStates
from ..turns.tally import Tally
from .arguments import MessageInput, check_arguments, models_in
from .built import BuiltWorkflow
from .declared_workflow import DeclaredWorkflow, TypedWorkflow
from .refusal import refused_result
from .stream import EventReporter, EventStream
from .watchers import watched_run

Save = Callable[[WorkflowResult], Awaitable[None]]
"""Keeps a snapshot of a run, in place of the one before."""

_INTERRUPTED = Stop(
    StopReason.FAILED, failure=Failure("The run was interrupted.", asyncio.CancelledError())
)


class FactoryWorkflow(maf_internals.AdmitsInput, DeclaredWorkflow):
    """What a `Run` needs from the `Workflow` that a factory returns."""

    built: BuiltWorkflow
    is_checkpointed: bool
    """Whether it was built with a `checkpoint_storage`."""

    def reserved_for(self, run: "Run") -> AbstractContextManager[None]:
        """Refuse all other runs for a while. Raises `WorkflowException` if one is under way."""
        raise NotImplementedError

    async def run_with_checkpoints(self, run: "Run") -> None:
        """Let Agent Framework ask for the steps of the run, so that it saves one after each."""
        raise NotImplementedError


def from_factory(workflow: object) -> FactoryWorkflow:
    """The same workflow. Raises `TypeError` if no factory built it."""
    if not isinstance(workflow, FactoryWorkflow):
        problem = f"Expected a workflow that a WorkflowFactory built, not {workflow!r}"
        if not isinstance(workflow, Workflow):
            problem += "; to run one agent, use factory.create_sequential_workflow(the_agent)"
        raise TypeError(problem)
    return workflow


class Run:
    """One call of a workflow.

    A run function calls `begin`, and then reads `events`, which takes the steps. Under Agent
    Framework's runner, the executors call `move_to`, `step` and `finish`.

    `save` gets a snapshot before anything runs, around each tool call and function, and after
    each turn. Its calls never overlap, and are over when `events` ends. It does not get the
    final result. If it fails, the run is aborted with its error.
    """

    def __init__(
        self,
        workflow: TypedWorkflow,
        request_data: Mapping[str, Any] | None,
        *,
        streams: bool = False,
        save: Save | None = None,
    ) -> None:
        self._workflow = from_factory(workflow)
        self.built = self._workflow.built
        self.request_data = request_data or {}
        self.prompt: tuple[Message, ...] = ()
        """The new messages, as the input guards passed them."""
        self.result: WorkflowResult | None = None
        self.stop: Stop | None = None
        """Why the run stopped. `finish` sets it, with the result."""
        self._streams = streams
        self._stream = EventStream()
        self._stepper: Stepper | None = None
        self._deadline: float | None = None
        self._earlier_sessions: StoredSessions = {}
        self._saver = Saver(lambda: save(self.snapshot()), self.abort) if save else None
        self._sessions: Sessions | None = None
        """Those of the latest step. None until a step has begun."""
        self._task: asyncio.Task[None] | None = None
        self._abort_error: BaseException | None = None

    @property
    def state(self) -> State:
        """Where the run stands now, which is what a cancellation would leave."""
        return self._stepper.state if self._stepper else self._first_state

    @property
    def has_begun(self) -> bool:
        """Whether it has begun a step."""
        return self._sessions is not None

    def snapshot(self) -> WorkflowResult:
        """The work so far as a failed run that can be resumed, with open calls interrupted."""
        result = result_of(self.state, _INTERRUPTED)
        if self._sessions and (sessions := self._sessions.with_open_turns):
            cursor = result._cursor and replace(result._cursor, sessions=sessions)
            result = replace(result, _cursor=cursor, _sessions=sessions)
        if self.built.guards.output and not result._has_public_text:
            return replace(result, _answer_at=())
        return result

    def listen(self, listener: Callable[[RunEvent], None]) -> None:
        """Report each event of a turn at once, so before any save that has the turn."""
        self._stream.listener = listener

    def abort(self, error: BaseException) -> None:
        """Cancel the run and save nothing more. `events` then raises this error."""
        if self._abort_error:
            return
        self._abort_error = error
        if self._saver:
            self._saver.close()
        if self._task:
            self._task.cancel()

    async def begin(
        self,
        message: MessageInput | None = None,
        previous: WorkflowResult | None = None,
        decisions: Mapping[str, Decision] | None = None,
        answers: Mapping[str, object] | None = None,
    ) -> None:
        """Check a run function's arguments, pass them through the guards, and make the state."""
        built, request_data = self.built, self.request_data
        prompt = check_arguments(message, previous, decisions, request_data, answers)
        built.check_request_data(request_data)
        if not (previous and previous.questions):
            for model in models_in(message):
                built.engine.check_message(model)
        prompt = await built.guards.admit_messages(prompt, request_data, models_in(message))
        answers = await built.guards.admit_answers(answers or {}, request_data)
        if previous is None:
            state = built.engine.begin(prompt, prompt)
        elif prompt:
            built.spent_approvals.check(previous._cursor)
            state = state_for_message(built.engine, previous, prompt, built.host.behaviours)
        else:
            state = resumed_state(built.engine, previous, decisions or {}, answers)
            if built.prices:
                state = ready_for_prices(state, previous)
        self.move_to(state)
        self.prompt = prompt
        self._earlier_sessions = state.cursor.sessions

    async def events(self) -> AsyncGenerator[RunEvent, None]:
        """Run to the end, and yield the events. Closing the generator cancels the run."""
        built = self.built
        spending = built.spent_approvals.spending(self.state.cursor, lambda: self.state.cursor)
        with self._workflow.reserved_for(self), spending, watched_run(built.engine):
            built.engine.conditions.renew()
            task = self._task = asyncio.create_task(self._run_to_the_end())
            task.add_done_callback(lambda _: self._stream.end())
            try:
                while event := await self._stream.next_event():
                    yield event
            except BaseException:
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)
                raise
            finally:
                self._task = None
                if self._saver:
                    self._saver.close()
                    await self._saver.wait_for_last_write()
            if self._abort_error:
                await asyncio.gather(task, return_exceptions=True)
                raise self._abort_error
            task.result()
        assert self.result is not None
        if self.result._cursor is None:
            for event in self._stream.ends_of_open_turns():
                yield event
        yield RunFinished(result=self.result)

    def move_to(self, state: State) -> None:
        """Make the next step start from this state."""
        self.built.check_states(state.cursor.states)
        self._first_state, self._stepper = state, None
        self._reminders = Reminders.among(state.history)

    async def step(self, observer: Observer = NO_OBSERVER) -> Stop | None:
        """Take one step of the engine. Returns why the run stops, or None if it goes on."""
        await self._stream.wait_for_reader()
        state = self.state
        context = self._context(state)
        self._stepper = self.built.engine.stepper(state, context, observer)
        self._sessions = context.sessions
        stop = await self._stepper.step()
        if stop and stop.reason in RESUMABLE and not stop.failure:
            return context.tally.price_failure or stop
        return stop

    async def finish(self, stop: Stop) -> Stop:
        """Make the result, and return the final stop. Raises `WorkflowRunError` for a failure."""
        result, self.stop = await self._guarded_result(self.state, stop)
        self.result = self.built.with_answer(result)
        if failure := self.stop.failure:
            raise WorkflowRunError(failure.message, self.result) from failure.error
        return self.stop

    async def _run_to_the_end(self) -> None:
        workflow, task = self._workflow, asyncio.current_task()
        if self._saver:
            await self._saver.save()
        if workflow.is_checkpointed:
            await workflow.run_with_checkpoints(self)
            return
        with _span_of(workflow) as span:
            span.add_event(OtelAttr.WORKFLOW_STARTED)
            # Each step has its own task, so that its context variables do not reach the next.
            while (stop := await asyncio.create_task(self.step())) is None:
                if task and task.cancelling():  # A tool or middleware swallowed the cancellation.
                    raise asyncio.CancelledError
            await self.finish(stop)
            span.add_event(OtelAttr.WORKFLOW_COMPLETED)

    def _reporter(self, place: TurnPlace, earlier: OpenTurn) -> Reporter:
        return EventReporter(self._stream, place, earlier) if self._streams else Reporter()

    def _context(self, state: State) -> RunContext:
        built = self.built
        if self._deadline is None and (seconds := built.limits.seconds) is not None:
            self._deadline = asyncio.get_running_loop().time() + seconds - built.spent_seconds
        return RunContext(
            self.request_data,
            built.host,
            Tally(state, built.limits, self._deadline, built.prices),
            self._reporter,
            built.engine.participants,
            built.engine.conditions,
            built.engine.topology,
            built.guards,
            Sessions(state.cursor.sessions),
            SharedStates(state.cursor.states),
            built.labels,
            self._reminders,
            self._saver,
        )

    async def _guarded_result(self, state: State, stop: Stop) -> tuple[WorkflowResult, Stop]:
        """The result and the stop. A guard on the result's `text` may change both."""
        if stop.reason is not StopReason.REFUSED:
            result = result_of(state, stop)
            if not self.built.guards.output or result._has_public_text:
                return result, stop
            guard = OutputGuard(result._answering_turns[-1].agent_id, self._context(state))
            try:
                return replace(result, _guarded_text=await guard.apply(result.text)), stop
            except StopSignal as signal:
                if stop.reason not in RESUMABLE:  # Else it may still reach an answer that passes.
                    stop = signal.stop
        if stop.reason is StopReason.REFUSED:
            return refused_result(state, stop, self.built.engine, self._earlier_sessions), stop
        return replace(result_of(state, stop), _answer_at=()), stop


def _span_of(workflow: Workflow) -> AbstractContextManager[Any]:
    """The `invoke_workflow` span, as Agent Framework makes it for a plain run."""
    attributes: dict[str, str] = {
        OtelAttr.WORKFLOW_ID: workflow.id,
        OtelAttr.WORKFLOW_NAME: workflow.name,
    }
    if workflow.description:
        attributes[OtelAttr.WORKFLOW_DESCRIPTION] = workflow.description
    return create_workflow_span(OtelAttr.WORKFLOW_RUN_SPAN, attributes)
