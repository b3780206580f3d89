"""What a factory builds: an engine, and the settings that hold for all its runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...controls import Limits
from ..guards import Guards
from ..resume.spent_approvals import SpentApprovals
from ..state.transcript import Labels
from ..subworkflow import graphs_in, participants_in
from ..turns.context import Host
from ..turns.engine import Engine


@dataclass
class BuiltWorkflow:
    """It holds nothing of any one run. A host such as Temporal replaces some of its parts."""

    engine: Engine
    limits: Limits
    guards: Guards
    spent_approvals: SpentApprovals
    host: Host = field(default_factory=Host)
    spent_seconds: float = 0
    """Taken off `Limits.seconds`, by a host that calls a run function again after each pause."""

    @cached_property
    def labels(self) -> Labels:
        members = [agent_id for agent_id, _ in participants_in(self.engine)]
        functions = [name for _, graph in graphs_in(self.engine) for name in graph.plan.functions]
        return Labels(members + functions)

    def check_request_data(self, request_data: Mapping[str, Any]) -> None:
        """Raise `ValueError` if a guard or a function needs a key that is missing."""
        self.guards.check_request_data(request_data)
        for _, graph in graphs_in(self.engine):
            graph.check_request_data(request_data)
