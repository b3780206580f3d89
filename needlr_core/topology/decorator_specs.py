"""One description of each decorator. The scanner and reflection both read arguments by it.

A test compares these descriptions with the real signatures in `needlr_core.decorators`.
"""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from .declarations import (
    AgentName,
    Delegation,
    GraphNode,
    Handoff,
    LoopBack,
    Membership,
    PersonName,
    Statement,
    StopCondition,
    Subworkflow,
)
from .graph_terms import Join, Route
from .kinds import Kind


class Takes(Enum):
    """What a parameter takes. The decorators and both readers match on this exhaustively."""

    STRING = auto()
    STRING_OR_NONE = auto()
    INTEGER = auto()
    BOOLEAN = auto()
    # A string that is a value of `Join`, or of `Route`.
    JOIN = auto()
    ROUTE = auto()
    # The entries of `after`, or just one. They are read as a tuple of `AfterEdge`.
    EDGES = auto()
    # The classes or functions of some nodes, or just one. They are read as a tuple of `ClassRef`.
    NODES = auto()
    NODE_OR_NONE = auto()
    # A function of a node's output. It is read as a label, which only the scanner has,
    # and a `Lambda`.
    TEST = auto()
    # A class, or a string that names one.
    TARGET = auto()
    TARGET_OR_NONE = auto()
    # A member of a workflow: its class, its function, or a string that names it.
    MEMBER_OR_NONE = auto()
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
        may_be_on_function: Whether a function can have it, as well as a class.
    """

    name: str
    parameters: Mapping[str, Takes]
    statement: Callable[..., Statement]
    may_be_bare: bool = False
    may_repeat: bool = True
    may_be_on_function: bool = False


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
        "shares_tool_results": Takes.RUNTIME_VALUE,
        "compaction_strategy": Takes.RUNTIME_VALUE,
        "tokenizer": Takes.RUNTIME_VALUE,
        "additional_properties": Takes.RUNTIME_VALUE,
        "require_per_service_call_history_persistence": Takes.RUNTIME_VALUE,
        "streams_live": Takes.RUNTIME_VALUE,
    },
    AgentName,
    may_be_bare=True,
    may_repeat=False,
)
HUMAN = DecoratorSpec(
    "human",
    {
        "name": Takes.STRING_OR_NONE,
        "description": Takes.RUNTIME_VALUE,
        "is_user": Takes.BOOLEAN,
        "asks": Takes.LABEL,
    },
    PersonName,
    may_be_bare=True,
    may_repeat=False,
)
SUBWORKFLOW = DecoratorSpec(
    "subworkflow",
    {
        "handoff": Takes.TARGET_OR_NONE,
        "group_chat": Takes.STRING_OR_NONE,
        "pipeline": Takes.STRING_OR_NONE,
        "graph": Takes.STRING_OR_NONE,
        "output_from": Takes.MEMBER_OR_NONE,
        "max_iterations": Takes.RUNTIME_VALUE,
    },
    Subworkflow,
    may_repeat=False,
)
HANDOFFS_TO = DecoratorSpec(
    "handoffs_to",
    {"target": Takes.TARGET, "reason": Takes.LABEL, "with_note": Takes.BOOLEAN},
    Handoff,
)
DELEGATES_TO = DecoratorSpec(
    "delegates_to", {"target": Takes.TARGET, "reason": Takes.LABEL}, Delegation
)
GROUP_CHAT_MEMBER = DecoratorSpec(
    "group_chat_member",
    {"group_name": Takes.STRING, "order": Takes.INTEGER},
    lambda group_name, order: Membership(Kind.GROUP_CHAT, group_name, order),
)
GROUP_CHAT_MODERATOR = DecoratorSpec(
    "group_chat_moderator",
    {"group_name": Takes.STRING},
    lambda group_name: Membership(Kind.GROUP_CHAT, group_name, 0, is_moderator=True),
)
SEQUENCE_MEMBER = DecoratorSpec(
    "sequence_member",
    {"pipeline_name": Takes.STRING, "order": Takes.INTEGER},
    lambda pipeline_name, order: Membership(Kind.SEQUENTIAL, pipeline_name, order),
)
GRAPH_NODE = DecoratorSpec(
    "graph_node",
    {
        "graph_name": Takes.STRING,
        "after": Takes.EDGES,
        "join": Takes.JOIN,
        "route": Takes.ROUTE,
        "optional": Takes.BOOLEAN,
        "sees": Takes.NODES,
        "timeout": Takes.RUNTIME_VALUE,
        "answer": Takes.BOOLEAN,
        "repeatable": Takes.BOOLEAN,
        "previous_only": Takes.BOOLEAN,
    },
    lambda graph_name, after, join, route, optional, sees, answer, repeatable, previous_only: (
        GraphNode(
            graph_name,
            after,
            Join(join),
            Route(route),
            optional,
            sees,
            answer,
            repeatable,
            previous_only,
        )
    ),
    may_be_on_function=True,
)
LOOPS_TO = DecoratorSpec(
    "loops_to",
    {
        "graph_name": Takes.STRING,
        "head": Takes.NODE_OR_NONE,
        "when": Takes.TEST,
        "max_rounds": Takes.RUNTIME_VALUE,
    },
    lambda graph_name, head, when: LoopBack(graph_name, head, *when),
    may_be_on_function=True,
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
        HUMAN,
        SUBWORKFLOW,
        HANDOFFS_TO,
        DELEGATES_TO,
        GROUP_CHAT_MEMBER,
        GROUP_CHAT_MODERATOR,
        SEQUENCE_MEMBER,
        GRAPH_NODE,
        LOOPS_TO,
        CHAT_CONDITION,
        RUN_CONDITION,
    )
}
