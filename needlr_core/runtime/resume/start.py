"""Makes the state that a run starts from, out of an earlier result and what is new."""

from collections.abc import Mapping
from dataclasses import replace

from agent_framework import Content, Message

from ...controls import Decision
from ...errors import ConflictError
from ...records import UNKNOWN_COST, Question
from ..result import State, WorkflowResult
from ..state.cursor import Cursor
from ..state.transcript import entries_of
from ..state.unfinished import reminders_after
from ..state.waiting import abandoned_messages, questions_of
from ..stop import ABRUPT
from ..subworkflow import participants_in
from ..turns.behaviours import Behaviours
from ..turns.engine import Engine
from ..turns.person import Person
from .answers import Answers, answer_in
from .fit import check_fit, check_open_turns


def state_for_message(
    engine: Engine, previous: WorkflowResult, prompt: tuple[Message, ...], behaviours: Behaviours
) -> State:
    """Continue the conversation with `prompt`, unless it is the answer that the run waits for."""
    if question := _question_for_a_message(engine, previous, behaviours):
        return resumed_state(engine, previous, {}, {question.id: answer_in(prompt, question)})
    cursor = previous._cursor
    abandoned = abandoned_messages(cursor) if isinstance(cursor, Cursor) else ()
    reminders = reminders_after(previous.turns, cursor, len(previous.history))
    history = (*previous.history, *abandoned, *reminders, *prompt)
    state = engine.begin(history, prompt, _current_speaker(previous))
    return state.with_sessions(previous._sessions).with_states(previous._states)


def state_for_plain_run(engine: Engine, messages: tuple[Message, ...]) -> State:
    """Start a `workflow.run`. From `as_agent()`, the messages may begin with earlier turns."""
    speakers = [entry.speaker for entry in entries_of(messages)]
    last = max((position for position, speaker in enumerate(speakers) if speaker), default=None)
    if last is None:
        return engine.begin(messages, messages)
    return engine.begin(messages, messages[last + 1 :] or messages, speakers[last])


def resumed_state(
    engine: Engine,
    previous: WorkflowResult,
    decisions: Mapping[str, Decision],
    answers: Mapping[str, object],
) -> State:
    """Go on with the run of `previous`, after a pause, a failure or a limit."""
    state = engine.resume(previous.history, previous.turns, previous._cursor)
    check_fit(engine, state)
    return answered_state(engine, state, decisions, answers)


def ready_for_prices(state: State, previous: WorkflowResult) -> State:
    """The state, with an unknown cost if its calls had no prices and left no tokens."""
    usage = previous.usage
    if usage.cost is not None or usage._unpriced or not state.cursor.counts.model_calls:
        return state
    return state.with_open_turns(lambda _, turn: replace(turn, usage=turn.usage + UNKNOWN_COST))


def answered_state(
    engine: Engine,
    state: State,
    decisions: Mapping[str, Decision | Content],
    answers: Mapping[str, object],
) -> State:
    """Put the decisions and answers into the open turns that wait for them."""
    if not (decisions or answers):
        return state
    answering = {asked.agent_id for asked in questions_of(state.cursor) if asked.id in answers}
    if answering & user_ids(engine):
        state = state.with_states(state.cursor.states)
    state = state.with_open_turns(Answers(participants_in(engine), decisions, answers).apply)
    if decisions:  # Only now is it known which calls are to run.
        check_open_turns(engine, state.cursor)
    return state


def user_ids(engine: Engine) -> set[str]:
    return {
        agent_id
        for agent_id, participant in participants_in(engine)
        if isinstance(participant, Person) and participant.is_user
    }


def _question_for_a_message(
    engine: Engine, previous: WorkflowResult, behaviours: Behaviours
) -> Question | None:
    """The question that a plain message answers. With None, the message starts a new run."""
    questions = () if previous.pending else previous.questions
    if not behaviours.answers_only_the_user:
        return questions[0] if len(questions) == 1 else None
    # Asked of the declarations, because older pauses do not say who the user is.
    people = {
        agent_id: participant
        for agent_id, participant in (participants_in(engine) if questions else ())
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
