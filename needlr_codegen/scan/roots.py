"""Notices a folder that is taken for a namespace package, but is used as a source root."""

import os
from collections.abc import Iterator

from needlr_core.topology import rules

from ..diagnostics import FileDiagnostic, Place
from ..project.source import Source, imported_names
from ..project.sources import Sources
from .resolve.relevance import CORE


def mistaken_roots(sources: Sources) -> Iterator[FileDiagnostic]:
    """With `backend/app` scanned as `backend.app`, `from app.x import y` would lead nowhere."""
    project = sources.project
    for unit in sources.units:
        if not unit.is_package or unit.name in sources.modules:
            continue
        held: dict[str, list[Source]] = {}
        for source in sources.modules.values():
            if source.is_discovered and source.module.startswith(f"{unit.name}."):
                child = source.module.removeprefix(f"{unit.name}.").partition(".")[0]
                held.setdefault(child, []).append(source)
        for name, modules in held.items():
            is_ours = any(CORE.encode() in each.data for each in modules)
            if is_ours and name not in sources.modules and (found := _importer(unit.name, modules)):
                folder = os.path.relpath(unit.path / name, project.folder)
                problem = f"this imports {name} as a top-level package, not as {unit.name}.{name}"
                hint = f"list the package in [tool.needlr]: paths = [{folder!r}]"
                mistake = FileDiagnostic.of(rules.BAD_CONFIG, Place(found.path), problem=problem)
                yield mistake._replace(hint=hint, concerns=[unit.name])


def _importer(folder: str, modules: list[Source]) -> Source | None:
    """One of the modules that imports another by a name that leaves the folder out."""
    short_names = {each.module[len(folder) + 1 :] for each in modules}
    dotted = {name for name in short_names if "." in name}
    for source in modules:
        if dotted.intersection(imported_names(source, source.data.decode(errors="replace"))):
            return source
    return None
