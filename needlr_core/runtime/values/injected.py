"""The request data and shared state that a function takes, and their values for one call."""

import inspect
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from pydantic import BaseModel, ValidationError

from ...decorators.injection import injections_of
from ...decorators.wiring import parameters_of
from ...errors import WorkflowChangedError
from ...topology.graph_terms import FilledBy
from .parameter_checks import marker_errors, refuse, state_model_of
from .value_type import value_type

Function = Callable[..., Any]
ModelT = TypeVar("ModelT", bound=BaseModel)


class Injected(NamedTuple):
    """The parameters that the run fills, by name. States come and go as JSON, by class name."""

    defaults: Mapping[str, object]
    """Those that take request data, each with its default or `Parameter.empty`."""
    models: Mapping[str, type[BaseModel]]
    """Those that take shared state."""

    def __bool__(self) -> bool:
        return bool(self.defaults or self.models)

    def check(self, request_data: Mapping[str, Any], who: str) -> None:
        """Raise `ValueError` if a key with no default is missing."""
        for name, default in self.defaults.items():
            if default is inspect.Parameter.empty and name not in request_data:
                raise ValueError(f"{who} needs {name!r}. Give it in function_invocation_kwargs.")

    def data_in(self, request_data: Mapping[str, Any]) -> dict[str, Any]:
        return {name: request_data[name] for name in self.defaults if name in request_data}

    def states_in(self, states: Mapping[str, str]) -> dict[str, str]:
        names = [model.__name__ for model in self.models.values()]
        return {name: states[name] for name in names if name in states}

    def arguments(
        self, request_data: Mapping[str, Any], states: Mapping[str, str]
    ) -> dict[str, Any]:
        """The values for one call. Each state is a new copy."""
        copies = {model: load_state(model, states) for model in self.models.values()}
        named = {name: copies[model] for name, model in self.models.items()}
        return {**self.defaults, **self.data_in(request_data), **named}

    def states_after(self, arguments: Mapping[str, Any]) -> dict[str, str]:
        """What a call has made of its copies. Raises `UnstorableError`."""
        return {
            model.__name__: value_type(model).store_exactly(arguments[name])
            for name, model in self.models.items()
        }


NOTHING_INJECTED = Injected({}, {})
_of_tools: WeakKeyDictionary[Function, Injected] = WeakKeyDictionary()


def injected_in_tool(function: Function | None) -> Injected:
    """Only marked parameters count, because the model gives all the others."""
    if function is None:
        return NOTHING_INJECTED
    key = getattr(function, "__func__", function)
    if not isinstance(key, FunctionType):  # Another callable may have no hash.
        return injected_in(function, marked_only=True)
    if key not in _of_tools:
        _of_tools[key] = injected_in(function, marked_only=True)
    return _of_tools[key]


def injected_in(function: Function, *, marked_only: bool = False) -> Injected:
    """By default, a keyword-only parameter takes request data, even with no marker."""
    refuse(marker_errors(function))
    marked = injections_of(function)
    defaults, models = {}, {}
    for parameter, filled_by, _ in parameters_of(function):
        name = parameter.name
        if filled_by is FilledBy.SHARED_STATE:
            models[name] = state_model_of(function, name)
        elif filled_by is FilledBy.REQUEST_DATA and (name in marked or not marked_only):
            defaults[name] = parameter.default
    return Injected(defaults, models)


def load_state(model: type[ModelT], states: Mapping[str, str]) -> ModelT:
    """A new copy of the stored state, or the model's defaults if none is stored."""
    if (stored := states.get(model.__name__)) is None:
        return model()
    try:
        state: ModelT = value_type(model).load(stored)
    except ValidationError as error:  # Its own text quotes the value.
        fault = error.errors()[0]
        place = ".".join(map(str, (model.__name__, *fault["loc"])))
        raise WorkflowChangedError(
            f"The stored shared state no longer loads ({place}: {fault['msg']}). "
            "Make the model accept it, or start a new conversation."
        ) from None
    return state
