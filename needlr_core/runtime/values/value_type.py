"""Typed outputs as JSON, and the check that a value comes back from it unchanged.

Every reader loads its own copy, so a stored run gives the same values. Errors never quote a value.
"""

import json
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar, cast, get_args
from weakref import WeakKeyDictionary

from pydantic import (
    BaseModel,
    PydanticUserError,
    RootModel,
    Secret,
    SecretBytes,
    SecretStr,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import to_json

from ...decorators.outputs import declared_output_of
from ...decorators.wiring import Member
from ...records import Turn
from ...type_hints import annotation_of, without_alias
from . import exact_json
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


class UnstorableError(ValueError):
    """A value would not come back equal from JSON. The message never quotes the value."""


class ValueType:
    """Stores and loads the values of one type."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self._adapter: TypeAdapter[Any]
        try:  # By default, an infinite float would be stored as null.
            self._adapter = TypeAdapter(annotation, config={"ser_json_inf_nan": "constants"})
        except PydanticUserError:  # A model, a dataclass or a TypedDict has its own settings.
            self._adapter = TypeAdapter(annotation)

    @cached_property
    def response_format(self) -> type[BaseModel]:
        """The type as a model, which is all that a chat client takes. See `output_type_in`."""
        model: Any = self.annotation
        if not is_model(model):
            root_model: Any = RootModel
            model = type("Output", (root_model[model],), {"__module__": __name__})
            model._needlr_stands_for = self
        return cast(type[BaseModel], model)

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of a value as input. It is empty if the type has none."""
        try:
            return self._adapter.json_schema()
        except PydanticUserError:
            return {}

    def load(self, stored: str) -> Any:
        return json.loads(stored) if self.annotation is str else self._parse(stored, by_name=True)

    def store(self, value: object) -> str:
        """Validate a value, and return it as JSON that loads as an equal value."""
        return self.store_exactly(self._adapter.validate_python(value, by_name=True))

    def store_exactly(self, value: object, *, by_alias: bool = False) -> str:
        """Like `store`, but it converts nothing. Raises `UnstorableError`, naming the field."""
        if self.annotation is str and isinstance(value, str):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, Iterator):  # It can be read only once.
            value = list(value)
        change = Change((), "cannot be written as JSON.")
        try:
            for stored in self._forms_of(value, by_alias=by_alias):
                if exact_json.has_more_levels(stored):
                    raise UnstorableError(exact_json.TOO_DEEP)
                if (found := self.change_in(value, stored)) is None:
                    return stored
                change = found
        except RecursionError:
            raise UnstorableError(exact_json.TOO_DEEP) from None
        raise _unstorable(value, change)

    def change_in(self, value: object, stored: str) -> Change | None:
        """How the stored value differs from the given one."""
        try:
            loaded = self.load(stored)
            return first_change(value, list(loaded) if isinstance(loaded, Iterator) else loaded)
        except ValidationError as error:  # Its own text quotes the value.
            first = error.errors()[0]
            return Change(first["loc"], f"is not valid when it is loaded again ({first['type']}).")

    def store_reply(self, text: str) -> str:
        """Validate JSON from a model, and return the form that loads as the same value."""
        value = self._parse(text)
        try:
            return self.store_exactly(value)  # This fixes default values, such as a new id.
        except UnstorableError:
            return text

    def as_json(self, text: str) -> str:
        """Text that may be JSON or a bare word, such as `high` for an enum, as JSON."""
        if is_model(self.annotation):
            return text
        try:
            self._parse(text)
        except ValidationError as error:
            try:
                return self.store_reply(json.dumps(text, ensure_ascii=False))
            except ValidationError:
                if error.errors()[0]["type"] == "json_invalid" and text.lstrip()[:1] not in "[{":
                    raise  # It was meant as a word, so this error says more.
        return text

    def _parse(self, text: str, *, by_name: bool | None = None) -> Any:
        if exact_json.is_used_in(text):
            try:
                data = exact_json.loads(text)
            except (ValueError, RecursionError):
                pass  # Pydantic says what is wrong with it.
            else:
                return self._adapter.validate_python(data, strict=False, by_name=by_name)
        return self._adapter.validate_json(text, by_name=by_name)

    def _forms_of(self, value: object, *, by_alias: bool) -> Iterator[str]:
        """Pydantic's JSON for the value, and then ours if that can help."""
        options: dict[str, Any] = {"round_trip": True, "by_alias": by_alias, "warnings": False}
        try:
            usual = self._adapter.dump_json(value, **options).decode()
        except ValueError as error:
            if "depth exceeded" in str(error) or "Circular reference" in str(error):
                raise RecursionError from None
        else:
            yield usual
        with suppress(TypeError):  # A set of models has no dump.
            data = self._adapter.dump_python(value, **options)
            _check_leaves(value, data)
            if exact_json.is_needed_for(data):
                yield exact_json.dumps(data)


