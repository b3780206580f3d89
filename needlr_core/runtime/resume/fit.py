"""Refuses a stored run that no longer fits the declarations, at any depth."""

from collections.abc import Iterable

from pydantic import ValidationError

from ...errors import WorkflowChangedError
from ...records import Turn
from ..agent import approvals
from ..agent.turn import AgentParticipant
from ..result import State
from ..state.cursor import Cursor, InnerRun, Ledger, OpenTurn
from ..subworkflow import Subworkflow, graphs_in, participants_in
from ..turns.engine import Engine
from ..turns.person import Person
from ..values.value_type import ValueType


def check_fit(engine: Engine, state: State) -> None:
    """Raise `WorkflowChangedError` if a stored run could not go on in this engine."""
    check_open_turns(engine, state.cursor)
    _check_outputs(engine, state.all_turns)


def check_open_turns(engine: Engine, cursor: Cursor | Ledger) -> None:
    """Raise `WorkflowChangedError` if an unfinished turn could not go on as it was left."""
    for agent_id, turn in cursor.open_turns():
        _check_turn(engine, agent_id, turn)


def _check_outputs(engine: Engine, turns: Iterable[Turn]) -> None:
    """Raise `WorkflowChangedError` if the output of a finished turn no longer loads."""
    nodes = {key: node for _, graph in graphs_in(engine) for key, node in graph.plan.nodes.items()}
    types = {
        agent_id: participant.output_type
        for agent_id, participant in participants_in(engine)
        if isinstance(participant, AgentParticipant | Person | Subworkflow)
    } | {key: node.output_type for key, node in nodes.items()}
    for turn in turns:
        if (output_type := types.get(turn.agent_id)) is None:
            continue
        if turn._output is not None:
            _check_output(turn.agent_id, output_type, turn._output)
        elif turn.agent_id in nodes and turn.text and not (turn.handoff_to or turn._incomplete):
            raise _changed(f"That run holds text from {turn.agent_id}, which now has a type")


def _check_output(agent_id: str, output_type: ValueType, stored: str) -> None:
    try:
        output_type.load(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, (error.title, *fault["loc"])))
        raise _changed(
            f"The stored output of {agent_id} no longer loads ({place}: {fault['msg']})"
        ) from error


def _check_turn(engine: Engine, agent_id: str, turn: OpenTurn) -> None:
    participant = engine.participants.get(agent_id)
    if turn.inner:
        if not isinstance(participant, Subworkflow):
            raise _misfit(f"{agent_id}, which is no longer a subworkflow")
        _check_inner_run(agent_id, participant.engine, turn.inner)
    elif turn.question:
        if not isinstance(participant, Person):
            raise _misfit(f"the turn of {agent_id}, who is no longer a person")
    elif turn.requests and not turn.session:  # A function node asks whether to run again.
        if participant is not None:
            raise _misfit(f"{agent_id}, which is no longer a function")
    elif turn.messages or turn.requests:
        if not isinstance(participant, AgentParticipant):
            raise _misfit(f"the turn of {agent_id}, which is no longer an agent")
        _check_approved_calls(agent_id, participant, turn)
        for delegation in turn.delegations:
            target = delegation.target
            if delegation.turn is None and target not in participant.delegates.targets.values():
                raise _misfit(f"{target}, which is no longer a delegate of {agent_id}")
            _check_turn(engine, target, delegation.open_turn)


def _check_approved_calls(agent_id: str, participant: AgentParticipant, turn: OpenTurn) -> None:
    if not turn.requests or turn.undecided:
        return
    denied = approvals.denied_calls(turn)
    # Without stored flaws, arguments that the tool refuses may be the model's own mistake.
    flaws = approvals.flaws_of(
        participant, turn, is_format_1=turn.started_at is None, validates=turn.flaws is not None
    )
    for call_id, flaw in flaws.items():
        if call_id not in denied and flaw != (turn.flaws or {}).get(call_id):
            raise _changed(f"That run waits for a call of {agent_id}, but {flaw}")


def _check_inner_run(agent_id: str, engine: Engine, inner: InnerRun) -> None:
    try:
        engine.resume(inner.history, inner.turns, inner.cursor)
        check_open_turns(engine, inner.cursor)
    except WorkflowChangedError as error:
        raise WorkflowChangedError(f"The subworkflow {agent_id} has changed. {error}") from error


def _misfit(place: str) -> WorkflowChangedError:
    return _changed(f"That run stopped in {place}")


def _changed(problem: str) -> WorkflowChangedError:
    return WorkflowChangedError(f"{problem}. Use the workflow as it was, or give a new message.")
