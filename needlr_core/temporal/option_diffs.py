"""Describes a call's options by how they differ from the options that the agent declares.

A declared option may hold a class, which is not JSON, or an API key, which must stay out of the
history. So the workflow sends only the difference, and the activity applies it to the options
that its own worker declares.
"""

from collections.abc import Mapping
from typing import Any

from .payloads import OptionDiff


def diff_options(declared: Mapping[str, Any], actual: Mapping[str, Any]) -> OptionDiff:
    diff = OptionDiff(kept=[], set={}, inner={})
    for key, value in actual.items():
        if key in declared and value == declared[key]:
            diff["kept"].append(key)
        elif isinstance(value, Mapping) and isinstance(declared.get(key), Mapping):
            diff["inner"][key] = diff_options(declared[key], value)
        else:
            diff["set"][key] = value
    return diff


def apply_diff(declared: Mapping[str, Any], diff: OptionDiff) -> dict[str, Any]:
    kept = {key: declared[key] for key in diff["kept"] if key in declared}
    inner = {key: apply_diff(declared.get(key, {}), each) for key, each in diff["inner"].items()}
    return {**kept, **inner, **diff["set"]}
