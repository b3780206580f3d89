"""What the scanner keeps of a file: plain data that depends on the file's bytes alone.

A `step` is a moment in the run of a module: the number of module-level bindings made so far.
A `node_id` numbers a piece of syntax. Its line and column are slow to find, so they are worked
out only when a diagnostic needs them.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from .forms import Argument, Expr, arguments_from_json, from_json

# The step after the whole module has run.
END = 1 << 30

STAR = "*"

NOT_DECORATING = "it is not decorating a class"


class Binding(NamedTuple):
    """One statement giving a module-level name a value."""

    # `STAR` for a star import.
    name: str
    value: Expr
    step: int
    # The step at which its `if`, `try` or loop ends. Later code cannot be sure that it ran.
    until: int
    # For an import, the `node_id` of the statement, and then that of the name in it.
    node_ids: Sequence[int] = ()


class Decorator(NamedTuple):
    callee: Expr
    # None when it is not called.
    arguments: Sequence[Argument] | None
    node_id: int
    # The `node_id` of each entry that is written in its `after`.
    entry_ids: Sequence[int]
    # The `node_id` of each argument.
    argument_ids: Sequence[int]


ParameterKind = Literal["positional", "keyword", "variadic"]


class Parameter(NamedTuple):
    name: str
    kind: ParameterKind
    default: Expr | None
    node_id: int
    annotation: Expr | None


class FunctionSummary(NamedTuple):
    """A function whose definition always runs when its module is imported."""

    name: str
    step: int
    decorators: Sequence[Decorator]
    parameters: Sequence[Parameter]
    # The source text of its return annotation, if it has a decorator.
    returns: str | None
    # That of its name, after `def`.
    node_id: int
    # Its return annotation.
    result: Expr | None
    is_async: bool
    # The names in `def name[A, B]`.
    type_parameters: Sequence[str]


class Field(NamedTuple):
    """An annotated name in the body of a class."""

    name: str
    annotation: Expr
    default: Expr | None
    node_id: int


class ClassSummary(NamedTuple):
    """A class whose definition always runs when its module is imported."""

    name: str
    step: int
    decorators: Sequence[Decorator]
    bases: Sequence[Expr]
    attributes: dict[str, Expr]
    # That of the statement, from the word `class`.
    node_id: int
    # The names in `class Name[A, B]`.
    type_parameters: Sequence[str]
    fields: Sequence[Field]
    # Only those that have a decorator. `attributes` has the names of all.
    methods: Sequence[FunctionSummary]


Definition = ClassSummary | FunctionSummary


class Use(NamedTuple):
    """A mention of an imported name, other than in an alias or a `Definition`'s decorator."""

    value: Expr
    step: int
    node_id: int
    # Why it cannot declare anything, such as "it is inside a function".
    context: str
    # Whether it is called, or stands after an `@`.
    is_applied: bool


class Summary(NamedTuple):
    """All that later stages know about one file."""

    bindings: Sequence[Binding]
    classes: Sequence[ClassSummary]
    functions: Sequence[FunctionSummary]
    uses: Sequence[Use]


def summary_from_json(data: Any) -> Summary:
    """Give the records of a summary that went through JSON their types back."""
    bindings, classes, functions, uses = data
    return Summary(
        [Binding(name, from_json(value), *rest) for name, value, *rest in bindings],
        list(map(_class_from_json, classes)),
        list(map(_function_from_json, functions)),
        [Use(from_json(value), *rest) for value, *rest in uses],
    )


def _class_from_json(data: Any) -> ClassSummary:
    name, step, decorators, bases, attributes, node_id, variables, fields, methods = data
    return ClassSummary(
        name,
        step,
        list(map(_decorator_from_json, decorators)),
        list(map(from_json, bases)),
        {key: from_json(value) for key, value in attributes.items()},
        node_id,
        variables,
        [
            Field(field, from_json(annotation), default and from_json(default), at)
            for field, annotation, default, at in fields
        ],
        list(map(_function_from_json, methods)),
    )


def _function_from_json(data: Any) -> FunctionSummary:
    name, step, decorators, parameters, returns, node_id, result, *rest = data
    parameters = [
        Parameter(parameter, kind, default and from_json(default), at, hint and from_json(hint))
        for parameter, kind, default, at, hint in parameters
    ]
    decorators = list(map(_decorator_from_json, decorators))
    result = result and from_json(result)
    return FunctionSummary(name, step, decorators, parameters, returns, node_id, result, *rest)


def _decorator_from_json(data: Any) -> Decorator:
    callee, arguments, *node_ids = data
    return Decorator(from_json(callee), arguments and arguments_from_json(arguments), *node_ids)
