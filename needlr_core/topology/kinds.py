"""The kinds of workflow.

Code that depends on the kind uses a `match` that ends in `assert_never`. So, after you add a
kind here, mypy lists every place that must handle it.
"""

from enum import StrEnum
from typing import assert_never


class Kind(StrEnum):
    """A kind of workflow. The values are stored in generated modules, so they never change."""

    HANDOFF = "handoff"
    GROUP_CHAT = "group_chat"
    SEQUENTIAL = "sequential"
    GRAPH = "graph"
    DELEGATION = "delegation"

    @property
    def noun(self) -> str:
        """What messages and diagrams call this kind."""
        match self:
            case Kind.HANDOFF:
                return "handoff"
            case Kind.GROUP_CHAT:
                return "group chat"
            case Kind.SEQUENTIAL:
                return "pipeline"
            case Kind.GRAPH:
                return "graph"
            case Kind.DELEGATION:
                return "delegation"
            case _:
                assert_never(self)

    @property
    def is_ordered(self) -> bool:
        """Whether its members are numbered with an `order`."""
        match self:
            case Kind.GROUP_CHAT | Kind.SEQUENTIAL:
                return True
            case Kind.HANDOFF | Kind.GRAPH | Kind.DELEGATION:
                return False
            case _:
                assert_never(self)

    @property
    def uses_chat_conditions(self) -> bool:
        """Whether `@agent_termination_condition` can stop a workflow of this kind."""
        match self:
            case Kind.GROUP_CHAT:
                return True
            case Kind.HANDOFF | Kind.SEQUENTIAL | Kind.DELEGATION | Kind.GRAPH:
                return False
            case _:
                assert_never(self)
