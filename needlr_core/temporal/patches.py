"""Options as they differ from the declared ones, which may hold a class or a key and stay put."""

from collections.abc import Mapping
from typing import Any

from .wire import Data


def patch_between(declared: Data, actual: Data) -> dict[str, Any]:
    patch: dict[str, Any] = {"kept": [], "set": {}, "inner": {}}
    for key, value in actual.items():
        if key in declared and value == declared[key]:
            patch["kept"].append(key)
        elif isinstance(value, Mapping) and isinstance(declared.get(key), Mapping):
            patch["inner"][key] = patch_between(declared[key], value)
        else:
            patch["set"][key] = value
    return patch


def patched(declared: Data, patch: Data) -> dict[str, Any]:
    kept = {key: declared[key] for key in patch["kept"] if key in declared}
    inner = {key: patched(declared.get(key, {}), each) for key, each in patch["inner"].items()}
    return {**kept, **inner, **patch["set"]}
