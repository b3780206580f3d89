"""`[tool.needlr]` in `pyproject.toml`."""

import os
import re
import tomllib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from needlr_core.topology import rules

from ..diagnostics import ConfigError, FileDiagnostic, Place

FILE_NAME = "pyproject.toml"
# One run asks for the same file several times. Callers must not change the result.
_parse = lru_cache(tomllib.loads)


class Config(NamedTuple):
    """The settings in `[tool.needlr]`."""

    paths: tuple[str, ...] = (".",)
    exclude: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    # For `needlr-gen run`, as `module:name`.
    factory: str | None = None
    # Where conversations are kept: a path from the project's folder, or a URL.
    store: str | None = None


def nearest_project(path: Path) -> Path | None:
    return next(
        (parent for parent in (path, *path.parents) if os.path.isfile(parent / FILE_NAME)), None
    )


def load_config(folder: Path) -> Config:
    path = str(folder / FILE_NAME)
    text, document = read_toml(path)
    tools = document.get("tool", {})
    table = tools.get("needlr", {}) if isinstance(tools, dict) else {}
    mistakes = list(_mistakes(table, folder))
    if mistakes:
        raise ConfigError(
            [
                FileDiagnostic.of(rules.BAD_CONFIG, _place(path, text, key), problem=why)
                for key, why in mistakes
            ]
        )
    settings: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in table.items()
    }
    return Config(**settings)


def is_factory_name(value: object) -> bool:
    """Whether it has the form `module:name`."""
    parts = value.split(":") if isinstance(value, str) else []
    return len(parts) == 2 and all(word.isidentifier() for word in ".".join(parts).split("."))


def read_toml(path: str) -> tuple[str, dict[str, Any]]:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        return text, _parse(text)
    except OSError as error:
        raise ConfigError([FileDiagnostic.of_access("read", path, error)]) from None
    except (ValueError, RecursionError) as error:
        at = re.search(r" \(at line (\d+), column (\d+)\)", str(error))
        place = Place(path, int(at[1]), int(at[2])) if at else Place(path)
        reason = str(error).replace(at[0], "") if at else str(error)
        diagnostic = FileDiagnostic.of(
            rules.BAD_CONFIG, place, problem=f"this is not valid TOML: {reason}"
        )
        raise ConfigError(
            [diagnostic._replace(hint="fix the file, and save it as UTF-8")]
        ) from None


def _mistakes(table: object, folder: Path) -> Iterator[tuple[str, str]]:
    """Each wrong key, with what is wrong with it."""
    if not isinstance(table, dict):
        yield "needlr", "tool.needlr must be a table"
        return
    for key, value in table.items():
        if key not in Config._fields:
            yield key, f"unknown key {key!r} in [tool.needlr]"
        elif key == "factory":
            if not is_factory_name(value):
                yield key, "factory must be a string like 'shop.factory:create_factory'"
        elif key == "store":
            if not isinstance(value, str) or not value.strip():
                yield key, "store must be a string: the path of a file, or a PostgreSQL URL"
        elif not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            yield key, f"{key} must be a list of strings"
        elif key == "paths" and not value:
            yield key, "paths is empty; leave it out to scan the project's folder"
        else:
            yield from ((key, why) for item in value if (why := _item_mistake(key, item, folder)))


def _item_mistake(key: str, item: str, folder: Path) -> str | None:
    if key == "paths" and not os.path.exists(folder / item):
        return f"{item!r} in paths does not exist"
    if key == "paths" and not (os.path.isdir(folder / item) or item.endswith(".py")):
        return f"{item!r} in paths is neither a folder nor a Python module"
    if key == "exclude" and (not item.strip() or "/" in item or "\\" in item):
        return f"{item!r} in exclude is not a pattern of dotted module names, like 'shop.legacy'"
    if key == "ignore" and item not in rules.RULES:
        return f"{item!r} in ignore is not the code of a rule"
    if key == "ignore" and not rules.RULES[item].can_be_ignored:
        return f"{item} cannot be ignored, because it is about a file that the generator needs"
    return None


def _place(path: str, text: str, key: str) -> Place:
    """Where the key is written. tomllib keeps no positions."""
    table = re.search(r"^[^#\n]*\btool\W+needlr\b", text, re.MULTILINE)
    pattern = re.compile(rf"^[^#\n]*?(?<![\w-])({re.escape(key)})[\"']?\s*[=.\]]", re.MULTILINE)
    found = pattern.search(text, table.start() if table else 0)
    if found is None:
        return Place(path)
    line = text.count("\n", 0, found.start(1))
    shown = re.sub(r"://.*", "://...", text.split("\n")[line])  # A URL may hold a password.
    return Place(path, line + 1, found.start(1) - found.start() + 1, shown)
