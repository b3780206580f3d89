"""Finds and opens the store of conversations that a command is to use."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from needlr_core.atomic import replace_files
from needlr_core.errors import NeedlrError

from .config import load_config, nearest_project

if TYPE_CHECKING:
    from needlr_core.store import Store

# Hatchling does not read our `.gitignore`, but it leaves any folder `.hatch` out of a release.
_OWN_FOLDER, _DEFAULT_FILE = ".needlr", ".hatch/conversations.db"


class Address(NamedTuple):
    """Which conversation the command line names."""

    id: str
    owner: str
    tenant: str
    store: str | None


def open_store(url: str) -> "Store":
    """Only this imports the store, so that other commands start without it."""
    from needlr_core.store import Store

    try:
        return Store(url)
    except (ValueError, ImportError) as error:  # A wrong URL, or no driver for it.
        raise NeedlrError(str(error)) from None


def store_to_write(given: str | None) -> str:
    """The path or URL of the store. For the default one, this makes its private folder."""
    if (named := _named_store(given)) is not None:
        return named
    folder = _own_folder()
    folder.mkdir(mode=0o700, exist_ok=True)
    if not os.path.lexists(ignore := folder / ".gitignore"):
        replace_files({ignore: b"*\n"})
    (folder / _DEFAULT_FILE).parent.mkdir(mode=0o700, exist_ok=True)
    return str(folder / _DEFAULT_FILE)


def store_to_read(given: str | None) -> str | None:
    """The path or URL of a store that exists. None if the default one has never been used."""
    if (named := _named_store(given)) is None:
        default = _own_folder() / _DEFAULT_FILE
        return str(default) if default.exists() else None
    if _is_path(named) and not os.path.exists(named):  # Opening it would make an empty store.
        raise NeedlrError(f"There is no store at {named!r}.")
    return named


def _named_store(given: str | None) -> str | None:
    if given is not None or (folder := nearest_project(Path.cwd())) is None:
        return given
    store = load_config(folder).store
    return str(folder / store) if store and _is_path(store) else store


def _is_path(store: str) -> bool:
    """False also for a mistyped URL or `password=...`, which only the store may report."""
    return not re.search(r"://|^\w\w+:|password\s*=", store)


def _own_folder() -> Path:
    return (nearest_project(Path.cwd()) or Path.cwd()) / _OWN_FOLDER
