"""Reads a project's files, and finds what each one imports without parsing it."""

import copy
import hashlib
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from needlr_core.discovery.modules import (
    GENERATED,
    is_discoverable,
    is_excluded,
    is_generated,
    is_within,
    walk_package,
)
from needlr_core.topology import rules

from ..diagnostics import FileDiagnostic, Place
from .layout import Project
from .packages import SourcePackage, has_init, packages_in_root

_NAME = r"(?!import\b)[^\s.,;:()#*'\"]++"
_DOTTED = rf"{_NAME}(?:[ \t]*+\.[ \t]*+{_NAME})*+"
_IMPORT = re.compile(
    rf"from\b(?P<dots>[. \t]*+)(?P<module>{_DOTTED})?[ \t]*+import\b|import\b(?P<list>[^\n\r;#]*)"
)


class Source(NamedTuple):
    """The file of one module, with its bytes and their SHA-256."""

    module: str
    path: str
    data: bytes
    digest: str
    # Whether its agents count. If not, other modules may still import names and constants from it.
    is_discovered: bool
    # Whether it belongs to another project, which this one depends on.
    is_library: bool = False

    @property
    def is_package(self) -> bool:
        return os.path.basename(self.path) == "__init__.py"


class Sources:
    """Every source file that the generated modules depend on, each read once."""

    def __init__(self, project: Project, on_read: Callable[[Source], None] | None = None) -> None:
        self.project = project
        self._on_read = on_read
        self.modules: dict[str, Source] = {}
        self.diagnostics: list[FileDiagnostic] = []
        self._libraries = dict.fromkeys(
            package
            for root in project.library_roots
            for package in packages_in_root(root)
            if package.name not in ("needlr_core", "needlr_codegen")
        )
        distinct = self._one_for_each_name(project.packages)
        self.packages = [package for package in distinct if not self._is_excluded(package.name)]
        # The packages that already have a generated module. It is updated even if no agent is left.
        self.generated = [package for package in self.packages if os.path.lexists(package.output)]
        # Those hold the agents. If they come first, an edit is parsed while the rest is read.
        others = [package for package in distinct if package not in self.generated]
        self._read_packages(self.generated, is_listed=True)
        self._read_packages(others, is_listed=True)
        self._read_unlisted_imports(self.modules)

    def with_buffers(self, buffers: Mapping[str, bytes]) -> Self:
        """A copy in which an editor's text, by path, replaces what was read from disk."""
        edited = copy.copy(self)
        edited.modules = dict(self.modules)
        changed = []
        known = {source.path: name for name, source in reversed(self.modules.items())}
        for path, data in buffers.items():
            if (module := known.get(path) or self.module_at(path)) is not None:
                old = self.modules.get(module)
                is_discovered = old.is_discovered if old else self._is_discoverable(module)
                digest = hashlib.sha256(data).hexdigest()
                is_library = old.is_library if old else False
                edited.modules[module] = Source(
                    module, path, data, digest, is_discovered, is_library
                )
                changed.append(module)
        edited._read_unlisted_imports(changed)
        return edited

    def module_at(self, path: str) -> str | None:
        """The module in that file. For a file that was never saved, the one that it will be."""
        for source in self.modules.values():
            if source.path == path:
                return source.module
        for package in self.packages:
            if Path(path).is_relative_to(package.path) and not os.path.lexists(path):
                parts = Path(path).relative_to(package.path.parent).with_suffix("").parts[1:]
                module = ".".join([package.name, *parts]).removesuffix(".__init__")
                return module if path.endswith(".py") and not is_generated(module) else None
        return None

    @property
    def aliases(self) -> dict[str, str]:
        """Other import names: with `lib/shop` in `paths`, `lib.shop` may also mean `shop`."""
        folder = self.project.folder
        aliases = {alias: name for name, alias in self.project.folder_names.items()}
        return aliases | {
            ".".join([*package.root.relative_to(folder).parts, package.name]): package.name
            for package in self.project.packages
            if folder and folder in package.root.parents and package.root.name != "src"
        }

    def _is_excluded(self, module: str) -> bool:
        """Whether `exclude` matches the module's name, or its folders, as in `backend.legacy`."""
        if not (patterns := self.project.config.exclude):
            return False
        return is_excluded(module, patterns) or any(
            is_within(module, name) and is_excluded(alias + module.removeprefix(name), patterns)
            for name, alias in self.project.folder_names.items()
        )

    def _is_discoverable(self, module: str) -> bool:
        return is_discoverable(module, ()) and not self._is_excluded(module)

    def _one_for_each_name(self, packages: Iterable[SourcePackage]) -> list[SourcePackage]:
        """Keep one package of each name: one that uses needlr_core, or else a regular package."""
        by_name: dict[str, SourcePackage] = {}
        for package in packages:
            first = by_name.setdefault(package.name, package)
            if first is package:
                continue
            ranks = [(_mentions_core(rival), has_init(rival.path)) for rival in (first, package)]
            if ranks[1] > ranks[0]:
                by_name[package.name] = package
            elif ranks[0] == ranks[1] and ranks[0][0] and not self._is_excluded(package.name):
                why = f"two packages or modules that use needlr_core are named {package.name}"
                diagnostic = FileDiagnostic.of(
                    rules.BAD_CONFIG, Place(str(package.path)), problem=why
                )
                self.diagnostics.append(
                    diagnostic._replace(
                        hint="rename one, or list in `paths` only the one with the agents",
                        related=Place(str(first.path)),
                        concerns=[package.name],
                    )
                )
        return list(by_name.values())

    def _read_packages(self, packages: Iterable[SourcePackage], *, is_listed: bool) -> None:
        """Read a file of each in turn, so that a large package does not keep the parser waiting."""
        readers = deque(self._read_package(package, is_listed=is_listed) for package in packages)
        while readers:
            reader = readers.popleft()
            if source := next(reader, None):
                readers.append(reader)
                if self._on_read:
                    self._on_read(source)

    def _read_package(self, package: SourcePackage, *, is_listed: bool) -> Iterator[Source]:
        is_library = not is_listed and package in self._libraries

        def fail(module: str, error: OSError) -> None:
            if is_listed and self._is_discoverable(module):
                diagnostic = FileDiagnostic.of_access("read", error.filename, error)
                self.diagnostics.append(diagnostic._replace(concerns=[package.name]))

        for module, path in _files(package, fail):
            if is_generated(module):
                if is_listed and not self._is_excluded(module):
                    self._note_generated(module, Path(path))
            elif module not in self.modules:
                try:
                    with open(path, "rb", buffering=0) as file:
                        data = file.read()
                except OSError as error:
                    fail(module, error)
                    continue
                is_discovered = is_listed and self._is_discoverable(module)
                digest = hashlib.sha256(data).hexdigest()
                self.modules[module] = Source(module, path, data, digest, is_discovered, is_library)
                yield self.modules[module]

    def _note_generated(self, module: str, path: Path) -> None:
        name = module[: -len(GENERATED) - 1]
        if path.stem == GENERATED:
            package = SourcePackage(name, path.parent, is_folder=True)
        else:
            package = SourcePackage(
                name, path.with_name(f"{name.rpartition('.')[2]}.py"), is_folder=False
            )
        if package not in self.generated:
            self.generated.append(package)

    def _read_unlisted_imports(self, importers: Iterable[str]) -> None:
        """Read imported packages that are not in `paths`: a decorator may use their names."""
        listed = set(self.project.packages)
        roots = sorted({package.root for package in listed})
        unread = [
            package for root in roots for package in packages_in_root(root) if package not in listed
        ]
        unread += self._libraries
        seen = self.modules.keys() - importers
        while unread and (new := self.modules.keys() - seen):
            seen |= new
            names = {package.name.encode(errors="replace") for package in unread}
            imported = {name.partition(".")[0] for name in self._imports(new, names)}
            for package in unread:
                if package.name in imported:
                    self._read_packages([package], is_listed=False)
            unread = [package for package in unread if package.name not in imported]

    def _imports(self, modules: Iterable[str], names: set[bytes]) -> Iterator[str]:
        """What the modules import. For speed, those that spell none of the names are skipped."""
        for module in modules:
            source = self.modules[module]
            if module.partition(".")[0].encode(errors="replace") in names or any(
                name in source.data for name in names
            ):
                yield from imported_names(source, source.data.decode(errors="replace"))


