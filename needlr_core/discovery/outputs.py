"""Reads what a live member's output has, for the rules about lambdas."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from ..decorators.outputs import declared_output_of
from ..decorators.wiring import Member
from ..topology.declarations import Output
from ..topology.lambdas import ADDS_ATTRIBUTES, BUILTIN_OUTPUTS, either
from ..type_hints import annotation_of, without_alias


def output_of(member: Member) -> Output | None:
    """None if the output may have any attribute."""
    try:
        if isinstance(member, type):
            annotation = declared_output_of(member) or str
        else:
            annotation = annotation_of(member, "return")
        options = list(_options(annotation))
    except Exception:  # An annotation is the user's code. Building the graph says what is wrong.
        return None
    return either(list(map(_output, options)))


def _options(annotation: Any) -> Iterator[Any]:
    annotation = without_alias(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        for argument in arguments[:1] if origin is Annotated else arguments:
            yield from _options(argument)
    else:
        yield origin or annotation


def _output(cls: Any) -> Output | None:
    from pydantic import BaseModel  # Declaring agents does not import it.

    if not isinstance(cls, type):
        return None
    if cls.__module__ == "builtins":
        return BUILTIN_OUTPUTS.get(cls.__name__.removesuffix("Type"))
    is_model = issubclass(cls, BaseModel)
    if not (is_model or is_dataclass(cls)):
        return None
    own = [base for base in cls.__mro__ if base not in BaseModel.__mro__]
    names = {name for base in own for name in vars(base)}
    names.update(getattr(cls, "model_fields" if is_model else "__dataclass_fields__"))
    config = getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {})
    if names & ADDS_ATTRIBUTES or config.get("extra") == "allow":
        return None
    return Output(cls.__name__.partition("[")[0], frozenset(names), is_model)
