"""Finds a folder that we scan as a namespace package, but that the code uses as an import root."""

import os
from collections.abc import Iterator

from needlr_core.topology import rules

from ..diagnostics import FileDiagnostic, Place
from ..project.source import Source, imported_names
from ..project.sources import Sources
from .resolve.relevance import CORE


def mistaken_roots(sources: Sources) -> Iterator[FileDiagnostic]:
    """If `backend/app` is scanned as `backend.app`, we cannot follow `from app.x import y`."""
    project = sources.project
    for package in sources.packages:
        if not package.is_folder or package.name in sources.modules:
            continue
        held: dict[str, list[Source]] = {}
        for source in sources.modules.values():
            if source.is_discovered and source.module.startswith(f"{package.name}."):
                child = source.module.removeprefix(f"{package.name}.").partition(".")[0]
                held.setdefault(child, []).append(source)
        for name, modules in held.items():
            uses_core = any(CORE.encode() in each.data for each in modules)
            if (
                uses_core
                and name not in sources.modules
                and (found := _importer(package.name, modules))
            ):
                folder = os.path.relpath(package.path / name, project.folder)
                problem = (
                    f"this imports {name} as a top-level package, not as {package.name}.{name}"
                )
                hint = f"list the package in [tool.needlr]: paths = [{folder!r}]"
                mistake = FileDiagnostic.of(rules.BAD_CONFIG, Place(found.path), problem=problem)
                yield mistake._replace(hint=hint, concerns=[package.name])


def _importer(folder: str, modules: list[Source]) -> Source | None:
    """One of the modules that imports another by a name that leaves the folder out."""
    short_names = {each.module[len(folder) + 1 :] for each in modules}
    dotted = {name for name in short_names if "." in name}
    for source in modules:
        if dotted.intersection(imported_names(source, source.data.decode(errors="replace"))):
            return source
    return None
