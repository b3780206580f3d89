"""Instructions that a function makes anew for each turn."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

from agent_framework import Agent

from ...type_hints import signature_of
from ..values.injected import injected_in
from ..values.parameter_checks import instructions_errors, refuse

INSTRUCTIONS = "needlr_instructions"
"""The additional property that carries an `InstructionsFunction` on an `Agent`."""


class InstructionsFunction:
    """An agent's function, and the `extra_instructions` that follow its text."""

    def __init__(self, function: Callable[..., object], extra: str | None) -> None:
        refuse(instructions_errors(function))
        self._function = function
        self._extra = extra
        self.injected = injected_in(function)

    def applied_to(
        self, agent: Agent[Any], request_data: Mapping[str, Any], states: Mapping[str, str]
    ) -> Agent[Any]:
        """Call the function, and return a copy of the agent that has its text."""
        bound = signature_of(self._function).bind_partial()
        bound.arguments.update(self.injected.arguments(request_data, states))
        bound.apply_defaults()
        text = self._function(*bound.args, **bound.kwargs)
        if not isinstance(text, str):
            raise TypeError(
                f"The instructions function of {agent.name} must return a string, "
                f"not a {type(text).__name__}."
            )
        agent = copy(agent)
        if whole := "\n\n".join(filter(None, (text, self._extra))):
            agent.default_options = {**agent.default_options, "instructions": whole}
        return agent


def instructions_function_of(agent: object) -> InstructionsFunction | None:
    found: InstructionsFunction | None
    found = (getattr(agent, "additional_properties", None) or {}).get(INSTRUCTIONS)
    return found
