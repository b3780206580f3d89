"""Reads the types in a generated module, as a type checker would."""

import ast
from typing import NamedTuple


class Typed(NamedTuple):
    message: str
    answer: str
    # The keys of its `TypedDict`, or None if the helper takes any request data.
    data: dict[str, str] | None


def types_of(project, helper, path="shop/needlr_generated.py"):
    """The text of the helper's types. `helper` has no `create_` and no `_workflow`."""
    defined = {getattr(node, "name", None): node for node in ast.parse(project.read(path)).body}
    result = defined[f"create_{helper}_workflow"].returns
    message, answer, data = map(ast.unparse, result.slice.elts)
    if data == "Mapping[str, Any] | None":
        return Typed(message, answer, None)
    _, *fields = defined[data.removesuffix(" | None")].body
    keys = {field.target.id: ast.unparse(field.annotation) for field in fields}
    assert data.endswith(" | None") == all(text.startswith("NotRequired") for text in keys.values())
    return Typed(message, answer, keys)
