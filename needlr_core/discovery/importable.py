"""Lists what Python can import from a package, wherever it is stored. It imports none of it."""

import os
import pkgutil
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES, FileFinder
from importlib.util import MAGIC_NUMBER
from zipimport import zipimporter

from .modules import is_package_listing, walk_package

# A bare `.so` may be any shared library. One with a tag is a Python module.
_TAGGED_SUFFIXES = [suffix for suffix in EXTENSION_SUFFIXES if suffix.count(".") > 1]


def importable_modules(
    package: str, folder: str, on_error: Callable[[str, OSError], None]
) -> Iterator[tuple[str, str | None]]:
    """The name and the path of each module under one entry of a package's `__path__`.

    A module in an archive has no path. A name may come twice.
    """
    finder = pkgutil.get_importer(folder)
    if isinstance(finder, zipimporter):
        yield from ((name, None) for name in _zipped_modules(package, finder))
        return
    if os.path.isdir(folder):
        yield from walk_package(package, folder, on_error, _importable_stem)
    # A frozen application keeps its modules in an archive, even if it has a folder for data.
    if getattr(sys, "frozen", False) or not isinstance(finder, FileFinder):
        yield from ((name, None) for name in _listed_by_finder(package, folder))


def _importable_stem(path: str) -> str | None:
    stem, dot, suffix = os.path.basename(path).partition(".")
    if suffix == "pyc":
        with open(path, "rb") as file:  # Another version of Python may have left it here.
            return stem if file.read(len(MAGIC_NUMBER)) == MAGIC_NUMBER else None
    if dot + suffix in _TAGGED_SUFFIXES:
        # A private extension is often an optional speed-up, which may fail to load.
        return stem if stem == "__init__" or not stem.startswith("_") else None
    return None


def _listed_by_finder(package: str, folder: str) -> Iterator[str]:
    # `pkgutil.walk_packages` would import each subpackage, even an excluded one.
    for found in pkgutil.iter_modules([folder]):
        yield f"{package}.{found.name}"
        if found.ispkg:
            yield from _listed_by_finder(
                f"{package}.{found.name}", os.path.join(folder, found.name)
            )


def _zipped_modules(package: str, finder: zipimporter) -> Iterator[str]:
    import zipfile

    def walk(name: str, folder: zipfile.Path, is_reachable: bool) -> Iterator[str]:
        for entry in sorted(folder.iterdir(), key=lambda child: child.name):
            stem, _, suffix = entry.name.partition(".")
            if entry.is_dir():
                held = {child.name for child in entry.iterdir()}
                has_init = not held.isdisjoint(("__init__.py", "__init__.pyc"))
                is_hidden = not has_init and (folder / f"{stem}.py").exists()
                if is_package_listing(entry.name, held) and not is_hidden:
                    inner = zipimporter(str(folder).rstrip("/")).find_spec(stem)
                    yield from walk(f"{name}.{stem}", entry, is_reachable and inner is not None)
            # Python cannot import from a bare folder that has no entry of its own in the archive.
            # If agents may be there, let the import fail, so that they are not lost in silence.
            elif (
                stem
                and suffix in ("py", "pyc")
                and (is_reachable or b"needlr_core" in entry.read_bytes())
            ):
                yield name if stem == "__init__" else f"{name}.{stem}"

    with zipfile.ZipFile(finder.archive) as archive:
        yield from walk(package, zipfile.Path(archive, finder.prefix.replace(os.sep, "/")), True)
