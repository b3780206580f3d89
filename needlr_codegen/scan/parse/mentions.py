"""Picks out the mentions of imported names. Any of them may misuse one of our decorators."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import libcst as cst

from . import forms
from .forms import Expr, root_of, with_root
from .scopes import Scope
from .summary import END, NOT_DECORATING, STAR, Binding, Use

_CONTEXTS = {
    "function": "it is inside a function",
    "class": "it is inside a class",
    "comprehension": "it is inside a comprehension",
    "script": "it is inside an `if`",
}


class Mention(NamedTuple):
    """A name in the code. Whether it is local is known only once its whole scope is read."""

    value: Expr
    scope: Scope
    step: int
    node: cst.CSTNode
    context: str
    is_applied: bool


def describe_context(scope: Scope, *, is_conditional: bool) -> str:
    """Why a decorator that is mentioned here would declare nothing."""
    if scope.kind != "module":
        return _CONTEXTS[scope.kind]
    if is_conditional:
        return "it is inside an `if`, a `try`, a `with` or a loop"
    return NOT_DECORATING


def uses_among(
    mentions: Iterable[Mention], bindings: Iterable[Binding], node_id: Callable[[cst.CSTNode], int]
) -> Iterator[Use]:
    """The mentions that may refer to something imported."""
    never_imported = forms.Opaque | forms.DefinedClass
    imported = {each.name for each in bindings if not isinstance(each.value, never_imported)}
    for value, scope, step, node, context, is_applied in mentions:
        reference, root = value, root_of(value)
        if isinstance(root, forms.Name):
            owner = scope.owner(root.name)
            if owner is not None and (local_import := owner.names[root.name]):
                reference = with_root(value, local_import)
            elif owner is not None or (root.name not in imported and STAR not in imported):
                continue
        yield Use(reference, END if scope.runs_later else step, node_id(node), context, is_applied)
