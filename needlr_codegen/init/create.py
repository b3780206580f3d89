"""Writes a new project. It only ever writes in a folder that it has just made."""

import shutil
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path
from string import Template

from ..generate import generation
from .names import mistake_in, package_of

_TEMPLATES = Path(__file__).with_name("templates")
# Each file of the project, and its template.
_FILES = {
    ".gitignore": "gitignore.tmpl",
    "README.md": "README.md.tmpl",
    "pyproject.toml": "pyproject.toml.tmpl",
    "{package}/__init__.py": "__init__.py.tmpl",
    "{package}/agents.py": "agents.py.tmpl",
    "{package}/factory.py": "factory.py.tmpl",
    "{package}/offline.py": "offline.py.tmpl",
    "tests/test_agents.py": "test_agents.py.tmpl",
}


class InitError(Exception):
    """The project was not made, and nothing of it is left."""


def create_project(name: str) -> list[Path]:
    """Make the folder `name` in the current one, and return the files in it."""
    mistake = mistake_in(name)
    if mistake:
        raise InitError(f"A project cannot be named {name!r}: {mistake}.")
    folder = Path(name)
    try:
        folder.mkdir()
        try:
            _fill(folder)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    except FileExistsError:
        raise InitError(f"{name} already exists, and was not changed. Use another name.") from None
    except OSError as error:
        raise InitError(f"Cannot write {error.filename or name}: {error.strerror}.") from None
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _fill(folder: Path) -> None:
    package = package_of(folder.name)
    values = {"name": folder.name, "package": package, "version": version("needlr-agents")}
    for file, template in _FILES.items():
        text = Template((_TEMPLATES / template).read_text(encoding="utf-8")).substitute(values)
        path = folder / file.format(package=package)
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
    with chdir(folder):  # From outside, the settings of a project around it would count too.
        outcome = generation.generate([], use_cache=False, strict=True)
    if outcome.diagnostics:
        raise InitError(f"Cannot generate the module of {folder}: {outcome.diagnostics[0].message}")
