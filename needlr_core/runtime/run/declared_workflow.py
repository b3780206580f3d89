"""A workflow as type checkers see it, with the types of its message, answer and request data."""

from typing import TYPE_CHECKING, Generic, NewType, Protocol

from agent_framework import Workflow

from ...type_variables import Answer_co, Data_contra, Message_contra

_DeclaredHash = NewType("_DeclaredHash", str)


class DeclaredWorkflow(Workflow, Generic[Message_contra, Answer_co, Data_contra]):
    """The Agent Framework `Workflow` that a factory builds.

    In `DeclaredWorkflow[Message, Answer, Data]`, the parameters are the types of a run's message,
    of `result.answer` and of the request data. Each is `Any` by default. A generated helper fills
    them in, so that a type checker checks each call of a run function.

    Example:
        ```python
        workflow: DeclaredWorkflow[Brief, Report] = factory.create_graph_workflow("report")
        result = await run_workflow(workflow, Brief(topic="bees"))
        print(result.answer.title)
        ```
    """

    if TYPE_CHECKING:  # The narrower type keeps this class from being an `UncheckedWorkflow`.
        graph_signature_hash: _DeclaredHash  # pyright: ignore[reportIncompatibleVariableOverride]


class UncheckedWorkflow(Protocol):
    """A workflow that is annotated as a plain `Workflow`.

    A parameter of the type `Workflow` would also take a `DeclaredWorkflow`, with any mistake.
    """

    name: str
    graph_signature_hash: str


TypedWorkflow = DeclaredWorkflow[Message_contra, Answer_co, Data_contra] | UncheckedWorkflow
"""What a run function takes. The types of a plain `Workflow` are all `Any`."""
