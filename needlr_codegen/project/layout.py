"""Which packages a project has, which of them are a guess, and which the command line selects."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from glob import glob
from pathlib import Path
from typing import NamedTuple

from needlr_core.topology import rules

from ..diagnostics import FileDiagnostic, Place
from .config import Config, load_config, nearest_project
from .packages import (
    SourcePackage,
    django_roots,
    has_init,
    is_skipped,
    packages_at,
    placed,
)
from .packaging import Neighbours


class Project(NamedTuple):
    """A folder with a `pyproject.toml`, and the packages that it scans."""

    # None for paths that lie outside any project.
    folder: Path | None
    config: Config
    packages: Sequence[SourcePackage]
    # The source roots that its build tools or Django name.
    roots: Sequence[Path] = ()
    # The members of its workspace that it does not scan itself. Each is a project of its own.
    members: Sequence[Path] = ()
    # The source roots of the local projects that it depends on. Their agents are not its own.
    library_roots: Sequence[Path] = ()
    # For a package that those tools rename, the name that its folders alone would give it.
    folder_names: Mapping[str, str] = {}


class Selection(NamedTuple):
    """The packages of one project that the command line selects."""

    project: Project
    packages: Sequence[SourcePackage]


def select(paths: Sequence[str], *, with_members: bool = True) -> list[Selection]:
    """The projects that the paths lie in, each with the packages that they select."""
    here = Path.cwd()
    home = nearest_project(here)
    load = cache(partial(_load, neighbours=Neighbours(), with_members=with_members))
    if not paths and home:
        return [
            Selection(load(member), load(member).packages) for member in _with_members(home, load)
        ]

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
        for member in _with_members(folder, load, inside=path):
            if selected := [one for one in load(member).packages if one.is_selected_by(path)]:
                chosen.setdefault(member, set()).update(selected)

    selections = [
        Selection(
            load(folder), [package for package in load(folder).packages if package in selected]
        )
        for folder, selected in chosen.items()
    ]
    if outside_projects:
        packages = packages_at(outside_projects, also_root=here)
        selections.append(Selection(Project(None, Config(), packages), packages))
    return selections


def _load(folder: Path, neighbours: Neighbours, with_members: bool) -> Project:
    read = neighbours.packaging
    config = load_config(folder)
    paths = [_absolute(folder / path) for path in config.paths]
    owners = dict.fromkeys([folder, *(nearest_project(path) or folder for path in paths)])
    settings = {owner: read(owner) for owner in owners}
    names = {
        path: name for packaging in settings.values() for path, name in packaging.names.items()
    }
    found = packages_at(paths)
    roots: list[Path] = []
    for owner, packaging in settings.items():
        named = [*packaging.roots, *django_roots(owner)]
        named = [
            root
            for root in dict.fromkeys(named)
            if not owner.is_relative_to(root) and not has_init(root)
        ]
        roots += named
        if owner in paths:  # The search of its folder misses some, such as `my-site`.
            for path in [*(root for root in named if root != owner / "src"), *packaging.names]:
                if not is_skipped(path, owner):
                    found = _with_folder(found, path)

    @cache
    def workspace_roots() -> set[Path]:
        projects = {*owners, *neighbours.siblings(folder)}
        return {
            root
            for project in projects
            for root in (project, project / "src", *read(project).roots)
        }

    packages = {
        package: one for one in found for package in placed(one, roots, names, workspace_roots)
    }
    members = [
        member
        for member in settings[folder].members
        if with_members and folder in paths and member not in owners and not has_init(member)
    ]
    library_roots = [
        root
        for project in neighbours.dependencies(owners)
        for root in dict.fromkeys([*read(project).roots, project])
    ]
    return Project(
        folder, config, list(packages), roots, members, library_roots, _folder_names(packages)
    )


def _with_folder(found: list[SourcePackage], path: Path) -> list[SourcePackage]:
    """Put the folder in place of its packages, unless it lies inside a package itself."""
    folder = SourcePackage(path.name, path, is_folder=True)
    inside = [package for package in found if path in package.path.parents]
    if any(path.is_relative_to(package.path) for package in found):
        return found
    return [*(package for package in found if package not in inside), folder]


def _folder_names(origins: Mapping[SourcePackage, SourcePackage]) -> dict[str, str]:
    """The name that its folders give each renamed package, unless a real package has it."""
    taken = {package.name.partition(".")[0] for package in origins}
    names = {}
    for package, origin in origins.items():
        if origin.name.partition(".")[0] not in taken:
            parts = package.path.relative_to(origin.path).parts
            names[package.name] = ".".join([origin.name, *(Path(part).stem for part in parts)])
    return names


def _with_members(
    folder: Path, load: Callable[[Path], Project], inside: Path | None = None
) -> list[Path]:
    found = [folder]
    for workspace in found:  # It grows, because a member may be a workspace too.
        found += [
            member
            for member in load(workspace).members
            if member not in found and (inside is None or member.is_relative_to(inside))
        ]
    return found


def _absolute(path: str | Path) -> Path:
    """The absolute path, with links resolved above the project, as in `Path.cwd()`, only."""
    spelled = Path(os.path.abspath(path))
    anchor = nearest_project(spelled) or spelled
    return anchor.resolve() / spelled.relative_to(anchor)


def guessed_layout(project: Project, package: SourcePackage) -> Iterator[FileDiagnostic]:
    """The warning, if there is one, for a package that gets a generated module."""
    if (
        rules.GUESSED_LAYOUT.code in project.config.ignore
        or not package.is_folder
        or has_init(package.path)
        # A generated module that is already there shows that the user accepts the guess.
        or os.path.lexists(package.output)
        or package.path.parent != project.folder
        or not (inner := sorted(glob("*/__init__.py", root_dir=package.path)))
    ):
        return
    place, name = package.path / inner[0], Path(inner[0]).parent.name
    problem = f"{package.name} has no __init__.py, so {package.name}.{name} is a guess"
    hint = (
        f"if you import it as {name}, set paths = ['{package.name}/{name}'] in [tool.needlr], "
        f"and keep no {package.name}/{package.output.name}"
    )
    found = FileDiagnostic.of(rules.GUESSED_LAYOUT, Place(str(place)), problem=problem)
    yield found._replace(hint=hint, concerns=[package.name])
