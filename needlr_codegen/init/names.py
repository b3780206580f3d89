"""Which names a new project can have."""

import importlib.util
import keyword
import re
import sys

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
