"""Lists a package's modules. Both readers use it, so they see the same ones."""

import os
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from functools import partial

GENERATED = "needlr_generated"

# A folder that holds one of these is an environment or a separate project.
_FOREIGN = {"pyvenv.cfg", "conda-meta", "pyproject.toml"}
_Listing = dict[str, os.DirEntry[str]]
_StemOf = Callable[[str], str | None]


def generated_name(name: str, *, is_package: bool) -> str:
    return f"{name}.{GENERATED}" if is_package else f"{name}_{GENERATED}"


def is_generated(module: str) -> bool:
    return module.endswith((f".{GENERATED}", f"_{GENERATED}"))


def is_within(module: str, package: str) -> bool:
    return module == package or module.startswith(f"{package}.")


def is_excluded(module: str, patterns: Collection[str]) -> bool:
    """Whether a pattern matches the module, or a package that holds it."""
    return bool(patterns) and any(
        fnmatchcase(module, pattern) or fnmatchcase(module, f"{pattern}.*") for pattern in patterns
    )


def is_discoverable(module: str, exclude: Collection[str]) -> bool:
    return not (
        module.endswith(".__main__") or is_generated(module) or is_excluded(module, exclude)
    )


def is_package_folder(path: str) -> bool:
    """Whether Python could import the folder, and it is no environment or project of its own."""
    return _package_listing(path, os.path.basename(path), lambda error: None) is not None


def module_stem(file_name: str) -> str | None:
    stem, _, suffix = file_name.partition(".")
    return stem if stem and suffix == "py" else None


def is_package_listing(name: str, held: Collection[str]) -> bool:
    """Whether a folder is a package, given its name and the names in it."""
    has_init = "__init__.py" in held or "__init__.pyc" in held
    return may_be_package(name) and (
        has_init or (name.isidentifier() and _FOREIGN.isdisjoint(held))
    )


def may_be_package(name: str) -> bool:
    return "." not in name and name not in ("__pycache__", "node_modules")


def walk_package(
    package: str,
    folder: str,
    on_error: Callable[[str, OSError], None],
    stem_of: _StemOf | None = None,
) -> Iterator[tuple[str, str]]:
    """The dotted name and the path of each source file, folders without `__init__.py` included.

    `on_error` is given the dotted name of each folder that cannot be listed. `stem_of` is given
    the path of each other file, and returns a name if that is a module too.
    """
    listing = _listing(folder, partial(on_error, package))
    return _walk(package, listing, [os.path.realpath(folder)], on_error, stem_of)


def _walk(
    package: str,
    listing: _Listing,
    trees: list[str],
    on_error: Callable[[str, OSError], None],
    stem_of: _StemOf | None,
) -> Iterator[tuple[str, str]]:
    files, folders = {}, []
    for name, entry in listing.items():
        if entry.is_dir():
            folders.append((name, entry))
        elif name.endswith(".py") and (stem := module_stem(name)) and entry.is_file():
            files[stem] = entry.path
    if stem_of:
        for entry in listing.values():
            if entry.is_file() and (stem := stem_of(entry.path)):
                files.setdefault(stem, entry.path)
    if "__init__" in files:
        yield package, files.pop("__init__")
    for name, entry in folders:
        inner = _package_listing(entry.path, name, partial(on_error, f"{package}.{name}"))
        if inner is None or (entry.is_symlink() and not _claim(os.path.realpath(entry), trees)):
            continue
        # Python prefers a regular package to a module, and a module to a bare folder.
        if name not in files or "__init__.py" in inner:
            files.pop(name, None)
            yield from _walk(f"{package}.{name}", inner, trees, on_error, stem_of)
    for stem, path in files.items():
        yield f"{package}.{stem}", path


def _package_listing(path: str, name: str, on_error: Callable[[OSError], None]) -> _Listing | None:
    if not may_be_package(name):
        return None
    held = _listing(path, on_error if name.isidentifier() else lambda error: None)
    return held if is_package_listing(name, held) else None


def _listing(folder: str, on_error: Callable[[OSError], None]) -> _Listing:
    try:
        with os.scandir(folder) as entries:
            # Skip broken and circular links, as Python's imports do.
            found = {
                entry.name: entry
                for entry in entries
                if not entry.is_symlink() or os.path.exists(entry)
            }
    except OSError as error:
        on_error(error)
        return {}
    return dict(sorted(found.items())) if len(found) > 1 else found


def _claim(target: str, trees: list[str]) -> bool:
    """Add a linked folder to the trees being walked, unless it overlaps one of them."""
    inside = target + os.sep
    if any(inside.startswith(tree + os.sep) or tree.startswith(inside) for tree in trees):
        return False
    trees.append(target)
    return True
