"""The defaults that give a parameter request data or shared state, and how to find them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from ..topology.graph_terms import FilledBy
from ..type_hints import signature_of

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Injection:
    """Says what fills a parameter. In a tool's input model, it hides that parameter's field."""

    filled_by: FilledBy
    default: object = inspect.Parameter.empty

    def __get_pydantic_core_schema__(self, *_: object) -> dict[str, str]:
        return {"type": "any"}  # The annotation may be a class that pydantic does not know.

    def __get_pydantic_json_schema__(self, *_: object) -> None:
        from pydantic_core import PydanticOmit

        raise PydanticOmit


@overload
def from_request() -> Any: ...
@overload
def from_request(*, default: T) -> T: ...
def from_request(*, default: object = inspect.Parameter.empty) -> Any:
    """As a parameter's default: the entry of `function_invocation_kwargs` with its name.

    It works in a tool, a function node and an instructions function. The model neither sees nor
    can set the parameter.

    Args:
        default: The value if the entry is missing. Without one, a run raises `ValueError`.

    Example:
        ```python
        def list_invoices(year: int, user: str = from_request()) -> str: ...
        ```
    """
    return _as_default(Injection(FilledBy.REQUEST_DATA, default))


def shared_state() -> Any:
    """As a parameter's default: a copy of the conversation's value of the annotated model.

    The copy of a tool or a function node is kept when the call returns, and such calls run one at
    a time. An instructions function only reads it. Each field of the model needs a default.

    Example:
        ```python
        def choose_seat(seat: str, trip: Trip = shared_state()) -> str:
            trip.seat = seat
            return "Done."
        ```
    """
    return _as_default(Injection(FilledBy.SHARED_STATE))


def _as_default(injection: Injection) -> object:
    """A pydantic field, because Agent Framework's `@tool` makes a model of the defaults."""
    from pydantic import Field

    field: Any = Field(default=None, exclude=True, repr=False)
    field.metadata.append(injection)
    return field


def injection_of(parameter: inspect.Parameter) -> Injection | None:
    """None unless the parameter's default is `from_request()` or `shared_state()`."""
    is_field = type(parameter.default).__name__ == "FieldInfo"
    metadata = getattr(parameter.default, "metadata", ()) if is_field else ()
    return next((entry for entry in metadata if isinstance(entry, Injection)), None)


def injections_of(function: Callable[..., object]) -> dict[str, Injection]:
    """The function's parameters that have one of these defaults, by name."""
    parameters = signature_of(function).parameters.items()
    return {name: found for name, parameter in parameters if (found := injection_of(parameter))}
