"""Summarises the parts of a `class` or a `def`: its decorators and its parameters."""

from collections.abc import Callable, Iterator

import libcst as cst

from .expressions import read_expression
from .summary import Decorator, FunctionSummary, Parameter, ParameterKind
from .text import fold
from .wiring import code_of, read_argument, read_default

# Gives a piece of syntax the next `node_id`.
Number = Callable[[cst.CSTNode], int]


def read_decorator(node: cst.Decorator, number: Number) -> Decorator:
    call = node.decorator
    if type(call) is not cst.Call:
        return Decorator(read_expression(call), None, number(node), [], [])
    arguments = list(map(read_argument, call.args))
    entries = [
        each
        for argument, (keyword, _) in zip(call.args, arguments, strict=True)
        if keyword == "after"
        for each in _entries(argument.value)
    ]
    return Decorator(
        read_expression(call.func),
        arguments,
        number(node),
        [*map(number, entries)],
        [number(each.value) for each in call.args],
    )


def _entries(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    if isinstance(node, cst.List | cst.Tuple):
        return [each.value for each in node.elements]
    return [node]


def read_function(
    node: cst.FunctionDef, step: int, decorators: list[Decorator], number: Number
) -> FunctionSummary:
    name = fold(node.name.value)
    if not any(each.arguments for each in decorators):  # Then it cannot be a node.
        return FunctionSummary(name, step, decorators, [], None, number(node.name))
    parameters = [
        Parameter(
            fold(each.name.value),
            kind,
            read_default(each.default) if each.default else None,
            number(each),
        )
        for each, kind in parameters_of(node.params)
    ]
    return FunctionSummary(name, step, decorators, parameters, _returns(node), number(node.name))


def _returns(node: cst.FunctionDef) -> str | None:
    if node.returns is None:
        return None
    code = code_of(node.returns.annotation)
    return code.strip("\"'") if type(node.returns.annotation) is cst.SimpleString else code


def parameters_of(signature: cst.Parameters) -> Iterator[tuple[cst.Param, ParameterKind]]:
    """In the order that they are written."""
    for each in (*signature.posonly_params, *signature.params):
        yield each, "positional"
    if type(signature.star_arg) is cst.Param:
        yield signature.star_arg, "variadic"
    for each in signature.kwonly_params:
        yield each, "keyword"
    if signature.star_kwarg:
        yield signature.star_kwarg, "variadic"
