"""Fits the rules of delegates, moderators and subworkflows to the arguments that break them."""

from typing import NamedTuple

from needlr_core.topology import rules
from needlr_core.topology.declarations import Delegation, Membership, Subworkflow
from needlr_core.topology.diagnostics import Diagnostic

from .resolve.definitions import ReadStatement

# The rules about the class or the workflow that a decorator names.
_ABOUT_A_NAME = {
    rules.UNKNOWN_TARGET.code,
    rules.AMBIGUOUS_TARGET.code,
    rules.NOT_AN_AGENT.code,
    rules.NESTING_CYCLE.code,
    rules.REPEATED_DELEGATION.code,
    rules.UNKNOWN_SUBWORKFLOW.code,
    rules.LONE_MODERATOR.code,
}


class NamingArgument(NamedTuple):
    """An argument that names a class or a workflow."""

    node_id: int
    value: object


def argument_of(found: Diagnostic, read: ReadStatement) -> NamingArgument | None:
    """The argument that the diagnostic is about. None if it is about the whole decorator."""
    value: object
    match read.statement:
        case Subworkflow(output_from=value) if found.code == rules.UNKNOWN_OUTPUT.code:
            parameter = "output_from"
        case _ if found.code not in _ABOUT_A_NAME:
            return None
        case Subworkflow() as statement:
            # The workflow's parameter comes before `output_from`.
            parameter, value = next(
                each for each in statement._asdict().items() if each[1] is not None
            )
        case Delegation(target=value):
            parameter = "target"
        case Membership(name=value, is_moderator=True):
            parameter = "group_name"
        case _:
            return None
    return NamingArgument(read.argument_node_ids[parameter], value)
