"""The `Workflow` that a factory returns."""

import warnings
from typing import Any

from agent_framework import Workflow, WorkflowAgent

from .agent.workflow_agent import AnswerAgent
from .run_call import RunCallSlot

_NOT_PASSED_ON = ("function_invocation_kwargs", "client_kwargs", "tools")


class DeclaredWorkflow(Workflow):
    """A real workflow, whose `as_agent()` gives the answer alone."""

    slot: RunCallSlot

    def run(self, message: Any = None, **arguments: Any) -> Any:
        if ignored := [name for name in _NOT_PASSED_ON if arguments.get(name)]:
            warnings.warn(
                f"{self.name} does not pass {' or '.join(ignored)} on to its agents. Give "
                "function_invocation_kwargs to run_workflow, and the rest through `configure`.",
                stacklevel=2,
            )
        return super().run(message, **arguments)

    def as_agent(
        self, name: str | None = None, *, description: str | None = None, **settings: Any
    ) -> WorkflowAgent:
        return AnswerAgent(
            self,
            self.slot,
            name=self.name if name is None else name,
            description=self.description if description is None else description,
            **settings,
        )
