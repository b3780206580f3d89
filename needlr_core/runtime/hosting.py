"""The one way in for a host, such as Temporal, that makes a workflow's calls somewhere else."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from agent_framework import Workflow
from pydantic_core import to_jsonable_python

from ..controls import Approve, Decision
from .agent.participant import AgentParticipant
from .graph.functions import Caller, FunctionStep
from .graph.graph import Graph
from .guards import GuardChain, Guards
from .result import WorkflowResult
from .resume.spent_approvals import SpentApprovals
from .state.waiting import all_open_turns
from .subworkflow import engines_in
from .turns.behaviours import Behaviours
from .turns.context import Host
from .turns.person import Person
from .workflow.base_executor import runtime_of


class Key(NamedTuple):
    """Names an agent or a function. A subworkflow has its own copy of each member."""

    path: str
    """The ids of the subworkflows around it, such as "Outer/Inner/". Empty outside any."""
    id: str


class CallWrapper(Protocol):
    """Replaces the parts of a workflow that reach outside the process."""

    @property
    def behaviours(self) -> Behaviours:
        """Those of the release on which the run began."""

    def now(self) -> datetime:
        """The current time, with a time zone."""

    def new_run_id(self) -> str:
        """An id that no other run of a graph has."""

    def is_full(self) -> bool:
        """Whether the run has reached a limit of the host."""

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
        for path, engine in engines_in(runtime_of(workflow).engine)
        for agent_id, participant in engine.participants.items()
        if isinstance(participant, AgentParticipant)
    }


def functions_of(workflow: Workflow) -> Mapping[Key, FunctionStep]:
    """Every function node of the workflow, at any depth, by its key."""
    return {
        Key(path, node_id): step
        for path, engine in engines_in(runtime_of(workflow).engine)
        if isinstance(engine, Graph)
        for node_id, step in engine.plan.functions.items()
    }


def guards_of(workflow: Workflow) -> Guards:
    return runtime_of(workflow).guards


def is_checkpointed(workflow: Workflow) -> bool:
    return runtime_of(workflow).is_checkpointed


def has_typed_answer(workflow: Workflow, agent_id: str) -> bool:
    """Whether that id belongs to a person with `Returns`."""
    engines = engines_in(runtime_of(workflow).engine)
    people = (engine.participants.get(agent_id) for _, engine in engines)
    return any(isinstance(each, Person) and each.output_type is not None for each in people)


def check_resume(
    workflow: Workflow,
    previous: WorkflowResult,
    decisions: Mapping[str, Decision],
    answers: Mapping[str, object],
) -> None:
    """Raise the `ValueError` that a run would for a bad edit or answer. Nothing is changed."""
    runtime_of(workflow).resume(previous, decisions, answers)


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
    runtime_of(workflow).spent_seconds += seconds


def wrap_calls(workflow: Workflow, wrapper: CallWrapper) -> None:
    """Make every later run of the workflow use the wrapper's replacements."""
    runtime = runtime_of(workflow)
    runtime.host = Host(
        wrapper.now, wrapper.behaviours, is_full=wrapper.is_full, hides_cancellations=True
    )
    runtime.spent_approvals = SpentApprovals()  # A replay uses the same approvals again.
    sides = runtime.guards._asdict().items()
    runtime.guards = Guards(*(wrapper.wrap_guards(side, chain) for side, chain in sides))
    for path, engine in engines_in(runtime.engine):
        for agent_id, participant in list(engine.participants.items()):
            if isinstance(participant, AgentParticipant):
                engine.participants[agent_id] = wrapper.wrap_agent(Key(path, agent_id), participant)
        if isinstance(engine, Graph):
            engine.new_run_id = wrapper.new_run_id
            steps = engine.plan.functions.items()
            engine.callers = {
                key: wrapper.wrap_function(Key(path, key), each) for key, each in steps
            }
