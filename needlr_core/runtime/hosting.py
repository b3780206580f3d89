"""The one way in for a host, such as Temporal, that makes a workflow's calls somewhere else."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from agent_framework import Workflow
from pydantic_core import to_jsonable_python

from ..controls import Approve, Decision
from .agent.turn import AgentParticipant
from .graph.functions import Caller, FunctionStep
from .guards import GuardChain, Guards
from .provider.meter import Prices
from .result import WorkflowResult
from .resume.spent_approvals import SpentApprovals
from .resume.start import resumed_state
from .run.owner import from_factory
from .state.waiting import all_open_turns
from .subworkflow import engines_in, graphs_in, participants_in
from .turns.context import Host
from .turns.person import Person


class Key(NamedTuple):
    """Names an agent or a function. A subworkflow has its own copy of each member."""

    path: str
    """The ids of the subworkflows around it, such as "Outer/Inner/". Empty outside any."""
    id: str


class CallWrapper(Protocol):
    """Replaces the parts of a workflow that reach outside the process."""

    host: Host

    def new_run_id(self) -> str:
        """An id that no other run of a graph has."""

    def wrap_agent(self, key: Key, participant: AgentParticipant, /) -> AgentParticipant:
        """Return the participant that takes this agent's turns."""

    def wrap_function(self, key: Key, step: FunctionStep, /) -> Caller:
        """Return what makes the calls of this function node."""

    def wrap_guards(self, side: str, guards: GuardChain, /) -> GuardChain:
        """Return what runs the guards of the "input" or the "output"."""


def participants_of(workflow: Workflow) -> Mapping[Key, AgentParticipant]:
    """Every agent of the workflow, at any depth, by its key."""
    return {
        Key(path, agent_id): participant
        for path, engine in engines_in(from_factory(workflow).built.engine)
        for agent_id, participant in engine.participants.items()
        if isinstance(participant, AgentParticipant)
    }


def functions_of(workflow: Workflow) -> Mapping[Key, FunctionStep]:
    """Every function node of the workflow, at any depth, by its key."""
    return {
        Key(path, node_id): step
        for path, graph in graphs_in(from_factory(workflow).built.engine)
        for node_id, step in graph.plan.functions.items()
    }


def guards_of(workflow: Workflow) -> Guards:
    return from_factory(workflow).built.guards


def prices_of(workflow: Workflow) -> Prices | None:
    return from_factory(workflow).built.prices


def is_checkpointed(workflow: Workflow) -> bool:
    return from_factory(workflow).is_checkpointed


def has_typed_answer(workflow: Workflow, agent_id: str) -> bool:
    """Whether that id belongs to a person with `Returns`."""
    return any(
        key == agent_id and isinstance(participant, Person) and participant.output_type is not None
        for key, participant in participants_in(from_factory(workflow).built.engine)
    )


def check_resume(
    workflow: Workflow,
    previous: WorkflowResult,
    decisions: Mapping[str, Decision],
    answers: Mapping[str, object],
) -> None:
    """Raise the `ValueError` that a run would for a bad edit or answer. Nothing is changed."""
    resumed_state(from_factory(workflow).built.engine, previous, decisions, answers)


def edited_arguments(
    previous: WorkflowResult, decisions: Mapping[str, Decision]
) -> list[dict[str, Any]]:
    """The arguments of each unfinished call that a person edited, now or before."""
    turns = all_open_turns(previous._cursor)
    return [arguments for _, turn in turns for arguments in turn.edits.values()] + [
        request.arguments | to_jsonable_python(dict(decision.arguments))
        for request in previous.pending
        if isinstance(decision := decisions.get(request.id), Approve)
    ]


def spend_seconds(workflow: Workflow, seconds: float) -> None:
    """Take this time off `Limits.seconds`, for every later run of the workflow."""
    from_factory(workflow).built.spent_seconds += seconds


def wrap_calls(workflow: Workflow, wrapper: CallWrapper) -> None:
    """Make every later run of the workflow use the wrapper's replacements."""
    built = from_factory(workflow).built
    built.host = wrapper.host
    built.spent_approvals = SpentApprovals()  # A replay uses the same approvals again.
    sides = built.guards._asdict().items()
    built.guards = Guards(*(wrapper.wrap_guards(side, chain) for side, chain in sides))
    for path, engine in engines_in(built.engine):
        engine.new_run_id = wrapper.new_run_id
        for agent_id, participant in list(engine.participants.items()):
            if isinstance(participant, AgentParticipant):
                engine.participants[agent_id] = wrapper.wrap_agent(Key(path, agent_id), participant)
    for path, graph in graphs_in(built.engine):
        steps = graph.plan.functions.items()
        graph.callers = {key: wrapper.wrap_function(Key(path, key), step) for key, step in steps}
