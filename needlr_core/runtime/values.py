"""Typed outputs as JSON. Every reader loads its own copy, so a stored run gives the same values."""

import inspect
import json
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, get_type_hints
from weakref import WeakKeyDictionary

from pydantic import BaseModel, PydanticUserError, TypeAdapter

from ..outputs import declared_output_of
from ..records import Turn
from ..wiring import Member

_HIDDEN_SECRET = "**********"


class ValueType:
    """Stores and loads the values of one type."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self._adapter: TypeAdapter[Any]
        try:  # By default, an infinite float would be stored as null.
            self._adapter = TypeAdapter(annotation, config={"ser_json_inf_nan": "constants"})
        except PydanticUserError:  # A model, a dataclass or a TypedDict has its own settings.
            self._adapter = TypeAdapter(annotation)

    def load(self, stored: str) -> Any:
        if self.annotation is str:  # Pydantic's parser refuses a lone surrogate.
            return json.loads(stored)
        return self._adapter.validate_json(stored, by_name=True)

    def store(self, value: object) -> str:
        """Validate a value, and return it as JSON."""
        value = self._adapter.validate_python(value, by_name=True)
        if isinstance(value, str):
            return json.dumps(value, ensure_ascii=False)
        stored = self._dump(value)
        if value is not None and not isinstance(value, int) and not self._survives(value, stored):
            warnings.warn(
                f"A {type(value).__name__} changes when it is stored as JSON and loaded again, and "
                "later nodes get the changed value. Look for a SecretStr, a validator or an "
                "infinite float in it.",
                stacklevel=2,
            )
        return stored

    def store_reply(self, text: str) -> str:
        """Validate JSON from a model, and return the form that loads as the same value."""
        value = self._adapter.validate_json(text)
        stored = self._dump(value)  # This fixes default values, such as a new id.
        try:
            return stored if self.load(stored) == value else text
        except ValueError:
            return text

    def _dump(self, value: object) -> str:
        return self._adapter.dump_json(value, round_trip=True, by_alias=False).decode()

    def _survives(self, value: object, stored: str) -> bool:
        if (loaded := self.load(stored)) == value:
            return True
        has_all_parts = True
        for given, got in _parts(value, loaded):
            has_all_parts &= got is not None or given is None
            # JSON names no class, so a union gives the first one whose fields fit.
            if _is_record(given) and _is_record(got) and not isinstance(given, type(got)):
                raise TypeError(
                    f"{type(given).__name__} would be read back from JSON as "
                    f"{type(got).__name__}. Give each class of the union a Literal field."
                )
        return has_all_parts and _HIDDEN_SECRET not in stored and self._dump(loaded) == stored


def _is_record(value: object) -> bool:
    return isinstance(value, BaseModel) or is_dataclass(value)


def _parts(value: Any, loaded: Any) -> Iterator[tuple[object, object]]:
    """The value and all that it holds, each with what it became when it was loaded."""
    yield value, loaded
    inner: Iterable[tuple[object, object]] = ()
    if _is_record(loaded):
        names = vars(loaded) if isinstance(loaded, BaseModel) else [f.name for f in fields(loaded)]
        inner = ((getattr(value, name, None), getattr(loaded, name, None)) for name in names)
    elif isinstance(value, dict) and isinstance(loaded, dict):
        inner = zip(value.values(), loaded.values(), strict=False)
    elif isinstance(value, list | tuple) and isinstance(loaded, list | tuple):
        inner = zip(value, loaded, strict=False)
    for pair in inner:
        yield from _parts(*pair)


_cached_type = lru_cache(maxsize=1024)(ValueType)
_output_types: WeakKeyDictionary[Member, ValueType | None] = WeakKeyDictionary()


def value_type(annotation: Any) -> ValueType:
    try:
        hash(annotation)
    except TypeError:
        return ValueType(annotation)
    return _cached_type(annotation)


def annotation_of(function: Member, name: str) -> Any:
    """One annotation alone, because another may name a type that only type checkers import."""
    function = inspect.unwrap(function)
    holder = SimpleNamespace(__annotations__={name: function.__annotations__[name]})
    return get_type_hints(holder, function.__globals__, include_extras=True)[name]


def output_type_of(member: Member) -> ValueType | None:
    """The type of a function's result or of a class's `Returns`. None where the output is text."""
    if member not in _output_types:
        if not isinstance(member, type):
            _output_types[member] = value_type(annotation_of(member, "return"))
        elif (model := declared_output_of(member)) is None:
            _output_types[member] = None
        elif is_model(model):
            _output_types[member] = value_type(model)
        else:
            raise TypeError(f"{member.__name__}: Returns takes a pydantic model, not {model!r}")
    return _output_types[member]


def is_model(annotation: object) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def text_of_output(stored: str) -> str:
    """A string as it is, None as no text, and anything else as JSON."""
    return "" if stored == "null" else json.loads(stored) if stored[0] == '"' else stored


def has_output(turn: Turn, output_type: ValueType | None) -> bool:
    if output_type is not None:
        return turn._output is not None
    return turn.error is None and (turn.handoff_to is None or bool(turn.text.strip()))


def read_output(turn: Turn, output_type: ValueType | None) -> Any:
    """A new copy of the turn's output, or None if it has none."""
    if not has_output(turn, output_type):
        return None
    return turn.text if output_type is None else output_type.load(turn._output or "")
