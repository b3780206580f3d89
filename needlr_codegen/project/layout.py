"""Which packages a project has, and which of them the command line selects."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from needlr_core.discovery.modules import GENERATED, is_package_folder, module_stem

from ..diagnostics import ConfigError, FileDiagnostic
from .config import FILE_NAME, Config, load_config, nearest_project

_SKIPPED = ("tests", "docs", "build", "dist")


class Unit(NamedTuple):
    """A package or a single module: what gets one generated module."""

    name: str
    path: Path
    is_package: bool

    @property
    def output(self) -> Path:
        if self.is_package:
            return self.path / f"{GENERATED}.py"
        return self.path.with_name(f"{self.path.stem}_{GENERATED}.py")

    @property
    def root(self) -> Path:
        """The folder that Python imports it from."""
        return self.path.parents[self.name.count(".")]

    def is_selected_by(self, path: Path) -> bool:
        return (
            self.path.is_relative_to(path) or path.is_relative_to(self.path) or path == self.output
        )


class Project(NamedTuple):
    # None for paths that lie outside any project.
    folder: Path | None
    config: Config
    units: Sequence[Unit]


class Selection(NamedTuple):
    project: Project
    units: Sequence[Unit]


def select(paths: Sequence[str]) -> list[Selection]:
    """The projects that the paths lie in, each with the packages that they select."""
    here = Path.cwd()
    home = nearest_project(here)
    if not paths and home:
        project = _load(home)
        return [Selection(project, project.units)]

    load = cache(_load)
    chosen: dict[Path, set[Unit]] = {}
    strays: list[Path] = []
    for path in map(_absolute, paths or ["."]):
        folder = nearest_project(path)
        if folder is None:
            strays.append(path)
            continue
        # The project that the command runs in may list a folder that is a project itself.
        listed = load(home).units if home and folder.is_relative_to(home) else ()
        if home and any(unit.path.is_relative_to(folder) for unit in listed):
            folder = home
        selected = [unit for unit in load(folder).units if unit.is_selected_by(path)]
        if selected:
            chosen.setdefault(folder, set()).update(selected)

    selections = [
        Selection(load(folder), [unit for unit in load(folder).units if unit in selected])
        for folder, selected in chosen.items()
    ]
    if strays:
        units = _units(strays, also_root=here)
        selections.append(Selection(Project(None, Config(), units), units))
    return selections


def units_in_root(root: Path) -> Iterator[Unit]:
    try:
        names = sorted(os.listdir(root))
    except OSError as error:
        raise ConfigError([FileDiagnostic.of_access("read", str(root), error)]) from None
    for name in names:
        path = root / name
        if not os.path.isdir(path):
            # A generated module whose source is gone still stands for that module.
            if (stem := module_stem(name)) and stem not in ("__main__", "__init__", GENERATED):
                stem = stem.removesuffix(f"_{GENERATED}")
                yield Unit(stem, root / f"{stem}.py", is_package=False)
        elif os.path.islink(path) and _overlaps(path.resolve(), root.resolve()):
            continue
        elif name == "src" and not _has_init(path):
            yield from units_in_root(path)
        elif name not in _SKIPPED and is_package_folder(str(path)):
            yield Unit(name, path, is_package=True)


def _load(folder: Path) -> Project:
    config = load_config(folder)
    return Project(folder, config, _units([_absolute(folder / path) for path in config.paths]))


def _units(paths: Sequence[Path], also_root: Path | None = None) -> list[Unit]:
    units: list[Unit] = []
    for path in paths:
        if os.path.isdir(path) and (_is_root(path) or (path == also_root and not _has_init(path))):
            units += units_in_root(path)
        elif os.path.isdir(path):
            units.append(Unit(_dotted_name(path, path.name), path, is_package=True))
        elif path.stem in ("__init__", GENERATED):
            units += _units([path.parent], also_root)
        elif stem := module_stem(path.name):
            stem = stem.removesuffix(f"_{GENERATED}")
            source = path.with_name(f"{stem}.py")
            units.append(Unit(_dotted_name(source, stem), source, is_package=False))
    return list(dict.fromkeys(units))


def _is_root(folder: Path) -> bool:
    return not _has_init(folder) and (
        folder.name == "src" or os.path.isfile(folder / FILE_NAME) or not folder.name.isidentifier()
    )


def _dotted_name(path: Path, name: str) -> str:
    """Its name in the outermost package that holds it. Under `src`, bare folders count too."""
    parents: list[Path] = []
    for parent in path.parents:
        if _is_root(parent):
            if parent.name == "src":
                return ".".join([*(each.name for each in reversed(parents)), name])
            break
        parents.append(parent)
    while parents and not _has_init(parents[-1]):
        parents.pop()
    return ".".join([*(each.name for each in reversed(parents)), name])


def _has_init(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def _overlaps(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _absolute(path: str | Path) -> Path:
    """As the current folder is spelled: links above a project are resolved, those in it are not."""
    spelled = Path(os.path.abspath(path))
    anchor = nearest_project(spelled) or spelled
    return anchor.resolve() / spelled.relative_to(anchor)
