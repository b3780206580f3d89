"""An agent as one workflow uses it."""

from typing import NamedTuple

from agent_framework import SupportsAgentRun

from .handoffs import Handoffs


class Participant(NamedTuple):
    """An agent in a workflow, with the handoff tools that it has there."""

    agent: SupportsAgentRun
    handoffs: Handoffs

    @property
    def is_structured(self) -> bool:
        return "response_format" in getattr(self.agent, "default_options", ())

    @property
    def instructions(self) -> str:
        return str(getattr(self.agent, "default_options", {}).get("instructions", ""))
