"""Turns libcst expressions into the summary's, keeping only what can be read statically."""

import ast
import re
from ast import literal_eval
from types import CodeType

import libcst as cst

from needlr_core.topology.lambdas import attributes_read

from . import forms
from .forms import UNKNOWN, Argument, Expr, last_name
from .text import fold

_MAX_DEPTH = 40
_EDGE_METHODS = ("when", "otherwise", "each")
# The keywords that take a function of a node's output, which diagrams show.
_FUNCTION_KEYWORDS = ("when", "test", "items")
# The calls that make a tool or an MCP server. Their arguments say whether it needs approval.
_TOOL_MAKER = re.compile(r"tool|FunctionTool|MCP\w+Tool")
_MAX_CODE_LENGTH = 200
_EMPTY_MODULE = cst.Module(body=())
# Enough for a type in quotes, and too little for most prose.
_MAY_BE_TYPE = re.compile(r"""[\w.]+(\s*[\[|][\w\s.,|'"\[\]()=-]*)?""")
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
        if all(
            type(element.value) is cst.SimpleString for element in node.elements
        ):  # As `__all__` is.
            items = [read_expression(element.value) for element in node.elements]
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
        match last_name(callee), [read_expression(argument.value, depth) for argument in node.args]:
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


def read_wiring(node: cst.CSTNode, depth: int = 0) -> Expr:
    """Like `read_expression`, but keeps the lists, calls and edges that may connect a graph.

    Any name may be an alias of ours, so they are recognised by their shape. To keep summaries
    small, they are read only in module-level constants and in definitions.
    """
    if depth > _MAX_DEPTH:
        return UNKNOWN
    if type(node) is cst.BinaryOperation and type(node.operator) is cst.Add:
        left, right = (read_wiring(side, depth + 1) for side in (node.left, node.right))
        return forms.Binary("+", left, right)
    if type(node) is cst.BinaryOperation and type(node.operator) is cst.BitOr:
        return forms.Either((read_type(node.left, depth + 1), read_type(node.right, depth + 1)))
    plain = read_expression(node, depth)
    if type(node) is cst.Call and (plain is UNKNOWN or isinstance(plain, forms.EmptyCall)):
        return _wiring_call(node, depth + 1)
    if plain is UNKNOWN and (type(node) is cst.List or type(node) is cst.Tuple):
        return _items(node, depth + 1)
    if type(node) is cst.Subscript and last_name(base := read_expression(node.value)):
        indexes = [part.slice.value for part in node.slice if type(part.slice) is cst.Index]
        return forms.Subscript(base, tuple(read_type(index, depth + 1) for index in indexes))
    return plain


def read_type(node: cst.BaseExpression, depth: int = 0) -> Expr:
    """An annotation, or a part of one. What is neither a type nor a literal is kept as `Code`."""
    if type(node) is cst.List:  # The parameters of a `Callable`.
        items = [read_type(element.value, depth + 1) for element in node.elements]
        return forms.Items(tuple(Argument(None, item) for item in items))
    match found := read_wiring(node, depth):
        case forms.Const(str(text)):
            return forms.Quoted(text, _unquoted(text.strip(), depth + 1))
        case forms.Name() | forms.Attribute() | forms.Subscript() | forms.Either() | forms.Const():
            return found
    return forms.Code(code_of(node))


def _unquoted(text: str, depth: int) -> Expr:
    if text.isidentifier() and text not in _KEYWORDS:
        return forms.Name(fold(text))
    if len(text) > _MAX_CODE_LENGTH or not _MAY_BE_TYPE.fullmatch(text):
        return UNKNOWN
    try:
        return read_type(cst.parse_expression(f"({text})"), depth)
    except cst.ParserSyntaxError:
        return UNKNOWN


def read_default(node: cst.BaseExpression) -> Expr:
    """A parameter's or a field's default. Any call is kept, with all of its arguments."""
    found = read_wiring(node)
    if found is UNKNOWN and type(node) is cst.Call:
        return forms.Call(read_expression(node.func), tuple(map(read_argument, node.args)))
    return found


def read_attribute(node: cst.BaseExpression) -> Expr:
    """The value of a class's attribute. A call is kept only if it may make a tool."""
    if type(node) is cst.Call and last_name(read_expression(node.func)) == "tool":
        return read_wiring(node)
    return read_expression(node)


