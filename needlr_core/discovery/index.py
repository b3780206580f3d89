"""The index in a generated module: where each class lives, and what it declared.

It is three module-level names. `NEEDLR_FORMAT` is the format's number, and `NEEDLR_EXCLUDE` holds
the exclude patterns. `NEEDLR_INDEX` has a key for each module that declares something: its name,
without the package's. The value is a function that imports the module's classes and function
nodes, and the rows of each.

Format 1 is read in the same way. It has only the rows of agents, handoffs, chats and pipelines.
"""

from collections.abc import Callable, Mapping
from typing import assert_never

from ..topology.declarations import (
    AgentName,
    ClassRef,
    Declaration,
    Delegation,
    GraphNode,
    Handoff,
    LoopBack,
    Membership,
    PersonName,
    Signature,
    StopCondition,
    Subworkflow,
)
from ..topology.kinds import Kind
from .modules import is_within

# The format that is written. Every older one is read too.
FORMAT = 2
_MODERATOR = "moderator"
# The rows that do not start with their workflow's kind.
_KINDS = {_MODERATOR: Kind.GROUP_CHAT}

# A statement as it is stored, such as `("handoff", "Billing")`.
Row = tuple[str, str] | tuple[str, str, int]
Rows = tuple[Row, ...]
Index = Mapping[str, tuple[Callable[[], object], Mapping[str, Rows]]]


def is_in_workflow(rows: Rows, kind: Kind, name: str) -> bool:
    """Whether the rows put their class in that chat, pipeline or graph."""
    return any((_KINDS.get(row[0], row[0]), row[1]) == (kind, name) for row in rows)


def rows_of(declaration: Declaration, package: str) -> Rows:
    """The statements that say which workflows it is in. Both readers must give the same rows."""
    agent: list[Row] = []
    handoffs: list[Row] = []
    delegations: list[Row] = []
    memberships: list[Row] = []
    for statement in declaration.statements:
        match statement:
            case AgentName():
                agent.append(("agent", declaration.agent_id))
            case PersonName():
                agent.append(("human", declaration.agent_id))
            case Subworkflow():
                # Its workflow is read from the live class, so editing that makes nothing stale.
                agent.append(("subworkflow", declaration.agent_id))
            case Delegation():
                delegations.append((Kind.DELEGATION.value, _target_name(statement.target, package)))
            case Handoff():
                handoffs.append((Kind.HANDOFF.value, _target_name(statement.target, package)))
            case Membership() if statement.is_moderator:
                memberships.append((_MODERATOR, statement.name))
            case Membership():
                memberships.append((statement.kind.value, statement.name, statement.order))
            case GraphNode():
                # The edges are read from the live node, so editing them makes nothing stale.
                memberships.append((Kind.GRAPH.value, statement.graph_name))
            case StopCondition() | LoopBack() | Signature():
                pass  # It does not change which agents a workflow has.
            case _:
                assert_never(statement)
    return (*agent, *handoffs, *delegations, *memberships)


def _target_name(target: ClassRef | str, package: str) -> str:
    if isinstance(target, str):
        return target
    # Outside the package, the scanner may see only an alias where reflection sees the real name.
    return target.name if is_within(target.module, package) else "<elsewhere>"
