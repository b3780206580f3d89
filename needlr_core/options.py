"""The options that every kind of workflow takes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from agent_framework import CheckpointStorage

from .controls import Limits
from .runtime.build.agents import Configure, Resolve
from .runtime.guards import Guard
from .termination import TerminationCondition


class WorkflowOptions(TypedDict, total=False):
    """Keyword options that every `create_..._workflow` method and generated helper takes.

    Example:
        ```python
        stop = KeywordTerminationCondition("APPROVED")
        factory.create_group_chat_workflow("review", termination_conditions=[stop])
        ```
    """

    termination_conditions: Sequence[TerminationCondition]
    """More stop conditions, as instances. They are asked after every agent's turn."""
    checkpoint_storage: CheckpointStorage | None
    """Where Agent Framework saves the workflow's checkpoints. By default it saves none."""
    configure: Configure | None
    """Overrides agents' settings for this workflow. It runs after the factory's `configure`."""
    resolve: Resolve | None
    """Builds tool classes for this workflow, in place of the factory's `resolve`."""
    limits: Limits | None
    """Hard limits on the time, calls and tokens of each run. By default there are none."""
    input_guards: Sequence[Guard]
    """More guards for what people send. They run after the factory's."""
    output_guards: Sequence[Guard]
    """More guards for what people are told. They run after the factory's."""


def check_options(options: Mapping[str, Any]) -> None:
    if unknown := options.keys() - WorkflowOptions.__optional_keys__:
        known = sorted(WorkflowOptions.__optional_keys__)
        raise TypeError(f"Unknown workflow options {sorted(unknown)}; the known ones are {known}")
    conditions = options.get("termination_conditions") or ()
    require(conditions, Iterable, "termination_conditions must be a list of conditions")
    storage = options.get("checkpoint_storage")
    if storage is not None and not hasattr(storage, "save"):
        raise TypeError(f"checkpoint_storage must be a CheckpointStorage, not {storage!r}")
    require(options.get("limits"), (Limits, type(None)), "limits must be a Limits")


def require(value: object, types: type | tuple[type, ...], message: str) -> None:
    if not isinstance(value, types):
        raise TypeError(f"{message}, not {value!r}")
