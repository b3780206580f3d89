"""Builds and checks the agents of one workflow, and gives each its handoff tools."""

from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import assert_never, cast

from agent_framework import Agent, SupportsAgentRun

from ..errors import TopologyError
from ..marks import description_of
from ..termination import ToolCallTerminationCondition
from ..topology.graph import EdgeKind
from ..topology.kinds import Kind
from ..topology.topology import Topology
from ..wiring import Member
from . import cautions
from .agent.build import AgentBuilder
from .agent.handoffs import Handoffs
from .agent.participant import Participant
from .agent.tool_names import repeated_names, tools_of

Stage = type | SupportsAgentRun


def build_participants(
    topology: Topology, members: Mapping[str, Member | Stage], builder: AgentBuilder
) -> dict[str, Participant]:
    reasons = _handoff_reasons(topology, members)
    speaks_again = _speaks_again(topology)
    participants = {}
    for agent_id, member in members.items():
        if isinstance(member, FunctionType):
            continue
        agent = (
            builder.build(member) if isinstance(member, type) else cast(SupportsAgentRun, member)
        )
        taken = []
        if isinstance(agent, Agent):
            if agent is member and (errors := repeated_names(agent_id, tools_of(agent), None)):
                raise TopologyError(errors)
            cautions.warn_of_settings(agent_id, agent, speaks_again=speaks_again)
            if agent_id in reasons:
                taken = [each.name for each in tools_of(agent) if each.name]
        participants[agent_id] = Participant(agent, Handoffs(reasons.get(agent_id, {}), taken))
    return participants


def warn_of_unknown_tools(
    conditions: Iterable[object], participants: Mapping[str, Participant]
) -> None:
    for condition in conditions:
        if isinstance(condition, ToolCallTerminationCondition):
            names = {key: cautions.known_names_of(each.agent) for key, each in participants.items()}
            cautions.warn_of_unknown_tool(condition, names)


def _speaks_again(topology: Topology) -> bool:
    """Whether an agent is expected to have several turns in one run."""
    match topology.kind:
        case Kind.HANDOFF | Kind.GROUP_CHAT:
            return True
        case Kind.SEQUENTIAL | Kind.DELEGATION:
            return False
        case Kind.GRAPH:
            return any(edge.kind is EdgeKind.LOOP for edge in topology.edges)
        case _:
            assert_never(topology.kind)


def _handoff_reasons(
    topology: Topology, members: Mapping[str, Member | Stage]
) -> dict[str, dict[str, str | None]]:
    """For each agent, the agents that it may hand off to, and what the model is told of each."""
    reasons: dict[str, dict[str, str | None]] = {}
    match topology.kind:
        case Kind.HANDOFF:
            for source, target, reason, *_ in topology.edges:
                if isinstance(cls := members[target], type):
                    reasons.setdefault(source, {})[target] = reason or description_of(cls)
        case Kind.GROUP_CHAT | Kind.SEQUENTIAL | Kind.DELEGATION | Kind.GRAPH:
            pass  # The model does not choose who speaks next.
        case _:
            assert_never(topology.kind)
    return reasons
