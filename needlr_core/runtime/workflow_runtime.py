"""What the executors of one workflow share, and how a run of it begins or goes on."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agent_framework import Content, Message

from ..controls import Decision, Limits
from ..errors import ConflictError
from ..records import Question
from .graph.graph import Graph
from .guards import Guards
from .result import State, WorkflowResult
from .resume.answers import Answers, answer_in
from .resume.fit import check_open_turns, check_outputs
from .resume.spent_approvals import SpentApprovals
from .state.cursor import Cursor, OpenTurn
from .state.labels import Labels
from .state.reminders import Reminders, reminders_after
from .state.transcript import entries_of
from .state.waiting import abandoned_messages
from .stop import ABRUPT
from .subworkflow import Engine, engines_in
from .turns.context import Host, Reporter, RunContext, TurnPlace
from .turns.person import Person
from .turns.sessions import Sessions
from .turns.tally import Tally
from .workflow.run_call import RunCallSlot


@dataclass
class WorkflowRuntime:
    engine: Engine
    limits: Limits
    guards: Guards
    spent_approvals: SpentApprovals
    is_checkpointed: bool
    host: Host = field(default_factory=Host)
    slot: RunCallSlot = field(default_factory=RunCallSlot)
    paused: State | None = None
    """Set while a plain run waits for the answers to its `request_info` events."""
    plain_request_data: Mapping[str, Any] = field(default_factory=dict)
    """What the latest `workflow.run` was given as `function_invocation_kwargs`."""
    spent_seconds: float = 0
    """Set by a host on which one run takes several calls of a run function."""
    is_advancing: bool = False
    """An executor is at work. It goes on for a moment after its stream was dropped unclosed."""
    _deadline: float | None = None

    @property
    def request_data(self) -> Mapping[str, Any]:
        return self.slot.call.tool_kwargs if self.slot.call else self.plain_request_data

    @cached_property
    def _labels(self) -> Labels:
        speakers: list[str] = []
        for _, engine in engines_in(self.engine):
            speakers += engine.participants
            speakers += engine.plan.functions if isinstance(engine, Graph) else ()
        return Labels(speakers)

    def reset(self) -> None:
        self.paused = None
        self.engine.conditions.renew()

    def restart_clock(self) -> None:
        """The time starts with the next step, as there may be no event loop yet."""
        self._deadline = None

    def context(
        self,
        state: State,
        tool_kwargs: Mapping[str, Any],
        reporter: Callable[[TurnPlace, OpenTurn], Reporter],
    ) -> RunContext:
        if self._deadline is None and (seconds := self.limits.seconds) is not None:
            self._deadline = asyncio.get_running_loop().time() + seconds - self.spent_seconds
        engine, tally = self.engine, Tally(state, self.limits, self._deadline)
        return RunContext(
            tool_kwargs,
            self.host,
            tally,
            reporter,
            engine.participants,
            engine.conditions,
            self.guards,
            Sessions(state.cursor.sessions),
            self._labels,
            Reminders.among(state.history),
        )

    def start(self, prompt: tuple[Message, ...], previous: WorkflowResult | None) -> State:
        """Start a run on `prompt`, unless it is the answer that `previous` waits for."""
        if previous is None:
            return self.engine.begin(prompt, prompt)
        self.spent_approvals.check(previous._cursor)
        if question := self._question_for_a_message(previous):
            return self.resume(previous, {}, {question.id: answer_in(prompt, question)})
        cursor = previous._cursor
        abandoned = abandoned_messages(cursor) if isinstance(cursor, Cursor) else ()
        reminders = reminders_after(previous.turns, cursor, len(previous.history))
        history = (*previous.history, *abandoned, *reminders, *prompt)
        state = self.engine.begin(history, prompt, _current_speaker(previous))
        return state.with_sessions(previous._sessions)

    def _question_for_a_message(self, previous: WorkflowResult) -> Question | None:
        """The question that a plain message answers. With None, the message starts a new run."""
        questions = () if previous.pending else previous.questions
        if not self.host.behaviours.answers_only_the_user:
            return questions[0] if len(questions) == 1 else None
        # Asked of the declarations, because older pauses do not say who the user is.
        people = {
            agent_id: participant
            for _, engine in (engines_in(self.engine) if questions else ())
            for agent_id, participant in engine.participants.items()
            if isinstance(participant, Person)
        }
        # Nobody could answer for a person who has left the workflow.
        waiting = [question for question in questions if question.agent_id in people]
        for_user = [question for question in waiting if people[question.agent_id].is_user]
        if waiting and not for_user:
            names = ", ".join(dict.fromkeys(question.agent_id for question in waiting))
            raise ConflictError(
                f"The run waits for {names}, and a plain message answers only a person "
                "declared with @human(is_user=True). Give the answer in `answers`."
            )
        return for_user[0] if len(for_user) == 1 and len(waiting) == len(questions) else None

    def resume(
        self,
        previous: WorkflowResult,
        decisions: Mapping[str, Decision],
        answers: Mapping[str, object],
    ) -> State:
        state = self.engine.resume(previous.history, previous.turns, previous._cursor)
        self.check_fit(state)
        return self.answered(state, decisions, answers)

    def check_fit(self, state: State) -> None:
        """Raise `WorkflowChangedError` if a stored run could not go on in this workflow."""
        check_open_turns(self.engine, state.cursor)
        check_outputs(self.engine, state.all_turns)

    def answered(
        self,
        state: State,
        decisions: Mapping[str, Decision | Content],
        answers: Mapping[str, object],
    ) -> State:
        if not (decisions or answers):
            return state
        everyone = (
            each for _, engine in engines_in(self.engine) for each in engine.participants.items()
        )
        state = state.with_open_turns(Answers(everyone, decisions, answers).apply)
        if decisions:  # Only now is it known which calls are to run.
            check_open_turns(self.engine, state.cursor)
        return state

    def start_plain(self, messages: tuple[Message, ...]) -> State:
        """Start a `workflow.run`. From `as_agent()`, the messages may begin with earlier turns."""
        speakers = [entry.speaker for entry in entries_of(messages)]
        last = max((position for position, each in enumerate(speakers) if each), default=None)
        if last is None:
            return self.engine.begin(messages, messages)
        return self.engine.begin(messages, messages[last + 1 :] or messages, speakers[last])

    def check_responses(self, responses: Mapping[str, object]) -> None:
        """Before Agent Framework takes them, because it then forgets their requests."""
        if self.paused is not None:
            decisions = {
                key: value for key, value in responses.items() if isinstance(value, Content)
            }
            self.answered(self.paused, decisions, responses)

    def check_request_data(self, given: Mapping[str, Any]) -> None:
        self.guards.check_request_data(given)
        for _, engine in engines_in(self.engine):
            if isinstance(engine, Graph):
                engine.check_request_data(given)


def _current_speaker(previous: WorkflowResult) -> str | None:
    """The agent that had the conversation when the run stopped."""
    cursor = previous._cursor
    if isinstance(cursor, Cursor) and not cursor.awaits_conditions:
        return cursor.agent_id
    if previous.stop_reason in ABRUPT and previous.stopped_by:
        return previous._speaker or previous.stopped_by.agent_id
    if not previous.turns:
        return None
    return previous.turns[-1].handoff_to or previous.turns[-1].agent_id
