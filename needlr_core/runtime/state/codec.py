"""Turns the records of a run into plain data, and checks such data on its way back."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from typing import Annotated, Any, TypeVar, cast

from agent_framework import Content, Message
from agent_framework.exceptions import AgentFrameworkException
from pydantic import PlainValidator, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from ...errors import FormatError, check_format

FORMAT = 1
"""The format number of result JSON, and of our part of a checkpoint."""

T = TypeVar("T")
Data = Mapping[str, Any]

_TYPE_NAMES = {"string_type": "str", "tuple_type": "list", "dataclass_type": "dict"}


def _read_message(data: Any) -> Message:
    if not isinstance(data["role"], str) or not isinstance(data["contents"], list):
        raise ValueError("a message needs a role and a list of contents")
    return Message.from_dict(data)


StoredMessage = Annotated[Message, PlainValidator(_read_message)]
StoredContent = Annotated[Content, PlainValidator(Content.from_dict)]


def dump(value: object) -> Any:
    """Records, messages and collections of them as dicts and lists. Other values stay."""
    if isinstance(value, Message | Content):
        return value.to_dict()
    if is_dataclass(value):
        return {each.name: dump(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, Mapping):
        return {key: dump(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return list(map(dump, value))
    return value.value if isinstance(value, Enum) else value


def load(record_type: type[T], data: object) -> T:
    """The reverse of `dump`. Raises a `ValueError` that names the first bad key."""
    try:
        record: T = _adapter(cast(Hashable, record_type)).validate_python(data)
    except ValidationError as error:
        raise ValueError(_describe(error.errors()[0])) from error
    return record


@contextmanager
def reading(data: object, what: str) -> Iterator[Data]:
    """Check the format number, and turn any fault in the data into a `FormatError`."""
    checked = check_format(data, what, FORMAT)
    try:
        yield checked
    except KeyError as error:
        raise FormatError(f"This {what} is damaged: {error} is missing") from error
    except (AgentFrameworkException, AttributeError, TypeError, ValueError) as error:
        raise FormatError(f"This {what} is damaged: {error}") from error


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
