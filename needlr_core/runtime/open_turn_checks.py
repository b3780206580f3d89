"""Refuses a stored run whose unfinished turns no longer fit the declarations, at any depth."""

from .agent.participant import AgentParticipant
from .person import Person
from .state.cursor import Cursor, InnerRun, Ledger, OpenTurn
from .subworkflow import Engine, Subworkflow


def check_open_turns(engine: Engine, cursor: Cursor | Ledger) -> None:
    """Raise `ValueError`. Found only in the run, a misfit could drop a call that was approved."""
    for agent_id, turn in cursor.open_turns():
        _check_turn(engine, agent_id, turn)


def _check_turn(engine: Engine, agent_id: str, turn: OpenTurn) -> None:
    participant = engine.participants.get(agent_id)
    if turn.inner:
        if not isinstance(participant, Subworkflow):
            raise _misfit(f"{agent_id}, which is no longer a subworkflow")
        _check_inner_run(agent_id, participant.engine, turn.inner)
    elif turn.question:
        if not isinstance(participant, Person):
            raise _misfit(f"the turn of {agent_id}, who is no longer a person")
    elif turn.messages or turn.requests:
        if not isinstance(participant, AgentParticipant):
            raise _misfit(f"the turn of {agent_id}, which is no longer an agent")
        for each in turn.delegations:
            if each.turn is None and each.target not in participant.delegates.targets.values():
                raise _misfit(f"{each.target}, which is no longer a delegate of {agent_id}")
            _check_turn(engine, each.target, each.open_turn)


def _check_inner_run(agent_id: str, engine: Engine, inner: InnerRun) -> None:
    try:
        engine.resume(inner.history, inner.turns, inner.cursor)
        check_open_turns(engine, inner.cursor)
    except ValueError as error:
        raise ValueError(f"The subworkflow {agent_id} has changed. {error}") from error


def _misfit(place: str) -> ValueError:
    return ValueError(
        f"That run stopped in {place}. Use the workflow as it was, or give a new message."
    )
