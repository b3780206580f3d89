"""JSON for the values that pydantic's own JSON would change: bytes and infinite floats.

Bytes become `{"needlr:base64": "..."}`, and floats become `Infinity`, `-Infinity` or `NaN`. Half
of a surrogate pair, which a file name may hold, stays as it is.
"""

import json
import re
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Iterator
from itertools import accumulate
from math import isfinite
from typing import Any

from pydantic_core import to_jsonable_python

MAX_LEVELS = 100
TOO_DEEP = f"An output may have at most {MAX_LEVELS} levels, and this one has more."

FieldPath = tuple[object, ...]
"""The names, keys and positions that lead to a part of a value."""

_BYTES_KEY = "needlr:base64"
_SURROGATE = re.compile("[\ud800-\udfff]")
_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)
_COLLECTIONS = (list, tuple, set, frozenset, deque)


def is_needed_for(data: object) -> bool:
    """Whether a model's dump holds one of these values."""
    return any(
        isinstance(leaf, bytes | bytearray)
        or (isinstance(leaf, float) and not isfinite(leaf))
        or (isinstance(leaf, str) and _SURROGATE.search(leaf))
        for _, leaf in leaves_of(data)
    )


def is_used_in(text: str) -> bool:
    """Whether the text needs `loads`. Pydantic's parser can read the floats."""
    return _BYTES_KEY in text or not (text.isascii() or _SURROGATE.search(text) is None)


def dumps(data: object) -> str:
    return json.dumps(_as_plain(data), ensure_ascii=False, separators=(",", ":"))


def loads(text: str) -> Any:
    return json.loads(text, object_hook=_bytes_or_dict)


def has_more_levels(text: str, levels: int = MAX_LEVELS) -> bool:
    """Whether the JSON is nested deeper than this. It is not parsed, so it need not be valid."""
    if text.count("[") + text.count("{") <= levels:
        return False
    steps = (1 if bracket in "[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub("", text))
    return any(level > levels for level in accumulate(steps))


def leaves_of(data: object, path: FieldPath = ()) -> Iterator[tuple[FieldPath, object]]:
    """Each part of a model's dump that is no collection. Raises `RecursionError` past the limit."""
    if len(path) > MAX_LEVELS:
        raise RecursionError(TOO_DEEP)
    if isinstance(data, (dict, *_COLLECTIONS)):
        for key, inner in data.items() if isinstance(data, dict) else enumerate(data):
            yield from leaves_of(inner, (*path, key))
    else:
        yield path, data


def _as_plain(data: object) -> object:
    if isinstance(data, dict):
        return {_as_key(key): _as_plain(inner) for key, inner in data.items()}
    if isinstance(data, _COLLECTIONS):
        return list(map(_as_plain, data))
    if isinstance(data, bytes | bytearray):
        return {_BYTES_KEY: b64encode(data).decode()}
    return data if isinstance(data, str | float) else to_jsonable_python(data)


def _as_key(key: object) -> object:
    return key if isinstance(key, str) else next(iter(to_jsonable_python({key: None})))


def _bytes_or_dict(data: dict[str, Any]) -> object:
    is_bytes = len(data) == 1 and isinstance(data.get(_BYTES_KEY), str)
    return b64decode(data[_BYTES_KEY], validate=True) if is_bytes else data
