"""Finds a folder that we scan as a package, but that the code uses as an import root."""

import os
import re
from collections.abc import Iterable, Iterator

from needlr_core.topology import rules

from ..diagnostics import FileDiagnostic, Place
from ..project.sources import Source, Sources, imported_names
from .resolve.relevance import CORE

_FROM_IMPORT = re.compile(r"^[ \t]*from +(\w+) +import[\s(]+(\w+)", re.MULTILINE)


def mistaken_roots(sources: Sources) -> Iterator[FileDiagnostic]:
    """If `backend/app` is scanned as `backend.app`, we cannot follow `from app.x import y`."""
    project = sources.project
    for package in sources.packages:
        has_init = package.name in sources.modules
        is_usual_root = package.path in (project.folder, *project.roots) or package.name == "src"
        if not package.is_folder or (has_init and not is_usual_root):
            continue
        prefix = f"{package.name}."
        inside = {
            source.module.removeprefix(prefix): source
            for source in sources.modules.values()
            if source.is_discovered and source.module.startswith(prefix)
        }
        users = {name: source for name, source in inside.items() if CORE.encode() in source.data}
        tops = {_top(name) for name in users} - sources.modules.keys()
        importers = [source for name, source in inside.items() if _top(name) in tops]
        for name, importer in _short_imports(importers, inside, tops, has_init).items():
            problem = f"this imports {name} as a top-level package, not as {prefix}{name}"
            if has_init:
                init = os.path.relpath(package.path / "__init__.py", project.folder)
                hint = f"delete {init}; it makes its folder a package, whatever `paths` lists"
            else:
                folder = os.path.relpath(package.path / name, project.folder)
                hint = f"list the package in [tool.needlr]: paths = [{folder!r}]"
            mistake = FileDiagnostic.of(rules.BAD_CONFIG, Place(importer.path), problem=problem)
            yield mistake._replace(hint=hint, concerns=[package.name])


def _short_imports(
    importers: Iterable[Source], inside: dict[str, Source], tops: set[str], with_plain_names: bool
) -> dict[str, Source]:
    """Each of `tops` that is imported by a name that leaves the folder out, with an importer.

    A name with no dot counts only if asked for: scripts in one folder import each other that way.
    """
    found: dict[str, Source] = {}
    for source in importers:
        text = source.data.decode(errors="replace")
        names = [name for name in imported_names(source, text) if "." in name and name in inside]
        # A library may have the same name as a module, so the module must define what is imported.
        for module, member in _FROM_IMPORT.findall(text) if with_plain_names else ():
            origin = inside.get(module)
            if f"{module}.{member}" in inside or (origin and _defines(origin, member)):
                names.append(module)
        for name in tops.intersection(map(_top, names)):
            found.setdefault(name, source)
    return dict(sorted(found.items()))


def _defines(source: Source, name: str) -> bool:
    """Whether the module has a statement that gives it this name, other than a library's import."""
    pattern = rf"^(class |(async )?def |from \.[^\n]*\b)?{name}\b"
    return re.search(pattern.encode(), source.data, re.MULTILINE) is not None


def _top(module: str) -> str:
    return module.partition(".")[0]
