"""Reads the expressions that may connect the nodes of a graph: lists, calls and edges.

Any name may be an alias of ours, so they are recognised by their shape. To keep summaries small,
they are read only where a graph can use them: in module-level constants and in definitions.
"""

import ast

import libcst as cst

from . import forms
from .expressions import read_expression
from .forms import UNKNOWN, Argument, Expr, last_name
from .text import fold

_EDGE_METHODS = ("when", "otherwise", "each")
# The keywords that take a function of a node's output, which diagrams show.
_FUNCTION_KEYWORDS = ("when", "test", "items")
_MAX_DEPTH = 40
_MAX_CODE_LENGTH = 200
_EMPTY_MODULE = cst.Module(body=())


def read_wiring(node: cst.CSTNode, depth: int = 0) -> Expr:
    """Like `read_expression`, with the forms that only graphs need."""
    if depth > _MAX_DEPTH:
        return UNKNOWN
    if type(node) is cst.BinaryOperation and type(node.operator) is cst.Add:
        left, right = (read_wiring(side, depth + 1) for side in (node.left, node.right))
        return forms.Binary("+", left, right)
    plain = read_expression(node, depth)
    if type(node) is cst.Call and (plain is UNKNOWN or isinstance(plain, forms.EmptyCall)):
        return _call(node, depth + 1)
    if plain is UNKNOWN and (type(node) is cst.List or type(node) is cst.Tuple):
        return _items(node, depth + 1)
    if type(node) is cst.Subscript and last_name(base := read_expression(node.value)):
        indexes = [part.slice.value for part in node.slice if type(part.slice) is cst.Index]
        return forms.Subscript(base, tuple(_type(index, depth + 1) for index in indexes))
    return plain


def _type(node: cst.BaseExpression, depth: int) -> Expr:
    found = read_wiring(node, depth)
    is_named = isinstance(found, forms.Name | forms.Attribute | forms.Subscript)
    return found if is_named else forms.Code(code_of(node))


def read_default(node: cst.BaseExpression) -> Expr:
    """A parameter's default. Any call is kept, so that `output_of(A, B)` can be reported."""
    found = read_wiring(node)
    if found is UNKNOWN and type(node) is cst.Call:
        return forms.Call(read_expression(node.func), (Argument(None, UNKNOWN),) * len(node.args))
    return found


def read_argument(node: cst.Arg, depth: int = 0, *, is_function: bool = False) -> Argument:
    keyword = node.star or (fold(node.keyword.value) if node.keyword else None)
    value = read_wiring(node.value, depth)
    is_function = keyword in _FUNCTION_KEYWORDS if keyword else is_function
    if is_function and not isinstance(value, forms.Const | forms.Name | forms.Attribute):
        shown = node.value.body if type(node.value) is cst.Lambda else node.value
        value = forms.Code(code_of(shown))
    return Argument(keyword, value)


def code_of(node: cst.BaseExpression) -> str:
    """The expression as one short line, without its comments."""
    if type(node) is cst.Name:
        return node.value
    code = _EMPTY_MODULE.code_for_node(node)
    try:
        code = ast.unparse(ast.parse(f"({code})", mode="eval")) if "\n" in code else code
    except (SyntaxError, ValueError, RecursionError):  # libcst knows newer syntax than Python may.
        code = " ".join(code.split())
    return code if len(code) <= _MAX_CODE_LENGTH else f"{code[:_MAX_CODE_LENGTH]}..."


def _call(node: cst.Call, depth: int) -> Expr:
    if type(node.func) is cst.Attribute and node.func.attr.value in _EDGE_METHODS:
        arguments = tuple(
            read_argument(each, depth, is_function=position == 0)
            for position, each in enumerate(node.args)
        )
        return forms.EdgeCall(read_wiring(node.func.value, depth), node.func.attr.value, arguments)
    callee = read_expression(node.func)
    if last_name(callee) == "TypeVar":
        return forms.Call(callee, ())
    if len(node.args) <= 1 and last_name(callee):
        return forms.Call(callee, tuple(read_argument(each, depth) for each in node.args))
    return UNKNOWN


def _items(node: cst.List | cst.Tuple, depth: int) -> Expr:
    items = [read_wiring(each.value, depth) for each in node.elements]
    if all(isinstance(each, forms.Const | forms.Unknown | forms.Strings) for each in items):
        return UNKNOWN  # A table of data, which may be large.
    return forms.Items(
        tuple(
            Argument("*" if type(element) is cst.StarredElement else None, item)
            for element, item in zip(node.elements, items, strict=True)
        )
    )
