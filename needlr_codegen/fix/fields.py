"""Corrects a field's name in the lambda of an edge or a loop."""

import ast

from needlr_core.topology import rules
from needlr_core.topology.declarations import GraphNode, LoopBack, Site
from needlr_core.topology.diagnostics import Diagnostic
from needlr_core.topology.graph.lambda_checks import unknown_fields

from ..scan.analysis import Analysis
from .edits import Code, Edit, NoFixError, Remedy
from .names import Spellings


def respell_field(analysis: Analysis, found: Diagnostic, site: Site) -> Remedy:
    """A lambda in a constant is left, as other edges may use it too."""
    read = analysis.classes.statements[site]
    match read.statement:
        case GraphNode(after=after) if found.part is not None:
            source, function = after[found.part].source, after[found.part].function
            node_id = read.part_node_ids[found.part]
        case LoopBack(function=function):
            source, node_id = site.ref, read.argument_node_ids["when"]
    output = analysis.classes.output_of(source)
    assert output, "the rule was broken"
    old = next(
        field
        for field in unknown_fields(function, output)
        if found.message
        == rules.UNKNOWN_FIELD.message.format(field=field, source=source.name, output=output.name)
    )
    # A near name on a builtin type is more likely a missing `Returns`.
    new = Spellings(output.attributes).clear_match(old) if output.is_model else None
    if new is None:
        raise NoFixError
    edits = _edits(Code(analysis.parsed, site.ref.module), node_id, old, new)
    return Remedy(f"Change `{old}` to `{new}`", edits)


def _edits(code: Code, node_id: int, old: str, new: str) -> tuple[Edit, ...]:
    place = code.locate(node_id)
    lines = code.lines[place.line - 1 : place.end_line]
    lines[-1] = lines[-1][: place.end_column - 1]
    lines[0] = lines[0][place.column - 1 :].rjust(len(lines[0]))
    try:
        nodes = list(ast.walk(ast.parse("\n".join(["(", *lines, ")"]))))
        (function,) = (node for node in nodes if isinstance(node, ast.Lambda))
    except (SyntaxError, ValueError):
        raise NoFixError from None
    parameter = [*function.args.posonlyargs, *function.args.args][0].arg
    edits = []
    for node in ast.walk(function.body):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) if name == parameter:
                raise NoFixError
            case ast.Attribute(ast.Name(id=name), attr) if (name, attr) == (parameter, old):
                row = (node.end_lineno or 0) - 2  # Python counts from 1, and has our bracket.
                before = lines[row].encode()[: node.end_col_offset].decode()
                if not before.endswith(old):
                    raise NoFixError
                line, end = place.line + row, len(before) + 1
                at = place._replace(line=line, column=end - len(old), end_line=line, end_column=end)
                edits.append(Edit(at, new))
    if not edits:
        raise NoFixError
    return tuple(edits)
