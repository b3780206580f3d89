"""Fits the rules of graphs to source files: where each points, and when it only adds noise."""

import re

from needlr_core.topology import rules
from needlr_core.topology.declarations import GraphNode, Signature, Site
from needlr_core.topology.diagnostics import Diagnostic
from needlr_core.topology.rules import graphs

from .resolve.definitions import ReadStatement
from .resolve.reader import ScannedClasses

_CODES = {rule.code for rule in vars(graphs).values() if isinstance(rule, rules.Rule)}
_UNREAD_DECORATOR = {
    rules.FORWARD_REFERENCE.code,
    rules.UNREADABLE_ARGUMENT.code,
    rules.BAD_ARGUMENTS.code,
}
# The rules whose message names the source of an edge, a parameter, or a parameter's source.
_ABOUT_AN_EDGE = {
    rules.NOT_IN_GRAPH.code,
    rules.REPEATED_EDGE.code,
    rules.CONDITION_ON_MAP.code,
    rules.LONE_OTHERWISE.code,
    rules.TIED_EDGES.code,
}
_ABOUT_A_PARAMETER = {rules.UNFILLED_PARAMETER.code, rules.NOT_A_HEAD.code}
_ABOUT_A_DEFAULT = {
    rules.NOT_UPSTREAM.code,
    rules.UNSURE_OUTPUT.code,
    rules.OUTPUT_OF_MAP.code,
}


def node_id_of(found: Diagnostic, read: ReadStatement) -> int:
    """The one edge or parameter that the diagnostic names, or else the whole statement."""
    names: list[str | None] = []
    match read.statement:
        case GraphNode(after=edges) if found.code in _ABOUT_AN_EDGE:
            names = [edge.source.name for edge in edges]
        case Signature(parameters=parameters) if found.code in _ABOUT_A_PARAMETER:
            names = [each.name for each in parameters]
        case Signature(parameters=parameters) if found.code in _ABOUT_A_DEFAULT:
            names = [each.source.name if each.source else None for each in parameters]
    words = set(re.findall(r"\w+", found.message))
    named = [position for position, name in enumerate(names) if name in words]
    if found.code == rules.REPEATED_EDGE.code:
        named = [position for position in named if names[position] in names[:position]]
    return read.part_node_ids[named[0]] if len(named) == 1 else read.node_id


def may_follow_from_unread_part(found: Diagnostic, site: Site, classes: ScannedClasses) -> bool:
    """Whether it is about a graph with a node or a loop that could not be read.

    An agent may also seem unused only because a decorator in its module could not be read.
    """
    if found.code == rules.UNUSED_AGENT.code:
        return any(
            mistake.module == site.ref.module and mistake.diagnostic.code in _UNREAD_DECORATOR
            for mistake in classes.diagnostics
        )
    declaration = classes.declaration(site.ref)
    if declaration is None or found.code not in _CODES:
        return False
    graphs = {each.name for each in declaration.memberships.values()}
    return not classes.incomplete_graphs.isdisjoint({None, *graphs})
