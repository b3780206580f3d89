"""Tells which diagnostics may only follow from another mistake. They are not reported."""

from collections.abc import Iterable

from needlr_core.topology import rules
from needlr_core.topology.declarations import Membership, Site
from needlr_core.topology.diagnostics import Diagnostic
from needlr_core.topology.rules import graphs

from .resolve.reader import ScannedClasses

_GRAPH_CODES = {rule.code for rule in vars(graphs).values() if isinstance(rule, rules.Rule)}
_UNREAD_DECORATOR_CODES = {
    rules.FORWARD_REFERENCE.code,
    rules.UNREADABLE_ARGUMENT.code,
    rules.BAD_ARGUMENTS.code,
}
# The rules that report something as missing.
_MISSING_CODES = {
    rules.UNKNOWN_TARGET.code,
    rules.LONE_MEMBER.code,
    rules.UNUSED_AGENT.code,
    rules.UNKNOWN_SUBWORKFLOW.code,
    rules.UNKNOWN_OUTPUT.code,
    rules.LONE_MODERATOR.code,
}


def may_follow_from_parse_error(
    found: Diagnostic, site: Site, classes: ScannedClasses, unparsed: Iterable[bytes]
) -> bool:
    """Whether the name that it misses appears in the text of a file that could not be parsed."""
    if found.code not in _MISSING_CODES:
        return False
    statement = classes.statements[site].statement
    if isinstance(statement, Membership):
        name = statement.name
    else:
        values = (getattr(statement, parameter, None) for parameter in found.about)
        value = next((value for value in values if value is not None), site.ref)
        name = str(value).rpartition(".")[2]
    return any(name.encode(errors="replace") in text for text in unparsed)


def may_follow_from_unread_part(found: Diagnostic, site: Site, classes: ScannedClasses) -> bool:
    """Whether it is about a graph with a node or a loop that could not be read.

    An agent may also seem unused only because a decorator in its module could not be read.
    """
    if found.code == rules.UNUSED_AGENT.code:
        return any(
            mistake.module == site.ref.module and mistake.diagnostic.code in _UNREAD_DECORATOR_CODES
            for mistake in classes.diagnostics
        )
    declaration = classes.declaration(site.ref)
    if declaration is None or found.code not in _GRAPH_CODES:
        return False
    names = {membership.name for membership in declaration.memberships.values()}
    return not classes.incomplete_graphs.isdisjoint({None, *names})
