"""The projects that the editor has open, and the text of their files."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..diagnostics import FileDiagnostic
from ..project.config import nearest_project
from ..project.packages import has_init
from .project import OpenProject


class Workspace:
    """Holds the project of each open folder, and of each open Python file."""

    def __init__(self) -> None:
        self.projects: dict[Path, OpenProject] = {}

    def update(self, folders: Iterable[str], buffers: Mapping[str, str]) -> None:
        roots = {nearest_project(Path(folder).resolve()) for folder in folders}
        roots |= {_root_of(path) for path in buffers if path.endswith(".py")}
        projects: dict[Path, OpenProject] = {}
        queue = list(filter(None, roots))
        for root in queue:
            if root not in projects:
                projects[root] = self.projects.get(root) or OpenProject(root)
                queue += projects[root].others
        self.projects = {root: projects[root] for root in sorted(projects, reverse=True)}
        for project in self.projects.values():
            project.update(buffers)

    def follow_disk(self) -> bool:
        """Returns whether a file has changed, so that `update` must be called."""
        changed = [project for project in self.projects.values() if project.follow_disk()]
        return bool(changed)

    def projects_of(self, path: str) -> list[OpenProject]:
        """Those that scan the file, innermost first. For a test, say, the one that holds it."""
        scanning = [
            project for project in self.projects.values() if project.sources.module_at(path)
        ]
        holder = self.projects.get(_root_of(path))
        scanning.sort(key=lambda project: project is not holder)  # Others may only import from it.
        return scanning or ([holder] if holder else [])

    def diagnostics(self) -> dict[str, list[FileDiagnostic]]:
        """By path. Two projects may scan the same file, but each mistake is listed once."""
        found: dict[str, dict[object, FileDiagnostic]] = {}
        for project in self.projects.values():
            for diagnostic in (*project.diagnostics, *project.write_errors):
                key = diagnostic.place, diagnostic.code, diagnostic.message
                found.setdefault(diagnostic.place.path, {}).setdefault(key, diagnostic)
        return {path: list(distinct.values()) for path, distinct in found.items()}


def scanned_path(path: str) -> str:
    """The path as the scanner spells it: links are resolved above the project, but not inside."""
    spelled = Path(os.path.abspath(path))
    anchor = nearest_project(spelled) or spelled.parent
    return str(anchor.resolve() / spelled.relative_to(anchor))


def _root_of(path: str) -> Path:
    """The file's project, or outside any project, its top package or the file itself."""
    root = Path(path)
    if project := nearest_project(root):
        return project
    while root != root.parent and has_init(root.parent):
        root = root.parent
    return root
