"""Finds the argument that an editor marks, where the command line names the whole decorator.

Scripts read the command line's lines and columns, so those stay as they are.
"""

from needlr_core.topology import rules
from needlr_core.topology.diagnostics import Diagnostic

from .resolve.definitions import ReadStatement

_NAMES = ("group_name", "pipeline_name", "graph_name", "name")

# For each rule, the parameters that can break it. No decorator has two of one row.
_PARAMETERS = {
    rule.code: parameters
    for parameters, broken in {
        ("target",): (
            *(rules.UNKNOWN_TARGET, rules.AMBIGUOUS_TARGET, rules.NOT_AN_AGENT),
            *(rules.SELF_HANDOFF, rules.REPEATED_HANDOFF, rules.MISPLACED_SUBWORKFLOW),
        ),
        _NAMES: (
            *(rules.LONE_MEMBER, rules.REPEATED_ID, rules.BLANK_NAME, rules.HELPER_COLLISION),
            *(rules.IMPOSSIBLE_HELPER, rules.CASE_VARIANT, rules.MISSPELT_NAME),
            rules.LOOP_WITHOUT_NODE,
        ),
        ("order",): (rules.TIED_ORDER,),
        ("after", "head"): (rules.NOT_IN_GRAPH, rules.MAP_WITH_OTHER_EDGES),
        ("sees", "head"): (rules.NOT_UPSTREAM, rules.BYPASSED_HEAD),
    }.items()
    for rule in broken
}


def marked_node_id(found: Diagnostic, read: ReadStatement) -> int:
    """That of the argument that breaks the rule, or else that of the whole statement."""
    written = read.argument_node_ids
    parameters = _PARAMETERS.get(found.code, ())
    return next((written[each] for each in parameters if each in written), read.node_id)
