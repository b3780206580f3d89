"""The public decorators. Each leaves a `Mark` on a class or a function, and returns it unchanged.

Each one is also described in `topology.decorator_specs`, which tells the readers what it means.
"""

from .conditions import agent_termination_condition, workflow_run_termination_condition
from .graphs import graph_node, loops_to
from .roles import agent, human, subworkflow
from .teams import (
    delegates_to,
    group_chat_member,
    group_chat_moderator,
    handoffs_to,
    sequence_member,
)

__all__ = [
    "agent",
    "agent_termination_condition",
    "delegates_to",
    "graph_node",
    "group_chat_member",
    "group_chat_moderator",
    "handoffs_to",
    "human",
    "loops_to",
    "sequence_member",
    "subworkflow",
    "workflow_run_termination_condition",
]
