"""The type variables that carry a workflow's types from its helper to its result."""

from collections.abc import Callable
from typing import Any, Never, TypeAlias

from typing_extensions import TypeVar  # That of `typing` takes no default before Python 3.13.

MessageT = TypeVar("MessageT", default=Any)
AnswerT = TypeVar("AnswerT", default=Any)
DataT = TypeVar("DataT", default=Any)

# For classes. A workflow that takes more, or gives less, can stand in for another.
Message_contra = TypeVar("Message_contra", contravariant=True, default=Any)
Answer_co = TypeVar("Answer_co", covariant=True, default=Any)
Data_contra = TypeVar("Data_contra", contravariant=True, default=Any)

_T = TypeVar("_T")

Exactly: TypeAlias = _T | Callable[[_T], Never]
"""A `T`, where another argument decides what `T` is.

Nobody passes the function. It makes mypy read this argument last, so a dict fits a `TypedDict`.
"""
