"""The stop conditions that an agent declares."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from ..topology import decorator_specs as specs
from .marking import marker

if TYPE_CHECKING:
    from ..termination import TerminationCondition

ClassT = TypeVar("ClassT", bound=type)
P = ParamSpec("P")


def agent_termination_condition(
    condition_type: Callable[P, TerminationCondition], /, *args: P.args, **kwargs: P.kwargs
) -> Callable[[ClassT], ClassT]:
    """Stop a group chat when one of this agent's turns meets the condition.

    Args:
        condition_type: The condition's class, not an instance. Each run gets a new instance.
        *args: Positional arguments for `condition_type`.
        **kwargs: Keyword arguments for `condition_type`.

    Raises:
        TypeError: `condition_type` cannot be called, or the decorated object is not a class.

    Example:
        ```python
        @agent(instructions="Review the text. Say APPROVED when it is good.")
        @group_chat_member("review")
        @agent_termination_condition(KeywordTerminationCondition, "APPROVED")
        class Reviewer: ...
        ```
    """
    return marker(specs.CHAT_CONDITION, condition_type=condition_type, args=args, kwargs=kwargs)


def workflow_run_termination_condition(
    condition_type: Callable[P, TerminationCondition], /, *args: P.args, **kwargs: P.kwargs
) -> Callable[[ClassT], ClassT]:
    """Stop any kind of workflow when one of this agent's turns meets the condition.

    Args:
        condition_type: The condition's class, not an instance. Each run gets a new instance.
        *args: Positional arguments for `condition_type`.
        **kwargs: Keyword arguments for `condition_type`.

    Raises:
        TypeError: `condition_type` cannot be called, or the decorated object is not a class.

    Example:
        ```python
        @agent(instructions="Review the text. Say APPROVED when it is good.")
        @sequence_member("article", order=2)
        @workflow_run_termination_condition(KeywordTerminationCondition, "APPROVED")
        class Reviewer: ...
        ```
    """
    return marker(specs.RUN_CONDITION, condition_type=condition_type, args=args, kwargs=kwargs)
