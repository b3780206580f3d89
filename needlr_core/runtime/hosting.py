"""The one way in for a host, such as Temporal, that makes a workflow's calls somewhere else."""

from collections.abc import Mapping
from datetime import datetime
from typing import Protocol

from agent_framework import Workflow

from .agent.participant import Participant
from .base_executor import runtime_of
from .graph.functions import Caller, FunctionStep
from .graph.graph import Graph
from .run_context import RunContext


class CallWrapper(Protocol):
    """Replaces the parts of a workflow that reach outside the process."""

    @property
    def keeps_format_1_behaviour(self) -> bool:
        """Whether the run began on a release that took every reply as it came."""

    def now(self) -> datetime:
        """The current time, with a time zone."""

    def wrap_agent(self, agent_id: str, participant: Participant, /) -> Participant:
        """Return the participant that takes this agent's turns."""

    def wrap_function(self, step: FunctionStep, /) -> Caller:
        """Return what makes the calls of this function node."""


def participants_of(workflow: Workflow) -> Mapping[str, Participant]:
    """Every agent of the workflow, by its id."""
    return runtime_of(workflow).engine.participants


def functions_of(workflow: Workflow) -> Mapping[str, FunctionStep]:
    """Every function node of the workflow, by its id."""
    engine = runtime_of(workflow).engine
    return engine.plan.functions if isinstance(engine, Graph) else {}


def is_checkpointed(workflow: Workflow) -> bool:
    return runtime_of(workflow).is_checkpointed


def wrap_calls(workflow: Workflow, wrapper: CallWrapper) -> None:
    """Make every later run of the workflow use the wrapper's replacements."""
    runtime = runtime_of(workflow)
    runtime.context = RunContext({}, wrapper.now, wrapper.keeps_format_1_behaviour)
    runtime.engine.participants = {
        agent_id: wrapper.wrap_agent(agent_id, participant)
        for agent_id, participant in runtime.engine.participants.items()
    }
    if isinstance(runtime.engine, Graph):
        steps = runtime.engine.plan.functions
        runtime.engine.callers = {key: wrapper.wrap_function(each) for key, each in steps.items()}
