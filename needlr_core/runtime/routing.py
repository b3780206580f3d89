"""Who speaks next. A topology is no more than this: nodes, edges and a pure routing function."""

from collections.abc import Mapping, Sequence
from itertools import count, pairwise
from typing import NamedTuple

from agent_framework import Message

from ..records import Turn
from ..topology.declarations import Kind
from .state.run_state import RunState
from .state.transcript import ending_on_user, entries_of, view_of


class Routing(NamedTuple):
    kind: Kind
    # Each node_id's agent id. The first node_id opens.
    nodes: Mapping[str, str]
    edges: Mapping[str, Sequence[str]]
    max_turns: int | None = None
    previous_only: bool = False

    @property
    def first_node(self) -> str:
        return next(iter(self.nodes))

    def opening_node(self, holder: str | None) -> str:
        """Where a new message goes, given the agent that held the conversation before it."""
        if self.kind is Kind.HANDOFF and holder is not None and holder in self.nodes:
            return holder
        return self.first_node

    def next_node(self, node_id: str, turn: Turn) -> str | None:
        if self.kind is Kind.HANDOFF:
            return turn.handoff_to
        return next(iter(self.edges.get(node_id, ())), None)

    def step_towards(self, node_id: str, goal: str) -> str:
        """The first hop of the shortest way along the edges."""
        first_hops = {target: target for target in self.edges[node_id]}
        queue = list(first_hops)
        for reached in queue:  # Grows as it is walked.
            for target in self.edges.get(reached, ()):
                if target not in first_hops:
                    first_hops[target] = first_hops[reached]
                    queue.append(target)
        return first_hops[goal]

    def view(self, state: RunState) -> list[Message]:
        """What the agent at the state's node_id is shown."""
        cursor = state.cursor
        if not self.previous_only:
            return view_of(state.transcript, cursor.agent_id)
        if not state.turns:
            return view_of(entries_of(cursor.prompt), cursor.agent_id)
        last = state.turns[-1]
        passed_on = Message("user", [last.text], author_name=last.agent_id)
        return ending_on_user([passed_on] if last.text.strip() else [])


def handoff(targets: Mapping[str, Sequence[str]], max_turns: int) -> Routing:
    return Routing(Kind.HANDOFF, {agent_id: agent_id for agent_id in targets}, targets, max_turns)


def round_robin(agent_ids: Sequence[str], max_turns: int) -> Routing:
    edges = {source: [target] for source, target in pairwise([*agent_ids, agent_ids[0]])}
    return Routing(Kind.GROUP_CHAT, {each: each for each in agent_ids}, edges, max_turns)


def pipeline(agent_ids: Sequence[str], *, previous_only: bool) -> Routing:
    nodes: dict[str, str] = {}
    for agent_id in agent_ids:
        names = (agent_id if visit == 1 else f"{agent_id} #{visit}" for visit in count(1))
        nodes[next(name for name in names if name not in nodes)] = agent_id
    edges = {source: [target] for source, target in pairwise(nodes)}
    return Routing(Kind.SEQUENTIAL, nodes, edges, previous_only=previous_only)
