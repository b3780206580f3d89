"""The one way in for a host, such as Temporal, that makes a workflow's calls somewhere else."""

from collections.abc import Mapping
from datetime import datetime
from typing import Protocol

from agent_framework import Workflow

from .agent.participant import Participant
from .executor import runtime_of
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


def participants_of(workflow: Workflow) -> Mapping[str, Participant]:
    """Every agent of the workflow, by its id."""
    return runtime_of(workflow).participants


def is_checkpointed(workflow: Workflow) -> bool:
    return runtime_of(workflow).is_checkpointed


def wrap_calls(workflow: Workflow, wrapper: CallWrapper) -> None:
    """Make every later run of the workflow use the wrapper's replacements."""
    runtime = runtime_of(workflow)
    runtime.context = RunContext({}, wrapper.now, wrapper.keeps_format_1_behaviour)
    runtime.participants = {
        agent_id: wrapper.wrap_agent(agent_id, participant)
        for agent_id, participant in runtime.participants.items()
    }
