"""Turns libcst expressions into the summary's, keeping only what can be read statically."""

from ast import literal_eval
from collections.abc import Sequence

import libcst as cst

from .summary import UNKNOWN, Argument, Expr, last_name
from .text import fold

_MAX_DEPTH = 40
_OPERATORS = {cst.Add: "+", cst.Subtract: "-", cst.Multiply: "*"}
_KEYWORDS = {"None": None, "True": True, "False": False}


def read_expression(node: cst.CSTNode, depth: int = 0) -> Expr:
    if depth > _MAX_DEPTH:
        return UNKNOWN
    depth += 1
    # Compared by identity: libcst's nodes are abstract base classes, which `isinstance` is slow on.
    if type(node) is cst.Name:
        name = fold(node.value)
        return ("const", _KEYWORDS[name]) if name in _KEYWORDS else ("name", name)
    if type(node) is cst.SimpleString:
        return _string(node.prefix, node.quote, node.raw_value)
    if type(node) is cst.Attribute:
        base = read_expression(node.value, depth)
        return UNKNOWN if base is UNKNOWN else ("attr", base, fold(node.attr.value))
    if type(node) is cst.Integer:
        return ("const", node.evaluated_value) if len(node.value) < 30 else UNKNOWN
    if type(node) is cst.Call:
        return _call(node, depth)
    return _compound(node, depth)


def read_arguments(arguments: Sequence[cst.Arg]) -> list[Argument]:
    return [
        Argument(
            each.star or (fold(each.keyword.value) if each.keyword else None),
            read_expression(each.value),
        )
        for each in arguments
    ]


def dotted(node: cst.BaseExpression | None) -> str:
    """The dotted name in an import statement."""
    parts = []
    while isinstance(node, cst.Attribute):
        parts.append(node.attr.value)
        node = node.value
    if isinstance(node, cst.Name):
        parts.append(node.value)
    return fold(".".join(reversed(parts)))


def _compound(node: cst.CSTNode, depth: int) -> Expr:
    if type(node) is cst.List or type(node) is cst.Tuple:
        if all(type(each.value) is cst.SimpleString for each in node.elements):  # As `__all__` is.
            return ("list", [read_expression(each.value) for each in node.elements])
    elif type(node) is cst.UnaryOperation and isinstance(node.operator, cst.Minus | cst.Plus):
        sign = "-" if isinstance(node.operator, cst.Minus) else "+"
        return ("binary", sign, ("const", 0), read_expression(node.expression, depth))
    elif type(node) is cst.BinaryOperation and (operator := _OPERATORS.get(type(node.operator))):
        left, right = read_expression(node.left, depth), read_expression(node.right, depth)
        return ("binary", operator, left, right)
    elif type(node) is cst.ConcatenatedString:
        return _joined([read_expression(node.left, depth), read_expression(node.right, depth)])
    elif type(node) is cst.FormattedString:
        return _joined([_formatted_part(node, part, depth) for part in node.parts])
    return UNKNOWN


def _call(node: cst.Call, depth: int) -> Expr:
    callee = read_expression(node.func, depth)
    if not node.args:
        return ("call", callee)
    if last_name(callee) in ("getattr", "import_module", "__import__"):
        match last_name(callee), [read_expression(each.value, depth) for each in node.args]:
            case "getattr", [base, ("const", str(name)), *_]:
                return ("attr", base, name)
            case "import_module", [("const", str(module))]:
                return ("module", 0, module)
            case "__import__", [("const", str(module))]:
                return ("module", 0, module.partition(".")[0])
    return UNKNOWN


def _string(prefix: str, quote: str, body: str) -> Expr:
    if "b" in prefix:
        return UNKNOWN
    if "r" in prefix or "\\" not in body:
        return ("const", body)
    try:
        # The space keeps a quote at the end of an f-string's piece from joining the closing ones.
        return ("const", literal_eval(f"{quote}{body} {quote}")[:-1])
    except (SyntaxError, ValueError):
        return UNKNOWN


def _formatted_part(string: cst.FormattedString, part: cst.CSTNode, depth: int) -> Expr:
    if isinstance(part, cst.FormattedStringText):
        body = part.value.replace("{{", "{").replace("}}", "}")
        return _string(string.prefix, string.quote, body)
    if isinstance(part, cst.FormattedStringExpression) and not (
        part.conversion or part.format_spec or part.equal
    ):
        return ("format", [read_expression(part.expression, depth)])
    return UNKNOWN


def _joined(parts: list[Expr]) -> Expr:
    if all(part[0] == "const" for part in parts):
        return ("const", "".join(part[1] for part in parts))
    return ("format", parts)
