"""Changes to source files."""

import codecs
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from ..diagnostics import FileDiagnostic, Place
from ..scan.parse.text import decode, encoding_of


class Edit(NamedTuple):
    """Text that replaces a place, from its start to its end. If they are equal, it is inserted."""

    place: Place
    # Its line ends are those of the file.
    text: str


class Remedy(NamedTuple):
    """A fix without its diagnostic."""

    title: str
    edits: tuple[Edit, ...]


class Fix(NamedTuple):
    """The edits that mend one diagnostic. They may be in another file than the diagnostic."""

    diagnostic: FileDiagnostic
    title: str
    edits: tuple[Edit, ...]

    @property
    def path(self) -> str:
        """The file that it changes."""
        return self.edits[0].place.path


def apply_edits(data: bytes, edits: Iterable[Edit]) -> bytes:
    """One file after its edits, with every other byte kept. An edit given twice is made once.

    It raises `UnicodeError` if the file's encoding does not allow that.
    """
    encoding = encoding_of(data).removesuffix("-sig")
    lines = decode(data).split("\n")
    first = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    starts = list(accumulate(map(len, data[first:].splitlines(keepends=True)), initial=first))

    def offset(line: int, column: int) -> int:
        before = lines[line - 1][: column - 1].encode(encoding)
        if not data.startswith(before, starts[line - 1]):
            raise UnicodeError(f"{encoding} has several ways to write line {line}")
        return starts[line - 1] + len(before)

    spans = {
        (offset(at.line, at.column), offset(at.end_line, at.end_column), text): None
        for at, text in edits
    }
    parts, done = [], 0
    for start, end, text in sorted(spans, key=lambda span: span[:2]):
        parts += [data[done:start], text.encode(encoding)]
        done = end
    return b"".join([*parts, data[done:]])
