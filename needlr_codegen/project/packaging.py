"""What a project already tells its build tools: its source roots, members and dependencies.

These settings belong to other tools, so one that we do not understand is passed over.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from glob import glob
from pathlib import Path
from typing import Any, NamedTuple

from ..diagnostics import ConfigError
from .config import FILE_NAME, read_toml

_SETUP_FILE = "setup.cfg"
_HATCH_FILE = "hatch.toml"
# Every file of a project's folder that can change its layout.
SETTINGS_FILES = (FILE_NAME, _SETUP_FILE, _HATCH_FILE)


class Packaging(NamedTuple):
    """The folders that one project's settings name."""

    roots: list[Path]
    # The folders that are installed under a name of their own, each with that name.
    names: dict[Path, str]
    members: list[Path]
    # The names of the project and of its dependencies, in the form that installers compare.
    name: str
    requires: set[str]
    # The projects that it depends on by their paths.
    path_dependencies: list[Path]


def read_packaging(project: Path) -> Packaging:
    document: dict[str, Any] = {}
    with suppress(ConfigError):  # It is reported when that project itself is scanned.
        document = read_toml(str(project / FILE_NAME))[1]
    tools = _table(document, "tool")
    if os.path.isfile(project / _HATCH_FILE):
        # As in Hatch, each top-level table of this file replaces that of `[tool.hatch]`.
        hatch = _table(tools, "hatch") | read_toml(str(project / _HATCH_FILE))[1]
        tools = tools | {"hatch": hatch}
    roots, names = [], {}
    for name, place in [*_installed_folders(tools), *_setup_file_folders(project)]:
        if isinstance(place, str) and os.path.isdir(folder := _join(project, place)):
            if not name:
                roots.append(folder)
            elif all(part.isidentifier() for part in name.split(".")) and folder != project:
                names[folder] = name
    requirements = list(_list(document, "project.dependencies"))
    for extra in _table(document, "project.optional-dependencies").values():
        requirements += extra if isinstance(extra, list) else []
    return Packaging(
        roots,
        names,
        _members(project, tools),
        _project_name(_at(document, "project.name")),
        set(filter(None, map(_project_name, requirements))),
        _path_dependencies(project, tools),
    )


def _project_name(requirement: object) -> str:
    found = re.match(r"\s*([\w.-]+)", requirement) if isinstance(requirement, str) else None
    return re.sub(r"[-_.]+", "-", found[1]).lower() if found else ""


def _path_dependencies(project: Path, tools: object) -> list[Path]:
    entries = [
        *_table(tools, "uv.sources").values(),
        *_table(tools, "poetry.dependencies").values(),
    ]
    # An entry may be a list of sources, each for some platforms. Any of them may be the one in use.
    places = [
        _at(source, "path")
        for entry in entries
        for source in (entry if isinstance(entry, list) else [entry])
    ]
    folders = [_join(project, place) for place in places if isinstance(place, str)]
    return [folder for folder in folders if os.path.isfile(folder / FILE_NAME)]


def _installed_folders(tools: object) -> Iterator[tuple[str, object]]:
    """Each folder, after the package that it is installed as. A source root has no name."""
    yield from _table(tools, "setuptools.package-dir").items()
    roots = [
        *_list(tools, "setuptools.packages.find.where"),
        *(_at(entry, "from") for entry in _list(tools, "poetry.packages")),
        _at(tools, "uv.build-backend.module-root"),
        _at(tools, "pdm.build.package-dir"),
        _at(tools, "maturin.python-source"),
    ]
    for build in (_at(tools, "hatch.build"), _at(tools, "hatch.build.targets.wheel")):
        sources = _strings(build, "sources")
        parents = [Path(package).parent for package in _strings(build, "packages")]
        # A source comes first: with `src`, the package `src/corp/desk` is `corp.desk`, not `desk`.
        roots += sources
        roots += [
            parent.as_posix() for parent in parents if not any(map(parent.is_relative_to, sources))
        ]
        for place, name in _table(build, "sources").items():
            if isinstance(name, str):
                yield name.strip("/").replace("/", "."), place
    yield from (("", root) for root in roots)


def _setup_file_folders(project: Path) -> Iterator[tuple[str, str]]:
    if not os.path.isfile(project / _SETUP_FILE):
        return
    import configparser

    settings = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error, ValueError):
        settings.read(project / _SETUP_FILE, encoding="utf-8-sig")
    for line in settings.get("options", "package_dir", fallback="").splitlines():
        name, equals, place = line.partition("=")
        if equals:
            yield name.strip(), place.strip()
    if where := settings.get("options.packages.find", "where", fallback=""):
        yield "", where.strip()


def _members(project: Path, tools: object) -> list[Path]:
    workspaces = [_at(tools, "uv.workspace")]
    workspaces += [
        _at(environment, "workspace") for environment in _table(tools, "hatch.envs").values()
    ]
    found: set[Path] = set()
    for workspace in workspaces:
        listed = [_at(entry, "path") or entry for entry in _list(workspace, "members")]
        found |= _matches(project, listed) - _matches(project, _list(workspace, "exclude"))
    return sorted(member for member in found - {project} if os.path.isfile(member / FILE_NAME))


def _matches(project: Path, patterns: list[Any]) -> set[Path]:
    return {
        _join(project, match)
        for pattern in patterns
        if isinstance(pattern, str) and "\0" not in pattern
        for match in glob(pattern, root_dir=project, recursive=True)
    }


def _join(project: Path, place: str) -> Path:
    return Path(os.path.normpath(project / place))


def _at(value: object, keys: str) -> object:
    for key in keys.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _table(value: object, keys: str) -> dict[str, Any]:
    return found if isinstance(found := _at(value, keys), dict) else {}


def _list(value: object, keys: str) -> list[Any]:
    return found if isinstance(found := _at(value, keys), list) else []


def _strings(value: object, keys: str) -> list[str]:
    return [entry for entry in _list(value, keys) if isinstance(entry, str)]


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
                    return [member for member in (folder, *members) if member != project]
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
        required = [
            sibling for sibling in siblings if self.packaging(sibling).name in packaging.requires
        ]
        return {*required, *packaging.path_dependencies}
