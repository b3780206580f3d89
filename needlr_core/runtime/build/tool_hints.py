"""Lets a plain tool function name types that only type checkers import."""

import inspect
from collections.abc import Callable
from typing import Any

from agent_framework import FunctionInvocationContext

from ...type_hints import annotation_of, signature_of


def stand_in_for(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function with the same name, docstring and parameters, from which to make the schema.

    Agent Framework reads all annotations at once, so one that is unknown would spoil the others.
    """

    def stand_in() -> None: ...

    parameters = [
        parameter.replace(annotation=_known_type(function, parameter))
        for parameter in signature_of(function).parameters.values()
    ]
    stand_in.__name__, stand_in.__doc__ = function.__name__, function.__doc__
    stand_in.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return stand_in


def _known_type(function: Callable[..., Any], parameter: inspect.Parameter) -> object:
    is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    if is_variadic or parameter.name in ("self", "cls") or parameter.annotation is parameter.empty:
        return parameter.empty
    try:
        return annotation_of(function, parameter.name)
    except NameError as error:
        if FunctionInvocationContext.__name__ in str(parameter.annotation):
            return FunctionInvocationContext
        raise TypeError(
            f"The tool {function.__name__} needs the type of {parameter.name!r} at run time, to "
            f"tell the model about it, but {error}."
        ) from error