def _check_leaves(value: object, data: object) -> None:
    for path, leaf in exact_json.leaves_of(data):
        if isinstance(leaf, Iterator):
            raise _unstorable(value, Change(path, "can be read only once. Use a list."))
        try:
            exact_json.dumps(leaf)
        except ValueError:
            problem = f"is a {type(leaf).__name__}, which pydantic cannot write."
            raise _unstorable(value, Change(path, problem)) from None


def _unstorable(value: object, change: Change) -> UnstorableError:
    return UnstorableError(f"The {type(value).__name__} cannot be kept as JSON: {change}")


_cached_type = lru_cache(maxsize=1024)(ValueType)
_output_types: WeakKeyDictionary[Member, ValueType | None] = WeakKeyDictionary()


def value_type(annotation: Any) -> ValueType:
    try:
        hash(annotation)
    except TypeError:
        return ValueType(annotation)
    return _cached_type(annotation)


def text_of_model(model: BaseModel) -> str:
    """A model that a caller gave, as JSON with the keys of its schema. Raises `UnstorableError`."""
    own_type = value_type(type(model))
    with suppress(UnstorableError):
        return own_type.store_exactly(model, by_alias=True)
    return own_type.store_exactly(model)  # An alias may be one that is only written.


def text_of_answer(answer: object) -> str:
    """A person's answer as text, or as JSON that loses nothing. Raises a `ValueError`."""
    if isinstance(answer, str):
        return answer
    if isinstance(answer, BaseModel):
        return text_of_model(answer)
    text = text_of_data(answer)
    for path, leaf in exact_json.leaves_of(answer):
        if isinstance(leaf, BaseModel):
            text_of_model(leaf)
        elif isinstance(leaf, SECRETS):
            raise _unstorable(answer, Change(path, IS_SECRET))
    return text


def text_of_data(value: object) -> str:
    """Any value as JSON, where there is no declared type to load it with."""
    data = value_type(Any)._adapter.dump_python(value, by_alias=True)
    try:
        is_special = exact_json.is_needed_for(data)
    except RecursionError:
        raise UnstorableError(exact_json.TOO_DEEP) from None
    return exact_json.dumps(data) if is_special else to_json(value).decode()


def output_type_of(member: Member) -> ValueType | None:
    """The type of a function's result or of a class's `Returns`. None where the output is text."""
    if member not in _output_types:
        if not isinstance(member, type):
            _output_types[member] = value_type(without_alias(annotation_of(member, "return")))
        else:
            _output_types[member] = _returns_of(member)
    return _output_types[member]


def _returns_of(cls: type) -> ValueType | None:
    try:
        if (annotation := declared_output_of(cls)) is None:
            return None
        if variable := _variable_in(annotation):
            raise TypeError(f"nothing says which type {variable} is")
        output_type = value_type(annotation)
        if not is_model(annotation):
            output_type.response_format.model_json_schema()  # A function has none, for example.
    except (NameError, SyntaxError, TypeError, PydanticUserError) as error:
        problem = str(error).splitlines()[0].partition(" Set `arbitrary_types_allowed")[0]
        raise TypeError(
            f"{cls.__name__}: Returns takes a type that pydantic can store as JSON: {problem}"
        ) from error
    return output_type


def _variable_in(annotation: object) -> object:
    if isinstance(annotation, TypeVar):
        return annotation
    return next(filter(None, map(_variable_in, get_args(annotation))), None)


def output_type_in(response_format: Any) -> ValueType | None:
    """The type that replies in this format must fit. None for a format that is no model."""
    if not is_model(response_format):
        return None
    return getattr(response_format, "_needlr_stands_for", None) or value_type(response_format)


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
