"""Writes a new project. It only ever writes in a folder that it has just made."""

import importlib.util
import keyword
import re
import shutil
import sys
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path
from string import Template

from ..generate import generation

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


# Longer names would push lines of the new project past its line length.
MAX_LENGTH = 40
# needlr-gen does not read a folder with one of these names as a package.
_SPECIAL_FOLDERS = {"build", "dist", "docs", "node_modules", "src", "tests"}
# The project needs these, and they may not be installed yet.
_NEEDED = {"conftest", "hatchling", "needlr_agents", "openai", "pytest", "ruff"}


def package_of(name: str) -> str:
    return name.lower().replace("-", "_")


def mistake_in(name: str) -> str | None:
    """Why a project cannot have this name, or None if it can."""
    package = package_of(name)
    if name in (".", "..") or "/" in name or "\\" in name:
        return "it is a path. Give only a name, and the project gets a new folder in this one"
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        return (
            "start with a letter, and use only A-Z, a-z and 0-9, with one - or _ between words, "
            "as in help-desk"
        )
    if len(name) > MAX_LENGTH:
        return f"it has more than {MAX_LENGTH} characters"
    if keyword.iskeyword(package):
        return f"{package} is a Python keyword, so it could not be imported"
    if package in _SPECIAL_FOLDERS:
        return f"tools do not read a folder named {package} as a package"
    if package in _NEEDED or _is_module(package):
        return f"Python or a library already uses the name {package}"
    return None


def _is_module(name: str) -> bool:
    if name in sys.stdlib_module_names or name in sys.modules:
        return True
    # A plain folder on the path has no origin, and a real package comes before it.
    found = importlib.util.find_spec(name)
    return found is not None and found.origin is not None
