"""The index in a generated module: where each class lives, and what it declared.

Format 1 is three module-level names. `NEEDLR_FORMAT` is 1, and `NEEDLR_EXCLUDE` holds the exclude
patterns. `NEEDLR_INDEX` has a key for each module that declares something: its name, without the
package's. The value is a function that imports the module's classes, and each class's rows.

Format 2 lists function nodes as it lists classes. It adds the rows `("graph", name)`,
`("moderator", chat)`, `("delegation", target)`, `("human", id)` and `("subworkflow", id)`. A module
with no such row is still written in format 1, so that an upgrade makes nothing stale.
"""

from collections.abc import Callable, Iterable, Mapping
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

# The newest format. Every older one is read too.
FORMAT = 2
_MODERATOR = "moderator"
# The rows that do not start with their workflow's kind.
_KINDS = {_MODERATOR: Kind.GROUP_CHAT}

# A statement as it is stored, such as `("handoff", "Billing")`.
Row = tuple[str, str] | tuple[str, str, int]
Rows = tuple[Row, ...]
Index = Mapping[str, tuple[Callable[[], object], Mapping[str, Rows]]]


def format_of(declarations: Iterable[Declaration]) -> int:
    """The oldest format that can hold the rows of a package's declarations."""
    return 2 if any(map(_needs_format_2, declarations)) else 1


def _needs_format_2(declaration: Declaration) -> bool:
    return any(
        isinstance(each, GraphNode | Signature | Delegation | PersonName | Subworkflow)
        or (isinstance(each, Membership) and each.is_moderator)
        for each in declaration.statements
    )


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
