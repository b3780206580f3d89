"""Shapes of statement that the scanner recognises as a whole."""

from collections.abc import Mapping

import libcst as cst

from . import forms
from .expressions import dotted, read_expression
from .forms import UNKNOWN, Expr
from .text import fold

_GROWING_METHODS = ("append", "extend", "insert")
_LIST_METHODS = (*_GROWING_METHODS, "remove", "pop", "clear", "reverse", "sort")


def changed_list(node: cst.CSTNode, latest: Mapping[str, Expr]) -> str | None:
    """The module's list that is changed by calling or assigning to `node`, as in `AFTER.append`."""
    if type(node) is cst.Attribute and node.attr.value in _LIST_METHODS:
        may_be_imported = node.attr.value in _GROWING_METHODS
    elif type(node) is cst.Subscript:
        may_be_imported = False
    else:
        return None
    name = fold(node.value.value) if type(node.value) is cst.Name else ""
    match latest.get(name):
        case forms.Items() | forms.Strings() | forms.Binary():
            return name
        case forms.ImportFrom() | forms.Name() if may_be_imported:
            return name
    return None


def is_main_guard(test: cst.BaseExpression) -> bool:
    if type(test) is not cst.Comparison or type(test.comparisons[0].operator) is not cst.Equal:
        return False
    sides = [read_expression(test.left), read_expression(test.comparisons[0].comparator)]
    return forms.Name("__name__") in sides and forms.Const("__main__") in sides


def unpacked_constants(target: cst.CSTNode, source: cst.CSTNode) -> list[tuple[cst.CSTNode, Expr]]:
    """The pairs in `FIRST, SECOND = 1, 2`."""
    if type(target) is not cst.Tuple or type(source) is not cst.Tuple:
        return []
    values = [read_expression(element.value) for element in source.elements]
    if any(type(element) is not cst.Element for element in (*target.elements, *source.elements)):
        return []
    return [
        (element.value, value if isinstance(value, forms.Const) else UNKNOWN)
        for element, value in zip(target.elements, values, strict=False)
    ]


def plain_attributes(node: cst.ClassDef) -> dict[str, Expr]:
    """`NAME = literal` in the class body. With any branch or loop there, none can be trusted."""
    attributes: dict[str, Expr] = {}
    for line in node.body.body:
        if type(line) is cst.FunctionDef:
            attributes[fold(line.name.value)] = UNKNOWN
        elif type(line) is not cst.ClassDef and isinstance(line, cst.BaseCompoundStatement):
            return {}
        for statement in line.body if type(line) is cst.SimpleStatementLine else [line]:
            if type(statement) is cst.Assign:
                value = read_expression(statement.value)
                attributes |= {dotted(each.target): value for each in statement.targets}
            elif type(statement) is cst.AnnAssign and statement.value:
                attributes[dotted(statement.target)] = read_expression(statement.value)
            elif type(statement) is cst.AugAssign:
                attributes[dotted(statement.target)] = UNKNOWN
    return attributes
