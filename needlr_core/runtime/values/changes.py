"""Finds the field in which a value differs from its copy. It never quotes the value."""

from collections import deque
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from .exact_json import FieldPath

SECRETS = (Secret, SecretStr, SecretBytes)
IS_SECRET = "is a secret. Give secrets as request data."


class Change(NamedTuple):
    """What storing does to one field, and what to do about it."""

    path: FieldPath
    problem: str

    def __str__(self) -> str:
        field = ".".join(map(str, self.path))
        return f"{f'its field {field!r}' if field else 'it'} {self.problem}"


def first_change(given: Any, loaded: Any, path: FieldPath = ()) -> Change | None:
    """None if the copy is equal. NaN counts as equal to NaN."""
    if given == loaded or (_is_nan(given) and _is_nan(loaded)):
        return None
    if isinstance(given, SECRETS):
        return Change(path, IS_SECRET)
    before, after = _parts_of(given), _parts_of(loaded)
    if type(given) is not type(loaded) and (before is not None or loaded is not None):
        names = f"{type(given).__name__} would be read back from JSON as {type(loaded).__name__}"
        is_union = _is_record(given) and _is_record(loaded) and not isinstance(given, type(loaded))
        cure = (
            "Give each class of the union a Literal field" if is_union else "Declare its own type"
        )
        return Change(path, f"has the wrong class: {names}. {cure}.")
    if before is None or after is None:
        return Change(path, "changes. Look for an excluded field, a validator or a serializer.")
    for key in {**before, **after}:
        if key not in before or key not in after:
            return Change((*path, key), "is lost, or its key changes. Declare its own type.")
        if change := first_change(before[key], after[key], (*path, key)):
            return change
    return None


def _parts_of(value: Any) -> Mapping[Any, object] | None:
    """What the value holds, by name, key or position. None if it is compared as a whole."""
    if isinstance(value, BaseModel):
        declared = {name: vars(value).get(name) for name in type(value).model_fields}
        return declared | (value.model_extra or {}) | (value.__pydantic_private__ or {})
    if is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    if isinstance(value, list | tuple | deque):
        return dict(enumerate(value))
    if isinstance(value, Mapping):
        return value
    # A class with no `__eq__` is never equal to its copy.
    is_plain_object = type(value).__eq__ is object.__eq__  # type: ignore[comparison-overlap]
    return getattr(value, "__dict__", None) or None if is_plain_object else None


def _is_record(value: object) -> bool:
    return isinstance(value, BaseModel) or is_dataclass(value)


def _is_nan(value: object) -> bool:
    return isinstance(value, float | Decimal) and value != value
