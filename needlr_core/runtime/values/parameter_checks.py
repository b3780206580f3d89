"""The rules about the parameters that a run fills, for live functions."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pydantic import BaseModel

from ...decorators.injection import injections_of
from ...decorators.wiring import parameters_of
from ...errors import TopologyError
from ...topology import rules
from ...topology.diagnostics import Diagnostic, diagnose, repeats
from ...topology.graph_terms import FilledBy
from ...type_hints import annotation_of, without_alias
from .value_type import is_model

Function = Callable[..., Any]


def refuse(errors: Iterable[Diagnostic]) -> None:
    if found := list(errors):
        raise TopologyError(found)


def state_model_of(function: Function, parameter: str) -> Any:
    """The parameter's annotation, or None if that is not there at run time."""
    try:
        annotation = without_alias(annotation_of(function, parameter))
    except NameError:
        return None
    return annotation.__origin__ if hasattr(annotation, "__metadata__") else annotation


def marker_errors(function: Function) -> Iterator[Diagnostic]:
    """The mistakes in the function's uses of `from_request()` and `shared_state()`."""
    for name, injection in injections_of(function).items():
        if injection.filled_by is FilledBy.REQUEST_DATA:
            if name in rules.RESERVED_KEYS:
                yield _error(rules.RESERVED_KEY, function, parameter=name)
        elif not is_model(model := state_model_of(function, name)):
            yield _error(rules.STATE_IS_NO_MODEL, function, parameter=name)
        else:
            for field, info in model.model_fields.items():
                if info.is_required():
                    rule = rules.STATE_WITHOUT_DEFAULT
                    yield _error(rule, function, model=model.__name__, field=field)


def instructions_errors(function: Function) -> Iterator[Diagnostic]:
    called = function, type(function).__call__
    if any(map(inspect.iscoroutinefunction, called)) or inspect.isasyncgenfunction(function):
        yield _error(rules.ASYNC_INSTRUCTIONS, function)
    for parameter, filled_by, _ in parameters_of(function):
        if filled_by not in (FilledBy.REQUEST_DATA, FilledBy.SHARED_STATE, FilledBy.DEFAULT):
            yield _error(rules.UNFILLED_INSTRUCTIONS, function, parameter=parameter.name)
    yield from marker_errors(function)


def state_name_errors(models: Iterable[type[BaseModel]]) -> Iterator[Diagnostic]:
    """An error for each of one workflow's state models that has the name of another."""
    for pair in repeats(dict.fromkeys(models), key=lambda model: model.__name__):
        other, model = (f"{cls.__module__}.{cls.__qualname__}" for cls in pair)
        yield diagnose(rules.REPEATED_STATE, None, model=model, other=other)


def _error(rule: rules.Rule, function: Function, **details: str) -> Diagnostic:
    name = getattr(function, "__qualname__", None) or type(function).__name__
    return diagnose(rule, None, related=None, hint=None, function=name, **details)
