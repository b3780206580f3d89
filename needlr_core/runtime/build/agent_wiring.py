"""Builds and checks the agents of one workflow, and gives each its handoffs and delegates."""

from collections.abc import Iterable, Mapping
from typing import Any, assert_never

from agent_framework import RawAgent, SupportsAgentRun
from pydantic import BaseModel

from ...decorators.marks import description_of, shares_tool_results
from ...errors import TopologyError
from ...topology.kinds import Kind
from ...topology.topology import Edge, Topology
from ..agent.handoffs import Offer, TargetTools
from ..agent.injected_tools import enable_injection, injected_tools
from ..agent.lone_agent import in_workflow
from ..agent.tool_names import check_tools, repeated_names, tools_of
from ..agent.turn import AgentParticipant
from ..provider.clients import takes_middleware
from .agents import AgentBuilder
from .checks import check_settings

Stage = type | SupportsAgentRun
MessageTypes = Mapping[str, type[BaseModel] | None]
"""For each subworkflow, by its id, the model that it takes as its message."""


class AgentWiring:
    """Builds the agents of one topology. `members` has the class or agent for each id."""

    def __init__(
        self,
        topology: Topology,
        members: Mapping[str, Any],
        builder: AgentBuilder,
        message_types: MessageTypes,
    ) -> None:
        self._members = members
        self._builder = builder
        self._handoffs = _offers(_handoff_edges(topology), members, {})
        self._delegates = _offers(topology.delegations, members, message_types)

    def build(self, agent_id: str) -> AgentParticipant:
        member = self._members[agent_id]
        is_class = isinstance(member, type)
        agent = self._builder.build(member) if is_class else in_workflow(member)
        if isinstance(agent, RawAgent) and not takes_middleware(agent):
            raise TypeError(
                f"{agent_id} is a {type(agent).__name__}, which takes no middleware, so a run "
                "cannot record or limit its calls. Use Agent or FoundryAgent."
            )
        if takes_middleware(agent):
            if not is_class and (errors := repeated_names(agent_id, tools_of(agent), None)):
                raise TopologyError(errors)
            for marked, _ in injected_tools(agent):
                enable_injection(marked)
            check_tools(agent_id, agent)
            check_settings(agent_id, agent)
        participant = AgentParticipant(
            agent, shares_tool_results=is_class and shares_tool_results(member)
        )
        handoffs, delegates = self._handoffs.get(agent_id, {}), self._delegates.get(agent_id, {})
        if not (handoffs or delegates):
            return participant
        if delegates and not participant.takes_chat_middleware:
            raise TypeError(
                f"{agent_id} delegates, so its client must have ChatMiddlewareLayer, as Agent "
                f"Framework's own clients do. {type(agent.client).__name__} does not."
            )
        taken = [tool.name for tool in tools_of(agent) if tool.name]
        return participant._replace(
            handoffs=TargetTools.handoffs(handoffs, taken),
            delegates=TargetTools.delegates(delegates, taken),
        )


def _handoff_edges(topology: Topology) -> Iterable[Edge]:
    """The edges that a model chooses."""
    match topology.kind:
        case Kind.HANDOFF:
            return topology.edges
        case Kind.GROUP_CHAT:
            moderators = [node.id for node in topology.nodes if node.is_moderator]
            return [edge for edge in topology.edges if edge.source in moderators]
        case Kind.SEQUENTIAL | Kind.GRAPH | Kind.DELEGATION:
            return ()
        case _:
            assert_never(topology.kind)


def _offers(
    edges: Iterable[Edge], members: Mapping[str, Any], message_types: MessageTypes
) -> dict[str, dict[str, Offer]]:
    """For each source, its targets, and what the model is told of each."""
    offers: dict[str, dict[str, Offer]] = {}
    for edge in edges:
        reason = edge.reason or description_of(members[edge.target])
        offer = Offer(reason, edge.with_note, message_types.get(edge.target))
        offers.setdefault(edge.source, {})[edge.target] = offer
    return offers
