"""An agent as one workflow uses it."""

from typing import NamedTuple

from agent_framework import SupportsAgentRun

from ..values import ValueType, is_model, value_type
from .handoffs import Handoffs


class Participant(NamedTuple):
    """An agent in a workflow, with the handoff tools that it has there."""

    agent: SupportsAgentRun
    handoffs: Handoffs

    @property
    def is_structured(self) -> bool:
        return "response_format" in getattr(self.agent, "default_options", ())

    @property
    def output_type(self) -> ValueType | None:
        """The pydantic model that its replies must fit, if it has one."""
        model = getattr(self.agent, "default_options", {}).get("response_format")
        return value_type(model) if is_model(model) else None

    @property
    def instructions(self) -> str:
        return str(getattr(self.agent, "default_options", {}).get("instructions", ""))
