"""Decides which node speaks next, and what it is shown."""

from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple, Self, assert_never

from agent_framework import Message

from ...records import Turn
from ...topology.kinds import Kind
from ...topology.topology import Topology
from ..state.run_state import RunState
from ..state.transcript import Labels, ending_on_user, entries_of, shared_results, view_of


class Routing(NamedTuple):
    """A topology, indexed for a run, with the settings that steer the run."""

    topology: Topology
    # The agent's id for each node's id. A run starts at the first node.
    nodes: Mapping[str, str]
    # The targets of each node that has any.
    edges: Mapping[str, Sequence[str]]
    max_turns: int | None = None
    previous_only: bool = False
    moderator: str | None = None
    # The ids of the nodes' participants that are subworkflows.
    subworkflows: Collection[str] = ()

    @classmethod
    def of(
        cls,
        topology: Topology,
        max_turns: int | None = None,
        subworkflows: Collection[str] = (),
        *,
        previous_only: bool = False,
    ) -> Self:
        nodes = {node.id: node.agent_id for node in topology.nodes}
        edges: dict[str, list[str]] = {}
        for edge in topology.edges:
            edges.setdefault(edge.source, []).append(edge.target)
        moderator = next((node.id for node in topology.nodes if node.is_moderator), None)
        nested = frozenset(nodes.values()).intersection(subworkflows)
        return cls(topology, nodes, edges, max_turns, previous_only, moderator, nested)

    @property
    def kind(self) -> Kind:
        return self.topology.kind

    @property
    def first_node(self) -> str:
        return next(iter(self.nodes))

    @property
    def is_endless(self) -> bool:
        """Whether no answer ends the run, so that running out of turns is its normal end."""
        match self.kind:
            case Kind.GROUP_CHAT:
                return self.moderator is None
            case Kind.HANDOFF | Kind.SEQUENTIAL | Kind.DELEGATION | Kind.GRAPH:
                return False
            case _:
                assert_never(self.kind)

    def may_answer(self, node_id: str) -> bool:
        """Whether the node speaks to the user. In a pipeline, only the last stage does."""
        match self.kind:
            case Kind.SEQUENTIAL:
                return node_id not in self.edges
            case Kind.HANDOFF | Kind.GROUP_CHAT | Kind.DELEGATION | Kind.GRAPH:
                return True
            case _:
                assert_never(self.kind)

    def opening_node(self, holder: str | None) -> str:
        """Where a new message goes, given the agent that held the conversation before it."""
        match self.kind:
            case Kind.HANDOFF:
                if holder in self.subworkflows:  # It could never hand the conversation on.
                    return self.first_node
                return holder if holder is not None and holder in self.nodes else self.first_node
            case Kind.GROUP_CHAT | Kind.SEQUENTIAL | Kind.DELEGATION | Kind.GRAPH:
                return self.first_node
            case _:
                assert_never(self.kind)

    def next_node(self, node_id: str, turn: Turn) -> str | None:
        """The node that speaks after this turn, or None when the run is complete."""
        if node_id == self.moderator:
            return turn.handoff_to
        match self.kind:
            case Kind.HANDOFF:
                return turn.handoff_to
            case Kind.GROUP_CHAT | Kind.SEQUENTIAL | Kind.DELEGATION | Kind.GRAPH:
                return next(iter(self.edges.get(node_id, ())), None)
            case _:
                assert_never(self.kind)

    def is_out_of_turns(self, node_id: str, turns: Sequence[Turn], parent: str | None) -> bool:
        """Whether the node may not speak. Nested turns and the moderator's do not count."""
        if self.max_turns is None or len(turns) < self.max_turns or node_id == self.moderator:
            return False
        counted = sum(turn.parent == parent and turn.agent_id != self.moderator for turn in turns)
        return counted >= self.max_turns

    def step_towards(self, node_id: str, goal: str) -> str:
        """The next node on the shortest path from `node_id` to `goal`."""
        first_hops = {target: target for target in self.edges[node_id]}
        queue = list(first_hops)
        for reached in queue:  # A breadth-first search: the loop appends to the list.
            for target in self.edges.get(reached, ()):
                if target not in first_hops:
                    first_hops[target] = first_hops[reached]
                    queue.append(target)
        return first_hops[goal]

    def earlier_runs(self, state: RunState) -> int:
        """How many messages at the start of `view` are from earlier runs."""
        if self.previous_only:
            return 0
        cursor, transcript = state.cursor, state.transcript
        # All that a run adds after its prompt has a speaker.
        added = sum(1 for _ in takewhile(lambda entry: entry.speaker, reversed(transcript)))
        earlier = transcript[: max(0, len(transcript) - added - len(cursor.prompt))]
        return sum(
            entry.speaker == cursor.agent_id or entry.for_others is not None for entry in earlier
        )

    def view(self, state: RunState) -> list[Message]:
        """What the agent at the current node is shown."""
        cursor = state.cursor
        if not self.previous_only:
            return view_of(state.transcript, cursor.agent_id)
        if not state.turns:
            return view_of(entries_of(cursor.prompt), cursor.agent_id)
        last = state.turns[-1]
        # It has no label, so a first line that looks like its author's is not a real one.
        text = Labels([last.agent_id]).quote(last.text)
        passed_on = Message("user", [text], author_name=last.agent_id)
        said = takewhile(lambda entry: entry.speaker == last.agent_id, reversed(state.transcript))
        shared = shared_results(reversed([entry.message for entry in said]))
        return ending_on_user([*shared, passed_on] if last.text.strip() else shared)
