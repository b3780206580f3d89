"""Reads single statements for the walker: decorators, signatures, and a few common idioms."""

from collections.abc import Callable, Iterator, Mapping

import libcst as cst

from . import forms
from .expressions import (
    code_of,
    dotted,
    read_argument,
    read_attribute,
    read_default,
    read_expression,
    read_type,
    read_wiring,
)
from .forms import UNKNOWN, Expr
from .summary import Decorator, Field, FunctionSummary, Parameter, ParameterKind
from .text import fold

_GROWING_METHODS = ("append", "extend", "insert")
_LIST_METHODS = (*_GROWING_METHODS, "remove", "pop", "clear", "reverse", "sort")
# Gives a piece of syntax the next `node_id`.
Number = Callable[[cst.CSTNode], int]


def read_decorator(node: cst.Decorator, number: Number) -> Decorator:
    call = node.decorator
    if type(call) is not cst.Call:
        return Decorator(read_expression(call), None, number(node), [], [])
    arguments = list(map(read_argument, call.args))
    entries = [
        entry
        for argument, (keyword, _) in zip(call.args, arguments, strict=True)
        if keyword == "after"
        for entry in _entries(argument.value)
    ]
    return Decorator(
        read_expression(call.func),
        arguments,
        number(node),
        [*map(number, entries)],
        [number(argument.value) for argument in call.args],
    )


def _entries(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    if isinstance(node, cst.List | cst.Tuple):
        return [element.value for element in node.elements]
    return [node]


def read_function(
    node: cst.FunctionDef, step: int, decorators: list[Decorator], number: Number
) -> FunctionSummary:
    parameters = [
        Parameter(
            fold(parameter.name.value),
            kind,
            read_default(parameter.default) if parameter.default else None,
            number(parameter),
            read_type(parameter.annotation.annotation) if parameter.annotation else None,
        )
        for parameter, kind in parameters_of(node.params)
    ]
    return FunctionSummary(
        fold(node.name.value),
        step,
        decorators,
        parameters,
        _returns(node) if decorators else None,
        number(node.name),
        read_type(node.returns.annotation) if node.returns else None,
        node.asynchronous is not None,
        type_parameters_of(node),
    )


def type_parameters_of(node: cst.ClassDef | cst.FunctionDef | cst.TypeAlias) -> tuple[str, ...]:
    written = node.type_parameters.params if node.type_parameters else ()
    return tuple(fold(parameter.param.name.value) for parameter in written)


def read_fields(node: cst.ClassDef, number: Number) -> list[Field]:
    """The annotated names directly in the class body."""
    return [
        Field(
            fold(statement.target.value),
            read_type(statement.annotation.annotation),
            read_default(statement.value) if statement.value else None,
            number(statement),
        )
        for line in node.body.body
        for statement in (line.body if type(line) is cst.SimpleStatementLine else [line])
        if type(statement) is cst.AnnAssign and type(statement.target) is cst.Name
    ]


def read_methods(node: cst.ClassDef, step: int, number: Number) -> list[FunctionSummary]:
    """The decorated functions directly in the class body."""
    return [
        read_function(line, step, [read_decorator(at, number) for at in line.decorators], number)
        for line in node.body.body
        if type(line) is cst.FunctionDef and line.decorators
    ]


def _returns(node: cst.FunctionDef) -> str | None:
    if node.returns is None:
        return None
    code = code_of(node.returns.annotation)
    return code.strip("\"'") if type(node.returns.annotation) is cst.SimpleString else code


def parameters_of(signature: cst.Parameters) -> Iterator[tuple[cst.Param, ParameterKind]]:
    """In the order that they are written."""
    for parameter in (*signature.posonly_params, *signature.params):
        yield parameter, "positional"
    if type(signature.star_arg) is cst.Param:
        yield signature.star_arg, "variadic"
    for parameter in signature.kwonly_params:
        yield parameter, "keyword"
    if signature.star_kwarg:
        yield signature.star_kwarg, "variadic"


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
    values = [read_wiring(element.value) for element in source.elements]
    if any(type(element) is not cst.Element for element in (*target.elements, *source.elements)):
        return []
    return [
        (element.value, value if _is_constant(value) else UNKNOWN)
        for element, value in zip(target.elements, values, strict=False)
    ]


def _is_constant(value: Expr) -> bool:
    """A literal or a type variable. Neither can depend on a name that its statement binds."""
    is_variable = isinstance(value, forms.Call) and forms.last_name(value.callee) == "TypeVar"
    return is_variable or isinstance(value, forms.Const)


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
                is_config = dotted(statement.targets[0].target) == "model_config"
                value = (read_default if is_config else read_attribute)(statement.value)
                attributes |= {dotted(assigned.target): value for assigned in statement.targets}
            elif type(statement) is cst.AnnAssign and statement.value:
                attributes[dotted(statement.target)] = read_attribute(statement.value)
            elif type(statement) is cst.AugAssign:
                attributes[dotted(statement.target)] = UNKNOWN
    return attributes
