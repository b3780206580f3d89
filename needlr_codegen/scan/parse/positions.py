"""Finds where the nodes of a tree are in the text that it was parsed from."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

import libcst as cst
from libcst.metadata import CodePosition, MetadataWrapper, PositionProvider

from needlr_core.topology import rules

from .errors import ParseError

# A line and a column, both counted from 1.
_Position = tuple[int, int]
_VISIBLE = re.compile(r"[^\s\\]")


def positions_of(
    nodes: Iterable[cst.CSTNode], module: cst.Module, text: str
) -> list[tuple[int, int, int, int]]:
    """The line and column of each node's start, and of its end.

    libcst counts in the text that it would print. That can lack some of the file's white space,
    such as a form feed or a line continuation. Then the visible characters show the real place.
    """
    ranges = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
    spans = [(_position(ranges[node].start), _position(ranges[node].end)) for node in nodes]
    printed = module.code
    if printed.rstrip() == text.rstrip():
        return [(*start, *end) for start, end in spans]
    if _VISIBLE.findall(printed) != _VISIBLE.findall(text):
        raise ParseError(rules.TOO_COMPLEX.code, "has text that the parser does not keep")
    counted, real = _visible_positions(printed), _visible_positions(text)
    found = []
    for start, (line, column) in spans:
        last_line, last_column = real[bisect_right(counted, (line, column - 1)) - 1]
        found.append((*real[bisect_left(counted, start)], last_line, last_column + 1))
    return found


def _position(position: CodePosition) -> _Position:
    return position.line, position.column + 1


def _visible_positions(text: str) -> list[_Position]:
    return [
        (number, character.end())
        for number, line in enumerate(text.split("\n"), 1)
        for character in _VISIBLE.finditer(line)
    ]
