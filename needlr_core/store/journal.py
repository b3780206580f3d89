"""Stores a tree of records as a list of changes, so that a save writes only what is new.

An entry is the JSON of `[size, edits]`, where `size` is that of the whole tree after the edits.
An edit is `[path]` to remove a key, `[path, value]` to set one, or `[path, start, end, items]` to
replace a part of a list. The first entry sets the empty path, which is the whole tree.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from itertools import compress, count
from operator import is_not
from typing import Any, NamedTuple

from ..runtime.state import codec

Tree = Mapping[str, object]
Path = tuple[str | int, ...]

# The entries are replaced by one when they take this many times the tree's size, plus the slack.
_MAX_GROWTH = 1.4
_SLACK = 16_000
_ROW_SIZE = 250
"""What a database needs for an entry, beside its text."""

_encode = json.JSONEncoder(separators=(",", ":"), default=str).encode


class Entry(NamedTuple):
    text: str
    is_first: bool
    """It holds the whole tree, so the earlier entries must go."""


@dataclass(frozen=True)
class Journal:
    """What the database holds of one conversation. With no `tree`, that is not known."""

    tree: Tree | None = None
    size: int = 0
    stored_size: int = 0

    def after(self, tree: Tree) -> tuple["Journal", Entry | None]:
        """The journal with this tree, and the entry that leads there. None if nothing changed."""
        if self.tree is not None:
            edits = _Edits()
            edits.compare((), self.tree, tree)
            if not edits.texts:
                return Journal(tree, self.size, self.stored_size), None
            size = self.size + edits.growth
            text = f"[{size},[{','.join(edits.texts)}]]"
            stored_size = self.stored_size + len(text) + _ROW_SIZE
            if stored_size <= size * _MAX_GROWTH + _SLACK:
                return Journal(tree, size, stored_size), Entry(text, is_first=False)
        whole = _json_of(tree)
        text = f"[{len(whole)},[[[],{whole}]]]"
        return Journal(tree, len(whole), len(text) + _ROW_SIZE), Entry(text, is_first=True)


def replay(entries: Sequence[str]) -> tuple[Any, int, int]:
    """The tree as plain data, its size, and the size of the entries."""
    root: dict[str, Any] = {}
    size = 0
    for entry in entries:
        size, edits = json.loads(entry)
        for path, *change in edits:
            parent, key = root, "tree"
            for step in path:
                parent, key = parent[key], step
            if not change:
                del parent[key]
            elif len(change) == 1:
                parent[key] = change[0]
            else:
                start, end, items = change
                parent[key][start:end] = items
    return root["tree"], size, sum(map(len, entries)) + len(entries) * _ROW_SIZE


def fields_of(record: Any) -> dict[str, object]:
    """One level of `codec.dump`."""
    pairs = ((field, getattr(record, field.name)) for field in fields(record))
    return {field.name: value for field, value in pairs if codec.is_stored(field, value)}


class _Edits:
    """Finds the edits between two trees. Records never change, so the same object needs none."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.growth = 0

    def compare(self, path: Path, old: Any, new: Any) -> None:
        if isinstance(old, tuple | list) and isinstance(new, tuple | list):
            self._compare_items(path, old, new)
        elif _is_object(old) and _is_object(new):
            self._compare_keys(path, old, new)
        elif type(old) is type(new) and is_dataclass(new):
            self._compare_keys(path, fields_of(old), fields_of(new))
        elif not (type(old) is type(new) is str and old == new):
            before, after = _json_of(old), _json_of(new)
            if before != after:
                self._add(path, f",{after}", len(after) - len(before))

    def _compare_keys(self, path: Path, old: Tree, new: Tree) -> None:
        for key, value in new.items():
            if key not in old:
                text = _json_of(value)
                self._add((*path, key), f",{text}", len(text) + len(key) + 4)
            elif old[key] is not value:
                self.compare((*path, key), old[key], value)
        for key in old.keys() - new.keys():
            self._add((*path, key), "", -len(_json_of(old[key])) - len(key) - 4)

    def _compare_items(self, path: Path, old: Sequence[Any], new: Sequence[Any]) -> None:
        """Walk both lists. Parallel work changes and inserts items anywhere in a long one."""
        at_old = at_new = 0
        while True:
            same = _same_items(old[at_old:], new[at_new:])
            at_old, at_new = at_old + same, at_new + same
            if at_old == len(old) and at_new == len(new):
                return
            end_old, end_new = _next_shared(old, new, at_old, at_new)
            while at_old < end_old and at_new < end_new:
                self.compare((*path, at_new), old[at_old], new[at_new])
                at_old, at_new = at_old + 1, at_new + 1
            if at_old < end_old or at_new < end_new:
                before, after = _json_of(old[at_old:end_old]), _json_of(new[at_new:end_new])
                change = f",{at_new},{at_new + end_old - at_old},{after}"
                self._add(path, change, len(after) - len(before))
            at_old, at_new = end_old, end_new

    def _add(self, path: Path, change: str, growth: int) -> None:
        self.texts.append(f"[{_encode(path)}{change}]")
        self.growth += growth


def _same_items(old: Sequence[object], new: Sequence[object]) -> int:
    """How many items at the start are the same objects."""
    return next(compress(count(), map(is_not, old, new)), min(len(old), len(new)))


def _next_shared(
    old: Sequence[object], new: Sequence[object], at_old: int, at_new: int
) -> tuple[int, int]:
    """Where each list has the next object that both have, or else their ends."""
    seen_old: dict[int, int] = {}
    seen_new: dict[int, int] = {}
    for step in range(max(len(old) - at_old, len(new) - at_new)):
        if (position := at_old + step) < len(old):
            if (key := id(old[position])) in seen_new:
                return position, seen_new[key]
            seen_old[key] = position
        if (position := at_new + step) < len(new):
            if (key := id(new[position])) in seen_old:
                return seen_old[key], position
            seen_new[key] = position
    return len(old), len(new)


def _is_object(value: object) -> bool:
    """Whether it is a dict whose keys JSON keeps as they are."""
    return isinstance(value, dict) and all(type(key) is str for key in value)


def _json_of(value: object) -> str:
    return _encode(codec.dump(value))
