"""Finds the packages in a folder, and the names that Python imports them by."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import NamedTuple

from needlr_core.discovery.modules import GENERATED, is_package_folder, module_stem

from ..diagnostics import ConfigError, FileDiagnostic
from .config import FILE_NAME, nearest_project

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
        """The folder that Python imports it from. A build tool may give it a longer name."""
        return self.path.parents[: self.name.count(".") + 1][-1]

    def is_selected_by(self, path: Path) -> bool:
        return (
            self.path.is_relative_to(path) or path.is_relative_to(self.path) or path == self.output
        )


def packages_in_root(root: Path, *, is_namespace: bool = False) -> Iterator[SourcePackage]:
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
        elif name == "src" and not has_init(path) and not is_namespace:
            yield from packages_in_root(path)
        elif (is_namespace or name not in _SKIPPED) and is_package_folder(str(path)):
            yield SourcePackage(name, path, is_folder=True)


def django_roots(project: Path) -> Iterator[Path]:
    """The folders with Django's `manage.py`. They are on Python's path, so are source roots."""
    for pattern in ("*/manage.py", "src/*/manage.py"):
        for script in (project / name for name in sorted(glob(pattern, root_dir=project))):
            folder = script.parent
            with suppress(OSError):
                is_own = folder.name not in _SKIPPED and nearest_project(folder) == project
                if is_own and script.is_file() and b"django" in script.read_bytes().lower():
                    yield folder


def placed(
    package: SourcePackage,
    roots: Sequence[Path],
    names: dict[Path, str],
    workspace_roots: Callable[[], set[Path]],
) -> Iterator[SourcePackage]:
    """The packages that a folder really stands for, under the names that they are installed by."""
    path = package.path
    if path in names:
        yield package._replace(name=names[path])
        return
    if root := next((parent for parent in path.parents if parent in roots), None):
        package = package._replace(name=".".join(path.relative_to(root).with_suffix("").parts))
    if not package.is_folder or has_init(path):
        yield package
        return
    if path in roots:
        inner = list(packages_in_root(path))
    elif any(path in place.parents for place in (*roots, *names)) or _is_shared(
        package, workspace_roots()
    ):
        inner = [
            child._replace(name=f"{package.name}.{child.name}")
            for child in packages_in_root(path, is_namespace=True)
        ]
    else:
        yield package
        return
    for child in inner:
        yield from placed(child, roots, names, workspace_roots)


def _is_shared(package: SourcePackage, roots: set[Path]) -> bool:
    """Whether several projects fill this namespace. Their generated modules would collide in it."""
    parts = (root.joinpath(*package.name.split(".")) for root in roots)
    return any(
        part != package.path
        and os.path.isdir(part)
        and nearest_project(part) != nearest_project(package.path)
        and not has_init(part)
        and glob("*/__init__.py", root_dir=part) + glob("*/*/__init__.py", root_dir=part)
        for part in parts
    )


def packages_at(paths: Sequence[Path], also_root: Path | None = None) -> list[SourcePackage]:
    packages: list[SourcePackage] = []
    for path in paths:
        if os.path.isdir(path) and (_is_root(path) or (path == also_root and not has_init(path))):
            packages += packages_in_root(path)
        elif os.path.isdir(path):
            packages.append(SourcePackage(_dotted_name(path, path.name), path, is_folder=True))
        elif path.stem in ("__init__", GENERATED):
            packages += packages_at([path.parent], also_root)
        elif stem := module_stem(path.name):
            stem = stem.removesuffix(f"_{GENERATED}")
            source = path.with_name(f"{stem}.py")
            packages.append(SourcePackage(_dotted_name(source, stem), source, is_folder=False))
    return list(dict.fromkeys(packages))


def _is_root(folder: Path) -> bool:
    is_project, can_be_imported = os.path.isfile(folder / FILE_NAME), folder.name.isidentifier()
    if has_init(folder):  # In a project such as `my-shop`, that file is a stray one.
        return is_project and not can_be_imported
    return folder.name == "src" or is_project or not can_be_imported


def _dotted_name(path: Path, name: str) -> str:
    """The name to import it by. Under `src`, folders without `__init__.py` count as packages."""
    parents: list[Path] = []
    for parent in path.parents:
        if _is_root(parent):
            if parent.name == "src":
                return ".".join([*(parent.name for parent in reversed(parents)), name])
            break
        parents.append(parent)
    while parents and not has_init(parents[-1]):
        parents.pop()
    return ".".join([*(parent.name for parent in reversed(parents)), name])


def is_skipped(folder: Path, project: Path) -> bool:
    """Whether it lies among the project's tests, docs or build products."""
    return any(folder.is_relative_to(project / name) for name in _SKIPPED)


def has_init(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def _overlaps(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
