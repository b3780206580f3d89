"""What a factory builds: an engine, and the settings that hold for all its runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, cast

from ...controls import Limits
from ...discovery.catalog import LiveTopology
from ...records import StopReason, Usage
from ...topology.kinds import Kind
from ..agent.wired_agent import WiredAgent
from ..answer import source_of
from ..guards import Guards
from ..provider.meter import Prices
from ..result import WorkflowResult
from ..resume.spent_approvals import SpentApprovals
from ..state.cursor import StoredStates
from ..state.transcript import Labels
from ..subworkflow import graphs_in, participants_in
from ..turns.context import Host
from ..turns.engine import Engine
from ..turns.workflow_agent import WorkflowAsAgent
from ..values.injected import Injected, load_state
from ..values.parameter_checks import refuse, state_name_errors


@dataclass
class BuiltWorkflow:
    """It holds nothing of any one run. A host such as Temporal replaces some of its parts."""

    live: LiveTopology
    engine: Engine
    limits: Limits
    guards: Guards
    spent_approvals: SpentApprovals
    prices: Prices | None
    host: Host = field(default_factory=Host)
    spent_seconds: float = 0
    """Taken off `Limits.seconds`, by a host that calls a run function again after each pause."""

    def __post_init__(self) -> None:
        require_prices(self.limits, self.prices)
        # Read now, before a host replaces the tools.
        self.injected = list(_injected_in(self.engine))
        models = (model for _, injected in self.injected for model in injected.models.values())
        refuse(state_name_errors(models))

    @cached_property
    def labels(self) -> Labels:
        members = [agent_id for agent_id, _ in participants_in(self.engine)]
        functions = [name for _, graph in graphs_in(self.engine) for name in graph.plan.functions]
        return Labels(members + functions)

    def with_answer(self, result: WorkflowResult) -> WorkflowResult:
        """The result, with what `answer` needs to know about this workflow."""
        result = replace(result, _is_normal_end=self._is_normal_end(result.stop_reason))
        if self.prices and result.usage.cost is None and not result.usage._unpriced:
            result = replace(result, usage=Usage(cost=Decimal(0)))  # It called no model.
        members = self.live.classes  # A stored turn may be of one that has left the workflow.
        match result._answering_turns:
            case [turn] if result._has_ended and turn.is_public and turn.agent_id in members:
                return replace(result, _answer_source=source_of(members[turn.agent_id]))
        return result

    def _is_normal_end(self, reason: StopReason) -> bool:
        if reason is StopReason.CONDITION:
            return self.live.topology.kind in (Kind.GROUP_CHAT, Kind.HANDOFF)
        has_no_other_end = self.engine.is_endless and self.engine.conditions.is_empty
        return reason is StopReason.MAX_ITERATIONS and has_no_other_end

    def check_request_data(self, request_data: Mapping[str, Any]) -> None:
        """Raise `ValueError` if a guard, a tool or a function needs a key that is missing."""
        self.guards.check_request_data(request_data)
        for who, injected in self.injected:
            injected.check(request_data, who)

    def check_states(self, states: StoredStates) -> None:
        """Raise `WorkflowChangedError` if a stored state no longer loads."""
        for model in {model for _, injected in self.injected for model in injected.models.values()}:
            if model.__name__ in states:
                load_state(model, states)


def require_prices(limits: Limits, prices: Prices | None) -> None:
    if limits.cost is not None and prices is None:
        raise ValueError(
            "Limits(cost=) needs prices. Give the factory prices=public_prices, from "
            "needlr_core.prices (the `prices` extra), or your own function."
        )


def _injected_in(engine: Engine) -> Iterator[tuple[str, Injected]]:
    """What each function needs from a run, at any depth, and the words that name it."""
    for _, graph in graphs_in(engine):
        steps = graph.plan.functions.values()
        yield from ((f"The function {step.id}", step.injected) for step in steps if step.injected)
    for agent_id, participant in participants_in(engine):
        if not isinstance(participant, WiredAgent):
            continue
        yield from participant.injected()
        if isinstance(participant.agent, WorkflowAsAgent):
            for who, injected in cast(Any, participant.agent.workflow).built.injected:
                if injected.models:
                    raise TypeError(
                        f"{who} takes shared_state(), but {agent_id} is a workflow's as_agent(), "
                        "which cannot share it with another workflow. Declare it with @subworkflow."
                    )
                yield who, injected
