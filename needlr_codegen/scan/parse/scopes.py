"""Python's scopes, as far as is needed to tell an imported `agent` from a local one."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

import libcst as cst

from . import forms
from .forms import Expr, root_of, with_root
from .summary import END, NOT_DECORATING, STAR, Binding, Use

ScopeKind = Literal["module", "class", "function", "comprehension", "script"]


class Scope:
    """The local names of one function, class body or comprehension.

    The kind `script` is the body of `if __name__ == "__main__"`, which an import never runs.
    """

    def __init__(self, kind: ScopeKind, parent: "Scope | None" = None) -> None:
        self.kind = kind
        self.parent = parent
        self.runs_later: bool = kind in ("function", "script") or bool(parent and parent.runs_later)
        self.globals: set[str] = set()
        # Each local name, with what it imports, if anything.
        self.names: dict[str, Expr | None] = {}

    def bind(self, name: str, imported: Expr | None) -> None:
        self.names[name] = imported or self.names.get(name)

    def owner(self, name: str) -> "Scope | None":
        """The function or comprehension that `name` is local to, once all of it has been seen."""
        scope = self
        while scope.parent is not None and name not in scope.globals:
            if scope.kind != "class" and name in scope.names:
                return scope
            scope = scope.parent
        return None


class Timeline:
    """The module's own bindings, in the order that they happen."""

    def __init__(self) -> None:
        self.bindings: list[Binding] = []
        # The value of each name's latest binding.
        self.latest: dict[str, Expr] = {}
        self._open_blocks: list[list[int]] = []
        self._set_by_functions: set[str] = set()

    @property
    def now(self) -> int:
        return len(self.bindings)

    @property
    def is_conditional(self) -> bool:
        return bool(self._open_blocks)

    def place_latest(self, node_ids: list[int]) -> None:
        """Note the syntax behind the binding that was just made."""
        self.bindings[-1] = self.bindings[-1]._replace(node_ids=node_ids)

    def bind(self, name: str, value: Expr, *, is_certain: bool = True) -> None:
        if name in self._set_by_functions:
            value = forms.Rebindable(value)
        self.latest[name] = value
        if self._open_blocks and is_certain:
            self._open_blocks[-1].append(self.now)
        self.bindings.append(Binding(name, value, self.now, END if is_certain else self.now))

    def rebind_at_any_time(self, name: str) -> None:
        """Note that a function sets this name through `global`, so it may change at any moment."""
        self.bind(name, forms.UNKNOWN, is_certain=False)
        self._set_by_functions.add(name)

    def __enter__(self) -> None:
        """Enter a block that may not run."""
        self._open_blocks.append([])

    def __exit__(self, *exception: object) -> None:
        for step in self._open_blocks.pop():
            self.bindings[step] = self.bindings[step]._replace(until=self.now)
        self.bind("", forms.UNKNOWN)  # Uses up a step, so later code has a step past `until`.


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
    imported = {
        binding.name for binding in bindings if not isinstance(binding.value, never_imported)
    }
    for value, scope, step, node, context, is_applied in mentions:
        reference, root = value, root_of(value)
        if isinstance(root, forms.Name):
            owner = scope.owner(root.name)
            if owner is not None and (local_import := owner.names[root.name]):
                reference = with_root(value, local_import)
            elif owner is not None or (root.name not in imported and STAR not in imported):
                continue
        yield Use(reference, END if scope.runs_later else step, node_id(node), context, is_applied)
