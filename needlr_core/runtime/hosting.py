"""The one way in for a host, such as Temporal, that makes a workflow's calls somewhere else.

An agent's or a function's key is its id, after those of the subworkflows around it: "Sub/Writer".
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Protocol

from agent_framework import Workflow

from .agent.participant import AgentParticipant
from .base_executor import runtime_of
from .graph.functions import Caller, FunctionStep
from .graph.graph import Graph
from .run_context import Host
from .subworkflow import engines_in


class CallWrapper(Protocol):
    """Replaces the parts of a workflow that reach outside the process."""

    @property
    def keeps_format_1_behaviour(self) -> bool:
        """Whether the run began on a release that took every reply as it came."""

    def now(self) -> datetime:
        """The current time, with a time zone."""

    def wrap_agent(self, key: str, participant: AgentParticipant, /) -> AgentParticipant:
        """Return the participant that takes this agent's turns."""

    def wrap_function(self, key: str, step: FunctionStep, /) -> Caller:
        """Return what makes the calls of this function node."""


def participants_of(workflow: Workflow) -> Mapping[str, AgentParticipant]:
    """Every agent of the workflow, at any depth, by its key."""
    return {
        path + agent_id: participant
        for path, engine in engines_in(runtime_of(workflow).engine)
        for agent_id, participant in engine.participants.items()
        if isinstance(participant, AgentParticipant)
    }


def functions_of(workflow: Workflow) -> Mapping[str, FunctionStep]:
    """Every function node of the workflow, at any depth, by its key."""
    return {
        path + node_id: step
        for path, engine in engines_in(runtime_of(workflow).engine)
        if isinstance(engine, Graph)
        for node_id, step in engine.plan.functions.items()
    }


def is_checkpointed(workflow: Workflow) -> bool:
    return runtime_of(workflow).is_checkpointed


def wrap_calls(workflow: Workflow, wrapper: CallWrapper) -> None:
    """Make every later run of the workflow use the wrapper's replacements."""
    runtime = runtime_of(workflow)
    runtime.host = Host(wrapper.now, wrapper.keeps_format_1_behaviour)
    for path, engine in engines_in(runtime.engine):
        for agent_id, participant in list(engine.participants.items()):
            if isinstance(participant, AgentParticipant):
                engine.participants[agent_id] = wrapper.wrap_agent(path + agent_id, participant)
        if isinstance(engine, Graph):
            steps = engine.plan.functions.items()
            engine.callers = {key: wrapper.wrap_function(path + key, each) for key, each in steps}
