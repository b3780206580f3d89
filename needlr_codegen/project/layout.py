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


class SourcePackage(NamedTuple):
    """A package or a single module that is scanned. Each gets its own generated module."""

    name: str
    path: Path
    # False for a single module.
    is_folder: bool

    @property
    def output(self) -> Path:
        if self.is_folder:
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
    """A folder with a `pyproject.toml`, and the packages that it scans."""

    # None for paths that lie outside any project.
    folder: Path | None
    config: Config
    packages: Sequence[SourcePackage]


class Selection(NamedTuple):
    """The packages of one project that the command line selects."""

    project: Project
    packages: Sequence[SourcePackage]


def select(paths: Sequence[str]) -> list[Selection]:
    """The projects that the paths lie in, each with the packages that they select."""
    here = Path.cwd()
    home = nearest_project(here)
    if not paths and home:
        project = _load(home)
        return [Selection(project, project.packages)]

    load = cache(_load)
    chosen: dict[Path, set[SourcePackage]] = {}
    outside_projects: list[Path] = []
    for path in map(_absolute, paths or ["."]):
        folder = nearest_project(path)
        if folder is None:
            outside_projects.append(path)
            continue
        # If the current project lists a nested project's folder, the current project wins.
        listed = load(home).packages if home and folder.is_relative_to(home) else ()
        if home and any(package.path.is_relative_to(folder) for package in listed):
            folder = home
        selected = [package for package in load(folder).packages if package.is_selected_by(path)]
        if selected:
            chosen.setdefault(folder, set()).update(selected)

    selections = [
        Selection(
            load(folder), [package for package in load(folder).packages if package in selected]
        )
        for folder, selected in chosen.items()
    ]
    if outside_projects:
        packages = _packages_at(outside_projects, also_root=here)
        selections.append(Selection(Project(None, Config(), packages), packages))
    return selections


def packages_in_root(root: Path) -> Iterator[SourcePackage]:
    try:
        names = sorted(os.listdir(root))
    except OSError as error:
        raise ConfigError([FileDiagnostic.of_access("read", str(root), error)]) from None
    for name in names:
        path = root / name
        if not os.path.isdir(path):
            # Count a generated module even if its source is gone, so that it is updated.
            if (stem := module_stem(name)) and stem not in ("__main__", "__init__", GENERATED):
                stem = stem.removesuffix(f"_{GENERATED}")
                yield SourcePackage(stem, root / f"{stem}.py", is_folder=False)
        elif os.path.islink(path) and _overlaps(path.resolve(), root.resolve()):
            continue
        elif name == "src" and not _has_init(path):
            yield from packages_in_root(path)
        elif name not in _SKIPPED and is_package_folder(str(path)):
            yield SourcePackage(name, path, is_folder=True)


def _load(folder: Path) -> Project:
    config = load_config(folder)
    return Project(
        folder, config, _packages_at([_absolute(folder / path) for path in config.paths])
    )


def _packages_at(paths: Sequence[Path], also_root: Path | None = None) -> list[SourcePackage]:
    packages: list[SourcePackage] = []
    for path in paths:
        if os.path.isdir(path) and (_is_root(path) or (path == also_root and not _has_init(path))):
            packages += packages_in_root(path)
        elif os.path.isdir(path):
            packages.append(SourcePackage(_dotted_name(path, path.name), path, is_folder=True))
        elif path.stem in ("__init__", GENERATED):
            packages += _packages_at([path.parent], also_root)
        elif stem := module_stem(path.name):
            stem = stem.removesuffix(f"_{GENERATED}")
            source = path.with_name(f"{stem}.py")
            packages.append(SourcePackage(_dotted_name(source, stem), source, is_folder=False))
    return list(dict.fromkeys(packages))


def _is_root(folder: Path) -> bool:
    return not _has_init(folder) and (
        folder.name == "src" or os.path.isfile(folder / FILE_NAME) or not folder.name.isidentifier()
    )


def _dotted_name(path: Path, name: str) -> str:
    """The name to import it by. Under `src`, folders without `__init__.py` count as packages."""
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
    """Resolves symbolic links above the project, as `Path.cwd()` does, but not those inside."""
    spelled = Path(os.path.abspath(path))
    anchor = nearest_project(spelled) or spelled
    return anchor.resolve() / spelled.relative_to(anchor)
