"""One module's text and syntax, as a fix needs them. All places come from the scanner's parse."""

import re

from ..diagnostics import Place
from ..scan.resolve.modules import ParsedModule, ParsedModules
from .edits import Edit

_PLAIN_STRING = re.compile(
    r"""(?P<opening>[rRuU]?(?P<quote>'{3}|"{3}|'|"))(?P<body>.*)(?P=quote)"""
)
_OPENING_QUOTE = re.compile(r"""[(\[=,]\s*(['"])(?!\1\1)""")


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
