"""Turns the records of a run into plain data, and checks such data on its way back."""

import json
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, Field, fields, is_dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Annotated, Any, Self, TypeVar, cast

from agent_framework import Content, Message
from agent_framework.exceptions import AgentFrameworkException
from pydantic import PlainValidator, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from ...errors import FormatError, check_format

FORMAT = 3
"""The format number of result JSON, and of our part of a checkpoint."""

T = TypeVar("T")
Data = Mapping[str, Any]
FieldFilter = Callable[[Field[Any], object], bool]

SCALARS = frozenset({str, int, bool, float, type(None)})

_TYPE_NAMES = {"string_type": "str", "tuple_type": "list", "dataclass_type": "dict"}


def _read_message(data: Any) -> Message:
    if not isinstance(data["role"], str) or not isinstance(data["contents"], list):
        raise ValueError("a message needs a role and a list of contents")
    return Message.from_dict(data)


StoredMessage = Annotated[Message, PlainValidator(_read_message)]
StoredContent = Annotated[Content, PlainValidator(Content.from_dict)]


class Checkpointed:
    """The state of a run, which travels as a message between executors."""

    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def __deepcopy__(self, memo: object) -> Self:
        # Agent Framework deep-copies each message for its events, which would make runs quadratic.
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # Checkpoints pickle messages. A plain dict still loads after a class is renamed.
        return dict, (self.to_dict(),)


def is_stored(field: Field[Any], value: object) -> bool:
    if value is field.default:
        return not field.metadata.get("is_optional")
    if _is_needed(field, value):
        return True
    # A record may equal its default and still hold data, in fields that are not compared.
    return is_dataclass(value) and dump(value) != dump(field.default)


def is_compared(field: Field[Any], value: object) -> bool:
    return field.compare and _is_needed(field, value)


def _is_needed(field: Field[Any], value: object) -> bool:
    if not field.metadata.get("is_optional"):
        return True
    return bool(value) if field.default is MISSING else value != field.default


def is_public(field: Field[Any], value: object) -> bool:
    return not field.name.startswith("_")


def dump(value: object, keep: FieldFilter = is_stored) -> Any:
    """Turn records, messages and collections of them into dicts and lists. Other values stay."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, (Message, Content)):
        return value.to_dict()
    if is_dataclass(value):
        return {name: dump(item, keep) for name, item in parts_of(value, keep).items()}
    if isinstance(value, Mapping):
        return {key: dump(item, keep) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [dump(item, keep) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"  # As text, because a JSON number is read as a float.
    return value.value if isinstance(value, Enum) else value


def parts_of(record: object, keep: FieldFilter = is_stored) -> dict[str, Any]:
    """The fields of a record by their names, as they are."""
    return {
        field.name: value
        for field in _fields_of(cast(Hashable, type(record)))
        if keep(field, value := getattr(record, field.name))
    }


def are_equal(one: object, other: object) -> bool:
    """Whether two records are equal. Their JSON is compared, as NaN is not equal to itself."""
    first, second = (
        json.dumps(dump(record), sort_keys=True, default=str) for record in (one, other)
    )
    return first == second


def load(record_type: type[T], data: object) -> T:
    """The reverse of `dump`. Raises a `ValueError` that names the first bad key."""
    try:
        record: T = _adapter(cast(Hashable, record_type)).validate_python(data)
    except ValidationError as error:
        raise ValueError(_describe(error.errors()[0])) from error
    return record


@contextmanager
def reading(data: object, what: str, newest: int = FORMAT) -> Iterator[Data]:
    """Check the format number, and turn any fault in the data into a `FormatError`."""
    checked = check_format(data, what, newest)
    try:
        yield checked
    except KeyError as error:
        raise FormatError(f"This {what} is damaged: {error} is missing") from error
    except (AgentFrameworkException, AttributeError, TypeError, ValueError) as error:
        raise FormatError(f"This {what} is damaged: {error}") from error


@cache
def _fields_of(record_type: Any) -> tuple[Field[Any], ...]:
    return fields(record_type)


@cache
def _adapter(record_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(record_type)


def _describe(error: ErrorDetails) -> str:
    key, kind = ".".join(map(str, error["loc"])), error["type"]
    if kind == "missing":
        return f"{key!r} is missing"
    if kind.endswith("_type"):
        expected = _TYPE_NAMES.get(kind, kind.removesuffix("_type"))
        return f"{key!r} must be {expected}, not {type(error['input']).__name__}"
    return f"{key!r} is wrong: {error['msg']}"
