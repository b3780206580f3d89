"""Translates between our paths and places, and the protocol's URIs and ranges."""

from pathlib import Path

from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path
from pygls.workspace import Workspace

from ..diagnostics import FileDiagnostic, Place
from ..scan.parse.text import ParseError, decode
from .lines import split_lines
from .workspace import scanned_path


class Documents:
    """The editor's files at one moment. Our columns count characters; the protocol's may not."""

    def __init__(self, editor: Workspace) -> None:
        self._codec = editor.position_codec
        self._open = {
            path: document
            for document in editor.text_documents.values()
            if (path := path_of(document.uri)) and path.endswith(".py")
        }
        self.buffers = {path: document.source for path, document in self._open.items()}
        self._lines: dict[str, list[str]] = {}

    def uri(self, path: str) -> str:
        return self._open[path].uri if path in self._open else from_fs_path(path) or path

    def version(self, path: str) -> int | None:
        return self._open[path].version if path in self._open else None

    def lines(self, path: str) -> list[str]:
        if path not in self._lines:
            try:
                text = self.buffers[path] if path in self._open else decode(Path(path).read_bytes())
            except (OSError, ParseError):
                text = ""
            self._lines[path] = split_lines(text)
        return self._lines[path]

    def offset(self, path: str, position: types.Position) -> int:
        """The position's offset in the file's lines, if they are joined by line feeds."""
        lines = self.lines(path)
        line = "".join(lines[position.line : position.line + 1])
        within = types.Position(0, min(position.character, self._codec.client_num_units(line)))
        column = self._codec.position_from_client_units([line], within).character
        return sum(len(above) + 1 for above in lines[: position.line]) + column

    def range_between(self, path: str, start: int, end: int) -> types.Range:
        """The range between two offsets in the file. It is the opposite of `offset`."""
        text = "\n".join(self.lines(path))

        def position(offset: int) -> types.Position:
            line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
            return self._position(path, line, column)

        return types.Range(position(start), position(end))

    def range(self, place: Place) -> types.Range:
        """The place as a range. One with no end reaches to the end of its line."""
        start = self._position(place.path, place.line, place.column)
        if place.end_line:
            return types.Range(start, self._position(place.path, place.end_line, place.end_column))
        return types.Range(start, self._position(place.path, place.line, None))

    def location(self, place: Place) -> types.Location:
        return types.Location(self.uri(place.path), self.range(place))

    def diagnostic(self, found: FileDiagnostic) -> types.Diagnostic:
        severity = types.DiagnosticSeverity
        related = [found.related] if found.related else []
        return types.Diagnostic(
            range=self.range(found.place),
            message=f"{found.message}\nhint: {found.hint}",
            severity=severity.Error if found.is_error else severity.Warning,
            code=found.code,
            source="needlr",
            related_information=[
                types.DiagnosticRelatedInformation(self.location(place), "see also")
                for place in related
            ],
        )

    def _position(self, path: str, line: int, column: int | None) -> types.Position:
        text = "".join(self.lines(path)[line - 1 : line])
        before = text if column is None else text[: max(column - 1, 0)]
        return types.Position(line - 1, self._codec.client_num_units(before))


def path_of(uri: str) -> str | None:
    """The document's path. None if it is no file, such as one that has no name yet."""
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return path and scanned_path(path)
