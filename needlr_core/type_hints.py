"""Reads annotations as people write them: with aliases, type variables and deferred names."""

import inspect
import sys
from collections.abc import Callable, Mapping
from types import SimpleNamespace, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

if sys.version_info >= (3, 14):
    from annotationlib import Format


def signature_of(function: Callable[..., object]) -> inspect.Signature:
    """The signature, even if an annotation names a type that only type checkers import."""
    if sys.version_info >= (3, 14):
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def annotation_of(function: Callable[..., object], name: str) -> Any:
    """The type of one parameter, or of "return". `Any` if it has no annotation.

    Raises:
        NameError: This annotation names a type that is not there at run time. The others may.
    """
    signature = signature_of(function)
    written = (
        signature.return_annotation if name == "return" else signature.parameters[name].annotation
    )
    if written is signature.empty:
        return Any
    return evaluated(written, getattr(inspect.unwrap(function), "__globals__", {}))


def without_alias(annotation: Any) -> Any:
    """What `type X = ...` stands for, if the annotation is such an alias."""
    alias = get_origin(annotation) or annotation
    # There are two classes of this name: that of `typing`, and that of `typing_extensions`.
    if type(alias).__name__ != "TypeAliasType":
        return annotation
    variables = alias.__type_params__
    own_names = {named.__name__: named for named in (alias, *variables)}
    module_names = getattr(sys.modules.get(alias.__module__), "__dict__", {})
    meaning = evaluated(alias.__value__, module_names | own_names)
    arguments = dict(zip(variables, get_args(annotation), strict=False))
    return without_alias(with_arguments(meaning, arguments))


def with_arguments(annotation: Any, arguments: Mapping[Any, Any]) -> Any:
    """The annotation, with each type variable in it replaced by its argument."""
    if isinstance(annotation, TypeVar):
        return arguments.get(annotation, annotation)
    if generic := getattr(annotation, "__pydantic_generic_metadata__", None):
        origin, old = annotation, generic["parameters"]
    else:
        origin, old = get_origin(annotation), get_args(annotation)
    new = tuple(with_arguments(inner, arguments) for inner in old)
    return annotation if new == old else (Union if origin is UnionType else origin)[new]


def evaluated(annotation: object, names: dict[str, Any]) -> Any:
    """The annotation, with each quoted name in it looked up. Raises `NameError`."""
    holder = SimpleNamespace(__annotations__={"it": annotation})
    return get_type_hints(holder, names, include_extras=True)["it"]
