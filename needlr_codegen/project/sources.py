"""Reads a project's files."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from needlr_core.discovery.modules import (
    GENERATED,
    is_discoverable,
    is_excluded,
    is_generated,
    walk_package,
)
from needlr_core.topology import rules

from ..diagnostics import FileDiagnostic, Place
from .layout import Project, Unit, units_in_root
from .source import Source, imported_names


class Sources:
    """All that generation depends on, read once."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.modules: dict[str, Source] = {}
        self.problems: list[FileDiagnostic] = []
        distinct = self._one_for_each_name(project.units)
        self.units = [
            unit for unit in distinct if not is_excluded(unit.name, project.config.exclude)
        ]
        # Those that have a generated module already, wherever it is, so that none is left over.
        self.generated = [unit for unit in self.units if os.path.lexists(unit.output)]
        for unit in distinct:
            self._read_unit(unit, is_listed=True)
        self._read_neighbours()

    @property
    def aliases(self) -> dict[str, str]:
        """`lib/shop` in `paths` is `shop`, yet `lib` may be a namespace package that holds it."""
        folder = self.project.folder
        return {
            ".".join([*unit.root.relative_to(folder).parts, unit.name]): unit.name
            for unit in self.project.units
            if folder and folder in unit.root.parents and unit.root.name != "src"
        }

    def _one_for_each_name(self, units: Iterable[Unit]) -> list[Unit]:
        """Of two with one name, the one that uses the core, and then the regular package."""
        by_name: dict[str, Unit] = {}
        for unit in units:
            first = by_name.setdefault(unit.name, unit)
            if first is unit:
                continue
            ranks = [
                (_mentions_core(each), os.path.isfile(each.path / "__init__.py"))
                for each in (first, unit)
            ]
            if ranks[1] > ranks[0]:
                by_name[unit.name] = unit
            elif (
                ranks[0] == ranks[1]
                and ranks[0][0]
                and not is_excluded(unit.name, self.project.config.exclude)
            ):
                why = f"two packages or modules that use needlr_core are named {unit.name}"
                problem = FileDiagnostic.of(rules.BAD_CONFIG, Place(str(unit.path)), problem=why)
                self.problems.append(
                    problem._replace(
                        hint="rename one, or list in `paths` only the one with the agents",
                        related=Place(str(first.path)),
                        concerns=[unit.name],
                    )
                )
        return list(by_name.values())

    def _read_unit(self, unit: Unit, *, is_listed: bool) -> None:
        exclude = self.project.config.exclude

        def fail(module: str, error: OSError) -> None:
            if is_listed and is_discoverable(module, exclude):
                problem = FileDiagnostic.of_access("read", error.filename, error)
                self.problems.append(problem._replace(concerns=[unit.name]))

        for module, path in _files(unit, fail):
            if is_generated(module):
                if is_listed and not is_excluded(module, exclude):
                    self._note_generated(module, Path(path))
            elif module not in self.modules:
                try:
                    with open(path, "rb", buffering=0) as file:
                        data = file.read()
                except OSError as error:
                    fail(module, error)
                    continue
                is_discovered = is_listed and is_discoverable(module, exclude)
                digest = hashlib.sha256(data).hexdigest()
                self.modules[module] = Source(module, path, data, digest, is_discovered)

    def _note_generated(self, module: str, path: Path) -> None:
        name = module[: -len(GENERATED) - 1]
        if path.stem == GENERATED:
            unit = Unit(name, path.parent, is_package=True)
        else:
            unit = Unit(name, path.with_name(f"{name.rpartition('.')[2]}.py"), is_package=False)
        if unit not in self.generated:
            self.generated.append(unit)

    def _read_neighbours(self) -> None:
        """Read what `paths` leaves out but its modules import, as it may feed a declaration."""
        listed = set(self.project.units)
        roots = sorted({unit.root for unit in listed})
        unread = [unit for root in roots for unit in units_in_root(root) if unit not in listed]
        seen: set[str] = set()
        while unread and (fresh := self.modules.keys() - seen):
            seen |= fresh
            imported = {name.partition(".")[0] for name in self._imports(fresh)}
            for unit in unread:
                if unit.name in imported:
                    self._read_unit(unit, is_listed=False)
            unread = [unit for unit in unread if unit.name not in imported]

    def _imports(self, modules: Iterable[str]) -> Iterator[str]:
        for module in modules:
            source = self.modules[module]
            yield from imported_names(source, source.data.decode(errors="replace"))


def _files(unit: Unit, on_error: Callable[[str, OSError], None]) -> Iterable[tuple[str, str]]:
    if unit.is_package:
        return walk_package(unit.name, str(unit.path), on_error)
    return [(unit.name, str(unit.path))] if os.path.isfile(unit.path) else []


def _mentions_core(unit: Unit) -> bool:
    for module, path in _files(unit, lambda module, error: None):
        with suppress(OSError):
            if not is_generated(module) and b"needlr_core" in Path(path).read_bytes():
                return True
    return False
