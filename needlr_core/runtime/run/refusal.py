"""The result of a run that a guard or middleware refused."""

from collections.abc import Sequence
from dataclasses import replace

from agent_framework import Message

from ...records import Turn
from ..result import State, WorkflowResult, result_of
from ..resume.start import user_ids
from ..state import codec
from ..state.cursor import StoredSessions
from ..state.messages import tool_calls_of
from ..state.waiting import all_open_turns
from ..stop import Stop
from ..turns.engine import Engine


def refused_result(
    state: State, stop: Stop, engine: Engine, earlier_sessions: StoredSessions
) -> WorkflowResult:
    """A result with no answer, which forgets the user's message unless a tool has run since.

    That message is the user's latest turn, or else the one that began the run. The history goes
    back to before it, and the sessions of context providers go back to `earlier_sessions`.
    The shared states go back too.
    """
    result = result_of(state, stop)
    users = user_ids(engine)
    turns = result.turns
    last = max((at for at, turn in enumerate(turns) if turn.agent_id in users), default=-1)
    message, turns_since = turns[last] if last >= 0 else None, turns[last + 1 :]
    speakers = [state.speaker]
    if not _has_tool_run(state, turns_since):
        history = result.history[: _position_of(message, state)]
        result = replace(
            result, history=history, _sessions=earlier_sessions, _states=state.cursor.earlier_states
        )
        speakers = [*(turn.agent_id for turn in turns_since if turn.parent is None), *speakers]
    return replace(result, _answer_at=(), _speaker=speakers[0])


def _has_tool_run(state: State, turns: Sequence[Turn]) -> bool:
    return any(turn.tool_calls for turn in turns) or any(
        tool_calls_of(turn.messages, (), turn.denied, turn.edits, turn.call_times)
        for _, turn in all_open_turns(state.cursor)
    )


def _position_of(users_turn: Turn | None, state: State) -> int:
    """Where the history has the user's message. It has no turn of a graph or of nested work."""
    history, message = state.history, state.cursor.prompt
    if users_turn is not None:
        said = (at for at, item in enumerate(history) if item.author_name == users_turn.agent_id)
        is_in_history = state.speaker is not None and users_turn.parent is None
        return max(said, default=len(history)) if is_in_history else len(history)
    starts = reversed(range(len(history) - len(message) + 1))
    return next((at for at in starts if _begins_with(history, at, message)), len(history))


def _begins_with(history: Sequence[Message], start: int, message: Sequence[Message]) -> bool:
    return all(codec.are_equal(history[start + at], part) for at, part in enumerate(message))
