"""Makes and applies changes to source files. All places come from the scanner's parse."""

import codecs
import re
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from ..diagnostics import FileDiagnostic, Place
from ..scan.parse.text import decode, encoding_of
from ..scan.resolve.modules import ParsedModule, ParsedModules

_PLAIN_STRING = re.compile(
    r"""(?P<opening>[rRuU]?(?P<quote>'{3}|"{3}|'|"))(?P<body>.*)(?P=quote)"""
)

_OPENING_QUOTE = re.compile(r"""[(\[=,]\s*(['"])(?!\1\1)""")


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


class NoFixError(Exception):
    """The mistake has no fix that is certain."""


class Code:
    """Builds edits for one module."""

    def __init__(self, parsed: ParsedModules, name: str) -> None:
        if (module := parsed.parse(name)) is None:
            raise NoFixError
        self.module: ParsedModule = module
        self.lines = parsed.lines(name)
        self._parsed = parsed

    def locate(self, node_id: int) -> Place:
        place = self._parsed.locate(self.module.name, node_id)
        if not place.end_line:
            raise NoFixError
        return place

    def text_at(self, place: Place) -> str:
        if place.line != place.end_line:
            raise NoFixError
        return self.lines[place.line - 1][place.column - 1 : place.end_column - 1]

    def insert(self, line: int, column: int, text: str) -> Edit:
        """Each line feed of `text` becomes the line end that the file has at that place."""
        nearby = b"".join(self.module.source.data.splitlines(keepends=True)[:line][::-1])
        ending = re.search(rb"\r\n|\r|\n", nearby)
        place = Place(self.module.source.path, line, column, end_line=line, end_column=column)
        return Edit(place, text.replace("\n", ending[0].decode() if ending else "\n"))

    def respell(self, node_id: int, old: str, new: str) -> Edit:
        """Change a plain string literal. A constant is left, as other code may use it too."""
        place = self.locate(node_id)
        found = _PLAIN_STRING.fullmatch(self.text_at(place))
        if not found or found["body"] != old or not new.isprintable():
            raise NoFixError
        if "\\" in new or found["quote"][0] in new:
            raise NoFixError
        return Edit(place, f"{found['opening']}{new}{found['quote']}")

    def quoted(self, name: str) -> str:
        """The name in the quotes that this module uses most."""
        used = _OPENING_QUOTE.findall("\n".join(self.lines))
        quote = max("\"'", key=used.count)
        return f"{quote}{name}{quote}"
