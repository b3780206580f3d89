"""Reads the request data that a tool, an instructions function or a function node takes."""

from collections.abc import Iterator
from typing import NamedTuple

from ..parse import forms
from ..parse.summary import Parameter
from .annotations import AnnotationReader
from .member_functions import MemberFunction
from .symbols import Symbols
from .types import Type
from .values import Deferred, core_name

_OTHER_MARKERS = ("shared_state", "output_of", "outputs_of", "sent_back")


class Key(NamedTuple):
    """One entry of the request data, as one parameter wants it."""

    name: str
    type: Type
    is_required: bool


def keys_of(
    symbols: Symbols, annotations: AnnotationReader, function: MemberFunction
) -> Iterator[Key | None]:
    """The keys. None stands for any others, which a tool may read from its context."""
    for parameter in function.summary.parameters:
        found = annotations.in_signature(function.module, function.summary, parameter.annotation)
        marker, has_arguments = marker_of(symbols, function, parameter)
        if marker == "from_request":
            yield Key(parameter.name, found, is_required=not has_arguments)
        elif function.is_tool:
            if _is_context(parameter, found):
                yield None
        elif parameter.kind == "keyword" and marker not in _OTHER_MARKERS:
            yield Key(parameter.name, found, is_required=parameter.default is None)


def marker_of(
    symbols: Symbols, function: MemberFunction, parameter: Parameter
) -> tuple[str | None, bool]:
    """Which of our functions the parameter's default calls, and whether with arguments."""
    default = parameter.default or forms.UNKNOWN
    match symbols.evaluate(function.module, default, function.summary.step):
        case (Deferred(expr=forms.Call(callee, arguments)) as value,):
            called = symbols.evaluate(symbols.module_of(value), callee, value.step)
            return core_name(called), bool(arguments)
    return None, False


def _is_context(parameter: Parameter, annotated: Type) -> bool:
    if parameter.annotation is None:  # Agent Framework may then go by the name.
        return parameter.name == "ctx"
    return any(option.name == "FunctionInvocationContext" for option in annotated.options)
