"""One project while it is being edited: its files on disk, with the editor's text over them."""

import time
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path
from tokenize import detect_encoding
from typing import Any

from needlr_core.topology import rules

from ..diagnostics import ConfigError, FileDiagnostic, Place
from ..fix import Edit, Fix, fixes_of, sound_fixes
from ..project.cache import Cache, FileCache
from ..project.config import FILE_NAME, Config
from ..project.layout import Project, guessed_layout, select
from ..project.sources import Sources
from ..scan.analysis import Analysis
from ..scan.parse.text import ParseError, decode
from .disk import DiskState, paths_behind
from .lines import LineMap


class _MemoryCache(Cache):
    """Starts from the command line's cache, and never writes to it.

    An analysis stores only the entries that it used, so this does not grow with the edits.
    """

    def __init__(self, project_folder: Path | None) -> None:
        super().__init__(project_folder)
        self._entries: dict[str, tuple[str, Any]] = {}

    def load(self, name: str, key: str) -> Any:
        stored_key, value = self._entries.get(name, (None, None))
        return value if stored_key == key else super().load(name, key)

    def store(self, name: str, key: str, value: object) -> None:
        self._entries[name] = key, value


class OpenProject:
    """The latest analysis of a project.

    A buffer that does not parse is analysed as its last good text. So a half-typed line gives
    one syntax error, and hides nothing else.
    """

    sources: Sources
    analysis: Analysis

    def __init__(self, root: Path) -> None:
        # A folder with a `pyproject.toml`, or a package or a module that is in no project.
        self.root = root
        # The other projects that `needlr-gen check` covers here, such as a workspace's members.
        self.others: set[Path] = set()
        self.diagnostics: list[FileDiagnostic] = []
        # What kept the last save from writing a generated module.
        self.write_errors: list[FileDiagnostic] = []
        self._cache = _MemoryCache(root if (root / FILE_NAME).is_file() else None)
        # The texts of the last analysis. None if the disk has changed since.
        self._buffers: Mapping[str, str] | None = None
        self._latest: Analysis | None = None
        self._last_good: dict[str, str] = {}
        self._line_maps: dict[str, LineMap] = {}
        self._read()

    def follow_disk(self) -> bool:
        """Read the files again if any has changed. Returns whether it did."""
        if has_changed := self._disk_state.has_changed():
            self._read()
        return has_changed

    def update(self, buffers: Mapping[str, str]) -> None:
        """Analyse the project with these texts, by path. Those of other projects are ignored."""
        buffers = {path: text for path, text in buffers.items() if self._on_disk.module_at(path)}
        if buffers == self._buffers:
            return
        sources, analysis = self._analyse(buffers)
        errors = {
            diagnostic.place.path: diagnostic
            for diagnostic in analysis.diagnostics
            if diagnostic.code == rules.SYNTAX.code and diagnostic.place.path in buffers
        }
        good = {
            path: self._good_text(path) if path in errors else text
            for path, text in buffers.items()
        }
        if not errors:
            self.sources, self.analysis = sources, analysis
        elif good != self._last_good or self._buffers is None:
            self.sources, self.analysis = self._analyse(good)
        self._buffers, self._last_good = buffers, good
        self._line_maps = {path: LineMap(good[path], buffers[path]) for path in errors}
        self.diagnostics = [*self._config_errors, *errors.values(), *self._moved_diagnostics()]
        self.diagnostics += self._guesses()

    def current(self, place: Place) -> Place | None:
        """Where a place of the analysis is now. None if its text has been typed over."""
        line_map = self._line_maps.get(place.path)
        return line_map.move(place) if line_map else place

    def fixes(self, path: str, lines: range) -> Iterator[Fix]:
        """The checked fixes of the diagnostics on these lines of a file."""
        asked = [
            fix
            for fix in fixes_of(self.analysis, self.sources)
            if (at := self.current(fix.diagnostic.place))
            and at.path == path
            and lines.start <= (at.end_line or at.line)
            and at.line < lines.stop
        ]
        files = FileCache(self._cache)
        for diagnostic, title, edits in sound_fixes(asked, self.sources, self.analysis, files):
            moved = [
                Edit(place, edit.text) for edit in edits if (place := self.current(edit.place))
            ]
            if len(moved) == len(edits) and (found := self._moved(diagnostic)):
                yield Fix(found, title, tuple(moved))

    def _read(self) -> None:
        started = time.time_ns()
        self._config_errors: list[FileDiagnostic] = []
        nothing = Project(None, Config(), [])
        try:
            projects = [selection.project for selection in select([str(self.root)])]
            self.others = {listed.folder for listed in projects if listed.folder} - {self.root}
            own = (listed for listed in projects if listed.folder not in self.others)
            self._on_disk = Sources(next(own, nothing))
        except ConfigError as error:
            self._config_errors += error.diagnostics
            self._on_disk = Sources(nothing)
        paths = [str(self.root), str(self.root / FILE_NAME), *paths_behind(self._on_disk)]
        paths += [error.place.path for error in self._config_errors]
        self._disk_state = DiskState(paths, started)
        self._buffers = None

    def _analyse(self, buffers: Mapping[str, str]) -> tuple[Sources, Analysis]:
        sources = self._on_disk.with_buffers({path: _encode(buffers[path]) for path in buffers})
        files = FileCache(self._cache)
        self._latest = Analysis(sources, files, earlier=self._latest)
        files.save()
        return sources, self._latest

    def _good_text(self, path: str) -> str:
        if path in self._last_good:
            return self._last_good[path]
        saved = self._on_disk.modules.get(self._on_disk.module_at(path) or "")
        try:
            return decode(saved.data) if saved else ""
        except ParseError:
            return ""

    def _moved_diagnostics(self) -> Iterator[FileDiagnostic]:
        for diagnostic in self.analysis.diagnostics:
            # A file may have been broken since it was opened. Its newest error is enough.
            is_old = (
                diagnostic.code == rules.SYNTAX.code and diagnostic.place.path in self._line_maps
            )
            if not is_old and (moved := self._moved(diagnostic)):
                yield moved

    def _guesses(self) -> Iterator[FileDiagnostic]:
        """The user must see these before a save, because a generated module accepts the guess."""
        for package in self.sources.packages:
            if package in self.sources.generated or self.analysis.declarations_of(package):
                yield from guessed_layout(self.sources.project, package)

    def _moved(self, diagnostic: FileDiagnostic) -> FileDiagnostic | None:
        place = self.current(diagnostic.place)
        related = diagnostic.related and self.current(diagnostic.related)
        return place and diagnostic._replace(place=place, related=related)


def _encode(text: str) -> bytes:
    """The bytes that saving would write: in the encoding of a coding line, if there is one."""
    data = text.encode(errors="replace")
    try:
        encoding, _ = detect_encoding(BytesIO(data).readline)
        return data if encoding.startswith("utf-8") else text.encode(encoding, errors="replace")
    except (SyntaxError, LookupError, UnicodeError):  # The parser reports a wrong coding line.
        return data