def read_argument(node: cst.Arg, depth: int = 0, *, is_function: bool = False) -> Argument:
    keyword = node.star or (fold(node.keyword.value) if node.keyword else None)
    if keyword == "tools":
        return Argument(keyword, _tools(node.value, depth))
    value = read_wiring(node.value, depth)
    is_function = keyword in _FUNCTION_KEYWORDS if keyword else is_function
    if is_function and not isinstance(value, forms.Const | forms.Name | forms.Attribute):
        written = node.value
        value = _lambda(written) if type(written) is cst.Lambda else forms.Code(code_of(written))
    return Argument(keyword, value)


def _tools(node: cst.BaseExpression, depth: int) -> Expr:
    """An agent's `tools`. What cannot be followed is kept as `Code`, for diagrams."""
    if depth > _MAX_DEPTH:
        return UNKNOWN
    if (type(node) is cst.List or type(node) is cst.Tuple) and node.elements:
        items = (_tools(element.value, depth + 1) for element in node.elements)
        return forms.Items(tuple(Argument(None, item) for item in items))
    if type(node) is cst.BinaryOperation and type(node.operator) is cst.Add:
        return forms.Items(
            tuple(Argument(None, _tools(side, depth + 1)) for side in (node.left, node.right))
        )
    found = read_wiring(node, depth)
    if isinstance(found, forms.Name | forms.Attribute | forms.Call | forms.Const | forms.Strings):
        return found
    # The arguments of a call and the entries of a dict are left out, as they may hold a key.
    if type(node) is cst.Call and last_name(callee := read_expression(node.func)):
        return forms.Call(callee, (Argument("**", UNKNOWN),))
    return forms.Code("{...}" if type(node) is cst.Dict else code_of(node))


def _lambda(node: cst.Lambda) -> Expr:
    text, written = code_of(node.body), node.params
    positional = [*written.posonly_params, *written.params]
    has_room = positional or type(written.star_arg) is cst.Param
    if not has_room or not all(
        extra.default for extra in (*positional[1:], *written.kwonly_params)
    ):
        return forms.Code(text, takes_one_argument=False)
    if not positional:
        return forms.Code(text)
    source = f"lambda {positional[0].name.value}: ({_EMPTY_MODULE.code_for_node(node.body)}\n)"
    try:  # This runs none of it.
        constants = compile(source, "<lambda>", "eval").co_consts
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return forms.Code(text)
    code = next(constant for constant in constants if isinstance(constant, CodeType))
    return forms.Code(text, attributes=attributes_read(code))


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


def _wiring_call(node: cst.Call, depth: int) -> Expr:
    if type(node.func) is cst.Attribute and node.func.attr.value in _EDGE_METHODS:
        arguments = tuple(
            read_argument(argument, depth, is_function=position == 0)
            for position, argument in enumerate(node.args)
        )
        return forms.EdgeCall(read_wiring(node.func.value, depth), node.func.attr.value, arguments)
    callee = read_expression(node.func)
    if last_name(callee) in ("TypeVar", "NewType"):
        return forms.Call(callee, ())
    if last_name(callee) == "TypeAliasType" and len(node.args) > 1:
        listed = [
            part for extra in node.args[2:] for part in forms.parts_of(read_wiring(extra.value))
        ]
        return forms.Alias(
            tuple(map(forms.source_of, listed)), read_type(node.args[1].value, depth)
        )
    if (name := last_name(callee)) and (len(node.args) <= 1 or _TOOL_MAKER.fullmatch(name)):
        return forms.Call(callee, tuple(read_argument(argument, depth) for argument in node.args))
    return UNKNOWN


def _items(node: cst.List | cst.Tuple, depth: int) -> Expr:
    items = [read_wiring(element.value, depth) for element in node.elements]
    if all(isinstance(item, forms.Const | forms.Unknown | forms.Strings) for item in items):
        return UNKNOWN  # A table of data, which may be large.
    return forms.Items(
        tuple(
            Argument("*" if type(element) is cst.StarredElement else None, item)
            for element, item in zip(node.elements, items, strict=True)
        )
    )
