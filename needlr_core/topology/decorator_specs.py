"""One description of each decorator. The scanner and reflection both read arguments by it.

A test compares these descriptions with the real signatures in `needlr_core.decorators`.
"""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from .declarations import AgentName, Handoff, Membership, Statement, StopCondition
from .kinds import Kind


class Takes(Enum):
    """What a parameter takes. The decorators and both readers match on this exhaustively."""

    STRING = auto()
    STRING_OR_NONE = auto()
    INTEGER = auto()
    # A class, or a string that names one.
    TARGET = auto()
    # Text that does not shape the topology. The scanner keeps it only if it is a literal.
    LABEL = auto()
    # A stop condition's class. It comes first, and all other arguments are passed on to it.
    CONDITION = auto()
    # Anything. Only a running workflow uses it, so the readers skip it.
    RUNTIME_VALUE = auto()


class DecoratorSpec(NamedTuple):
    """How to read one decorator.

    Attributes:
        name: The name under which `needlr_core` exports it.
        parameters: Every parameter, in the order of the signature.
        statement: Builds what the decorator declares. It is called by keyword, with each
            parameter that is not a `RUNTIME_VALUE`.
        may_be_bare: Whether it can be written without parentheses.
        may_repeat: Whether one class can have it more than once.
    """

    name: str
    parameters: Mapping[str, Takes]
    statement: Callable[..., Statement]
    may_be_bare: bool = False
    may_repeat: bool = True


AGENT = DecoratorSpec(
    "agent",
    {
        "instructions": Takes.RUNTIME_VALUE,
        "description": Takes.RUNTIME_VALUE,
        "name": Takes.STRING_OR_NONE,
        "tools": Takes.RUNTIME_VALUE,
        "default_options": Takes.RUNTIME_VALUE,
        "middleware": Takes.RUNTIME_VALUE,
        "context_providers": Takes.RUNTIME_VALUE,
    },
    AgentName,
    may_be_bare=True,
    may_repeat=False,
)
HANDOFFS_TO = DecoratorSpec("handoffs_to", {"target": Takes.TARGET, "reason": Takes.LABEL}, Handoff)
GROUP_CHAT_MEMBER = DecoratorSpec(
    "group_chat_member",
    {"group_name": Takes.STRING, "order": Takes.INTEGER},
    lambda group_name, order: Membership(Kind.GROUP_CHAT, group_name, order),
)
SEQUENCE_MEMBER = DecoratorSpec(
    "sequence_member",
    {"pipeline_name": Takes.STRING, "order": Takes.INTEGER},
    lambda pipeline_name, order: Membership(Kind.SEQUENTIAL, pipeline_name, order),
)
_CONDITION_PARAMETERS = {
    "condition_type": Takes.CONDITION,
    "args": Takes.RUNTIME_VALUE,
    "kwargs": Takes.RUNTIME_VALUE,
}
CHAT_CONDITION = DecoratorSpec(
    "agent_termination_condition",
    _CONDITION_PARAMETERS,
    lambda condition_type: StopCondition(chat_only=True, label=condition_type),
)
RUN_CONDITION = DecoratorSpec(
    "workflow_run_termination_condition",
    _CONDITION_PARAMETERS,
    lambda condition_type: StopCondition(chat_only=False, label=condition_type),
)

DECORATORS = {
    spec.name: spec
    for spec in (
        AGENT,
        HANDOFFS_TO,
        GROUP_CHAT_MEMBER,
        SEQUENCE_MEMBER,
        CHAT_CONDITION,
        RUN_CONDITION,
    )
}
