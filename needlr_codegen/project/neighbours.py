"""The other projects on this disk: those of the same workspace, and local dependencies."""

import os
from collections.abc import Collection
from functools import cache
from pathlib import Path

from .config import FILE_NAME
from .packaging import read_packaging


class Neighbours:
    """Reads each project's settings once. Make a new one when the files may have changed."""

    def __init__(self) -> None:
        self.packaging = cache(read_packaging)
        self._direct_dependencies = cache(self._find_direct_dependencies)

    def siblings(self, project: Path) -> list[Path]:
        """The other projects of the workspace that this one belongs to."""
        for folder in (project, *project.parents):
            if os.path.isfile(folder / FILE_NAME):
                members = self.packaging(folder).members
                if members and project in (folder, *members):
                    return [each for each in (folder, *members) if each != project]
        return []

    def dependencies(self, projects: Collection[Path]) -> list[Path]:
        """The other projects that these ones depend on, directly or not."""
        found = list(projects)
        for project in found:  # The loop appends to the list.
            found += sorted(self._direct_dependencies(project).difference(found))
        return found[len(projects) :]

    def _find_direct_dependencies(self, project: Path) -> set[Path]:
        packaging = self.packaging(project)
        siblings = self.siblings(project) if packaging.requires else []
        required = [each for each in siblings if self.packaging(each).name in packaging.requires]
        return {*required, *packaging.path_dependencies}