def _files(
    package: SourcePackage, on_error: Callable[[str, OSError], None]
) -> Iterable[tuple[str, str]]:
    if package.is_folder:
        return walk_package(package.name, str(package.path), on_error)
    return [(package.name, str(package.path))] if os.path.isfile(package.path) else []


def _mentions_core(package: SourcePackage) -> bool:
    for module, path in _files(package, lambda module, error: None):
        with suppress(OSError):
            if not is_generated(module) and b"needlr_core" in Path(path).read_bytes():
                return True
    return False


def absolute_name(importer: Source, level: int, module: str) -> str:
    """What a relative import means in `importer`; empty if it climbs out of the top package."""
    if not level:
        return module
    package = importer.module.split(".")
    kept = len(package) - level + importer.is_package
    return ".".join(filter(None, [*package[:kept], module])) if kept > 0 else ""


def imported_names(source: Source, text: str) -> Iterator[str]:
    """The modules in everything that looks like an import, even in a string or a comment."""
    for found in _IMPORT.finditer(re.sub(r"\\(?:\r\n?|\n)|\f", " ", text)):
        if found["list"] is None:
            module = "".join((found["module"] or "").split())
            yield absolute_name(source, found["dots"].count("."), module)
            continue
        for name in re.findall(_DOTTED, found["list"]):
            parts = "".join(name.split()).split(".")[:32]
            yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))
