"""Turns libcst expressions into the summary's, keeping only what can be read statically."""

from ast import literal_eval

import libcst as cst

from . import forms
from .forms import UNKNOWN, Expr, last_name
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
        return forms.Const(_KEYWORDS[name]) if name in _KEYWORDS else forms.Name(name)
    if type(node) is cst.SimpleString:
        return _simple_string(node)
    if type(node) is cst.Attribute:
        base = read_expression(node.value, depth)
        return UNKNOWN if base is UNKNOWN else forms.Attribute(base, fold(node.attr.value))
    if type(node) is cst.Integer:
        return forms.Const(int(node.value, 0)) if len(node.value) < 30 else UNKNOWN
    if type(node) is cst.Call:
        return _call(node, depth)
    return _compound(node, depth)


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
            items = [read_expression(each.value) for each in node.elements]
            return UNKNOWN if (texts := _texts(items)) is None else forms.Strings(texts)
    elif type(node) is cst.UnaryOperation and isinstance(node.operator, cst.Minus | cst.Plus):
        sign = "-" if isinstance(node.operator, cst.Minus) else "+"
        return forms.Binary(sign, forms.Const(0), read_expression(node.expression, depth))
    elif type(node) is cst.BinaryOperation and (operator := _OPERATORS.get(type(node.operator))):
        left, right = read_expression(node.left, depth), read_expression(node.right, depth)
        return forms.Binary(operator, left, right)
    elif type(node) is cst.ConcatenatedString:
        return _joined([read_expression(node.left, depth), read_expression(node.right, depth)])
    elif type(node) is cst.FormattedString:
        return _joined([_formatted_part(node, part, depth) for part in node.parts])
    return UNKNOWN


def _call(node: cst.Call, depth: int) -> Expr:
    callee = read_expression(node.func, depth)
    if not node.args:
        return forms.EmptyCall(callee)
    if last_name(callee) in ("getattr", "import_module", "__import__"):
        match last_name(callee), [read_expression(each.value, depth) for each in node.args]:
            case "getattr", [base, forms.Const(str(name)), *_]:
                return forms.Attribute(base, name)
            case "import_module", [forms.Const(str(module))]:
                return forms.Import(0, module)
            case "__import__", [forms.Const(str(module))]:
                return forms.Import(0, module.partition(".")[0])
    return UNKNOWN


def _simple_string(node: cst.SimpleString) -> Expr:
    text = node.value
    if text[0] in "'\"" and text[1] != text[0]:  # The common case. libcst's properties are slow.
        return _string("", text[0], text[1:-1])
    return _string(node.prefix, node.quote, node.raw_value)


def _string(prefix: str, quote: str, body: str) -> Expr:
    if "b" in prefix:
        return UNKNOWN
    if "r" in prefix or "\\" not in body:
        return forms.Const(body)
    try:
        # The body may end in a quote. The added space keeps it apart from the closing quotes.
        return forms.Const(literal_eval(f"{quote}{body} {quote}")[:-1])
    except (SyntaxError, ValueError):
        return UNKNOWN


def _formatted_part(string: cst.FormattedString, part: cst.CSTNode, depth: int) -> Expr:
    if isinstance(part, cst.FormattedStringText):
        body = part.value.replace("{{", "{").replace("}}", "}")
        return _string(string.prefix, string.quote, body)
    if isinstance(part, cst.FormattedStringExpression) and not (
        part.conversion or part.format_spec or part.equal
    ):
        return forms.FString((read_expression(part.expression, depth),))
    return UNKNOWN


def _joined(parts: list[Expr]) -> Expr:
    texts = _texts(parts)
    return forms.FString(tuple(parts)) if texts is None else forms.Const("".join(texts))


def _texts(parts: list[Expr]) -> tuple[str, ...] | None:
    """The values of string literals, or None if any part is something else."""
    texts = tuple(str(part.value) for part in parts if isinstance(part, forms.Const))
    return texts if len(texts) == len(parts) else None
