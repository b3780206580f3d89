"""Stores a tree of records as a list of changes, so that a save writes only what is new.

An entry is the JSON of `[size, edits]`, where `size` is that of the whole tree after the edits.
An edit is `[path]` to remove a key, `[path, value]` to set one, or `[path, start, end, items]` to
replace a part of a list. The first entry sets the empty path, which is the whole tree.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, is_dataclass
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
            edits = _Edits(self.tree, tree)
            if not edits.found:
                return Journal(tree, self.size, self.stored_size), None
            size = self.size + edits.growth
            text = _encode([size, edits.found])
            stored_size = self.stored_size + len(text) + _ROW_SIZE
            if stored_size <= size * _MAX_GROWTH + _SLACK:
                return Journal(tree, size, stored_size), Entry(text, is_first=False)
        whole = _encode(codec.dump(tree))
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


class _Edits:
    """Finds the edits between two trees. Records never change, so the same object needs none."""

    def __init__(self, old: Tree, new: Tree) -> None:
        self.found: list[tuple[object, ...]] = []
        self._added: list[object] = []
        self._removed: list[object] = []
        self._compare_keys((), old, new)

    @property
    def growth(self) -> int:
        """By how much the tree's JSON gets longer."""
        return len(_encode(self._added)) - len(_encode(self._removed))

    def _compare(self, path: Path, old: Any, new: Any) -> None:
        kind = type(new)
        if kind is not type(old):
            self._replace(path, codec.dump(old), codec.dump(new))
        elif kind in codec.SCALARS:
            if old != new:
                self._replace(path, old, new)
        elif kind is tuple or kind is list:
            self._compare_items(path, old, new)
        elif kind is dict and _can_edit_keys(path, old, new):
            self._compare_keys(path, old, new)
        elif is_dataclass(new):
            self._compare_keys(path, codec.parts_of(old), codec.parts_of(new))
        elif _encode(before := codec.dump(old)) != _encode(after := codec.dump(new)):
            self._replace(path, before, after)

    def _replace(self, path: Path, before: object, after: object) -> None:
        self.found.append((path, after))
        self._added.append(after)
        self._removed.append(before)

    def _compare_keys(self, path: Path, old: Tree, new: Tree) -> None:
        for key, value in new.items():
            if key not in old:
                self.found.append(((*path, key), after := codec.dump(value)))
                self._added += key, after
            elif old[key] is not value:
                self._compare((*path, key), old[key], value)
        for key in old.keys() - new.keys():
            self.found.append(((*path, key),))
            self._removed += key, codec.dump(old[key])

    def _compare_items(self, path: Path, old: Sequence[Any], new: Sequence[Any]) -> None:
        """Walk both lists. Parallel work changes and inserts items anywhere in a long one."""
        at_old = at_new = 0
        while at_old < len(old) or at_new < len(new):
            same = _same_items(old[at_old:], new[at_new:])
            at_old, at_new = at_old + same, at_new + same
            end_old, end_new = _next_shared(old, new, at_old, at_new)
            while at_old < end_old and at_new < end_new:
                self._compare((*path, at_new), old[at_old], new[at_new])
                at_old, at_new = at_old + 1, at_new + 1
            if at_old < end_old or at_new < end_new:
                items = [codec.dump(item) for item in new[at_new:end_new]]
                self.found.append((path, at_new, at_new + end_old - at_old, items))
                self._added += items
                self._removed += map(codec.dump, old[at_old:end_old])
            at_old, at_new = end_old, end_new


def _can_edit_keys(path: Path, old: dict[Any, Any], new: dict[Any, Any]) -> bool:
    """Whether setting and removing single keys makes `new` out of `old`.

    JSON changes a key that is not text, and a new key always comes last. Order matters only in
    users' data, which begins two levels down.
    """
    if not {*map(type, old), *map(type, new)} <= {str}:
        return False
    kept = [key for key in old if key in new]
    return len(path) < 2 or list(new)[: len(kept)] == kept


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
