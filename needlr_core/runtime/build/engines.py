"""Builds the engine that runs a checked topology, with its participants and stop conditions."""

from collections.abc import Iterator, Sequence
from typing import assert_never

from ...decorators.marks import is_person, role_arguments_of
from ...decorators.wiring import is_member
from ...discovery.catalog import LiveTopology
from ...termination import TerminationCondition
from ...topology.kinds import Kind
from ..conversation.engine import Conversation
from ..conversation.routing import Routing
from ..graph.graph import Graph
from ..graph.plan import GraphPlan
from ..graph.type_checks import check_one_source
from ..subworkflow import Subworkflow, participants_in
from ..turns.conditions import Conditions
from ..turns.context import Participant
from ..turns.engine import Engine
from ..turns.person import Person
from ..values.value_type import output_type_of
from .agent_wiring import AgentWiring
from .agents import AgentBuilder
from .checks import warn_of_unknown_tools


class GraphPlans:
    """The plans of one factory's graphs, each made once."""

    def __init__(self) -> None:
        self._plans: dict[str, GraphPlan] = {}

    def of(self, live: LiveTopology) -> GraphPlan:
        topology, plan = live.topology, self._plans.get(live.topology.name)
        if plan is None or plan.topology is not topology:
            members = {node.id: live.classes[node.id] for node in topology.nodes}
            plan = self._plans[topology.name] = GraphPlan(topology, members)
        return plan


class EngineBuilder:
    """Builds one workflow's engine. Subworkflows get the same settings and given conditions."""

    def __init__(
        self,
        live: LiveTopology,
        builder: AgentBuilder,
        given: Sequence[TerminationCondition],
        plans: GraphPlans,
    ) -> None:
        self._live = live
        self._builder = builder
        self._given = given
        self._plans = plans
        self._agent_ids = list(dict.fromkeys(_agent_ids(live)))

    def build(self, max_turns: int | None, *, previous_only: bool) -> Engine:
        engine = self._engine(self._live, max_turns, previous_only=previous_only)
        warn_of_unknown_tools(self._given, participants_in(engine))
        return engine

    def _engine(
        self, live: LiveTopology, max_turns: int | None, *, previous_only: bool = False
    ) -> Engine:
        topology = live.topology
        conditions = Conditions(
            {key: member for key, member in live.classes.items() if is_member(member)},
            self._given,
            self._agent_ids,
            is_chat=topology.kind.uses_chat_conditions,
            is_subworkflow=live is not self._live,
        )
        participants = dict(self._participants(live))
        match topology.kind:
            case Kind.GRAPH:
                plan = self._plans.of(live)
                for node_id, member in participants.items():
                    if isinstance(member, Subworkflow) and (model := member.engine.message_type):
                        check_one_source(plan.nodes[node_id].node, plan.shape, model)
                return Graph(plan, participants, conditions)
            case Kind.HANDOFF | Kind.GROUP_CHAT:
                routing = Routing.of(topology, max_turns, live.subworkflows)
                return Conversation(routing, participants, conditions)
            case Kind.SEQUENTIAL | Kind.DELEGATION:
                routing = Routing.of(topology, None, live.subworkflows, previous_only=previous_only)
                return Conversation(routing, participants, conditions)
            case _:
                assert_never(topology.kind)

    def _participants(self, live: LiveTopology) -> Iterator[tuple[str, Participant]]:
        engines = {
            agent_id: self._engine(declared.live, declared.max_iterations)
            for agent_id, declared in live.subworkflows.items()
        }
        message_types = {agent_id: engine.message_type for agent_id, engine in engines.items()}
        agents = AgentWiring(live.topology, live.classes, self._builder, message_types)
        for agent_id, member in live.classes.items():
            if declared := live.subworkflows.get(agent_id):
                engine = engines[agent_id]
                yield agent_id, Subworkflow(engine, declared.output_from, output_type_of(member))
            elif isinstance(member, type) and is_person(member):
                given = role_arguments_of(member)
                yield agent_id, Person(output_type_of(member), given["is_user"], given["asks"])
            elif isinstance(member, type) or not is_member(member):  # A function is in the plan.
                yield agent_id, agents.build(agent_id)


def _agent_ids(live: LiveTopology) -> Iterator[str]:
    yield from live.classes
    for declared in live.subworkflows.values():
        yield from _agent_ids(declared.live)
