"""A graph with the participants of one workflow."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, cast
from uuid import uuid4

from agent_framework import Message
from pydantic import BaseModel

from ...errors import WorkflowChangedError
from ...records import Turn
from ...topology.graph_terms import FilledBy
from ...topology.topology import Topology
from ..result import State
from ..state.cursor import Choice, Cursor, Ledger
from ..state.run_state import GraphState
from ..turns.conditions import Conditions
from ..turns.context import Participant, RunContext
from ..turns.engine import IdSource, Observer
from ..values.value_type import is_model
from .functions import Caller
from .plan import GraphPlan
from .routes import check_maps
from .scheduler import Scheduler


@dataclass
class Graph:
    """The `Engine` of a graph."""

    plan: GraphPlan
    participants: dict[str, Participant]
    conditions: Conditions
    callers: dict[str, Caller] = field(default_factory=dict)
    """For the functions that a host calls somewhere else."""
    new_run_id: IdSource = uuid4
    is_endless: ClassVar[bool] = False

    @property
    def topology(self) -> Topology:
        return self.plan.topology

    @cached_property
    def message_type(self) -> type[BaseModel] | None:
        models = {model for _, model in self._models_of_roots()}
        return models.pop() if len(models) == 1 else None

    def begin(
        self,
        history: tuple[Message, ...],
        prompt: tuple[Message, ...],
        speaker: str | None = None,
        run_id: str | None = None,
    ) -> GraphState:
        """A graph starts at its roots, whoever had the conversation."""
        ledger = Ledger(self.plan.topology.name, prompt, edges=self.plan.edge_keys)
        new_id = str(self.new_run_id())  # Always drawn, as a replay must draw the same ids.
        return GraphState(history, replace(ledger, run_id=run_id or new_id))

    def resume(
        self, history: tuple[Message, ...], turns: tuple[Turn, ...], cursor: Cursor | Ledger | None
    ) -> GraphState:
        """It needs no `turns`, as the ledger has them."""
        name, ledger = self.plan.topology.name, cursor
        if not isinstance(ledger, Ledger) or ledger.graph != name:
            raise WorkflowChangedError(
                f"That run did not stop in the graph {name!r}. "
                "Use the workflow that it ran on, or give a new message."
            )
        if misfit := next(self._misfits(ledger), None):
            raise WorkflowChangedError(
                f"That run reached {misfit}, which has since changed or left the graph "
                f"{name!r}. Use the graph as it was, or give a new message."
            )
        if edge := next(self._changed_edges(ledger), None):
            raise WorkflowChangedError(
                f"That run is past the edge {edge}, which has since been added to the graph "
                f"{name!r}, changed or removed. Use the graph as it was, or give a new message."
            )
        check_maps(self.plan, ledger)
        run_id = ledger.run_id or str(self.new_run_id())  # Format 2 has none.
        ledger = replace(ledger, edges=self.plan.edge_keys, run_id=run_id)
        return GraphState(history, ledger)

    def stepper(self, state: State, context: RunContext, observer: Observer) -> Scheduler:
        return Scheduler(self.plan, self.callers, cast(GraphState, state), context, observer)

    def check_message(self, model: BaseModel) -> None:
        """Refuse a subclass of the model that a root takes, as it would lose its own fields."""
        for node_id, taken in self._models_of_roots():
            if isinstance(model, taken) and type(model) is not taken:
                raise ValueError(
                    f"The function {node_id} would get this {type(model).__name__} as a "
                    f"{taken.__name__}. Change the message, or that parameter's type."
                )

    def _models_of_roots(self) -> Iterator[tuple[str, type[BaseModel]]]:
        """Each root function that takes the message as a model, with that model."""
        for step in self.plan.functions.values():
            for parameter in () if self.plan.shape.incoming[step.id] else step.parameters:
                if parameter.filled_by is FilledBy.INPUT and is_model(parameter.annotation):
                    yield step.id, parameter.annotation

    def _misfits(self, ledger: Ledger) -> Iterator[str]:
        """The nodes of a stored run that this graph could not have visited in that way."""
        # Those that are gone come first, because they also make their neighbours look changed.
        reached = [*ledger.winners.values(), *(visit.node_id for visit in ledger.visits)]
        reached += (key for visit in ledger.visits if visit.choice for key in visit.choice.targets)
        yield from (node_id for node_id in reached if node_id not in self.plan.nodes)
        for visit in ledger.visits:
            node, choice = self.plan.nodes.get(visit.node_id), visit.choice or Choice()
            if (
                node is None
                or len(visit.rounds) != len(self.plan.shape.loops_around[visit.node_id])
                or (visit.item is None) != (node.each is None)
                or not set(choice.targets) <= {target for target, _ in node.edges_out}
                or choice.back_to not in (None, *(loop.head for loop in node.loops_back))
            ):
                yield visit.node_id

    def _changed_edges(self, ledger: Ledger) -> Iterator[str]:
        """The edges that differ from those of a stored run, in the part that it has reached."""
        started = {visit.node_id for visit in ledger.visits}
        routed = {visit.node_id for visit in ledger.visits if visit.choice}
        for source, target, _ in sorted(set(ledger.edges) ^ set(self.plan.edge_keys)):
            if source in routed or target in started:
                yield f"from {source} to {target}"
