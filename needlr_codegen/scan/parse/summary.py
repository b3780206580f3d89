"""What the scanner keeps of a file: plain data that depends on the file's bytes alone.

A `time` counts module-level bindings, so a name means what its latest earlier binding says.
A `node` numbers a place in the file; its position is worked out only for a diagnostic.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

# The time after the module has run.
END = 1 << 30

# A tag and its operands:
#   ("const", value)             ("name", identifier)       ("attr", expr, identifier)
#   ("module", level, dotted)    ("from", level, dotted, identifier)
#   ("binary", operator, a, b)   ("format", [expr, ...])    ("list", [expr, ...])
#   ("call", callee)             ("class", index)           ("typing", expr)
#   ("rebound", expr)            ("deleted",)               ("unknown",)
Expr = Sequence[Any]
UNKNOWN: Expr = ("unknown",)

STAR = "*"


class Binding(NamedTuple):
    # `STAR` for a star import.
    name: str
    value: Expr
    time: int
    # When the `if`, `try` or loop that holds it ends. After that it may not have happened.
    until: int


class Argument(NamedTuple):
    # None for a positional argument; "*" or "**" for an unpacking.
    keyword: str | None
    value: Expr


class Decorator(NamedTuple):
    callee: Expr
    # None when it is not called.
    arguments: Sequence[Argument] | None
    node: int


class ClassSummary(NamedTuple):
    """A class whose definition always runs when its module is imported."""

    name: str
    time: int
    decorators: Sequence[Decorator]
    bases: Sequence[Expr]
    attributes: dict[str, Expr]


class Use(NamedTuple):
    """A mention of an imported name, other than in an alias or a `ClassSummary`'s decorator."""

    value: Expr
    time: int
    node: int
    # Where it stands, for the message.
    setting: str
    # Whether it is called, or stands after an `@`.
    is_applied: bool


class Summary(NamedTuple):
    bindings: Sequence[Binding]
    classes: Sequence[ClassSummary]
    uses: Sequence[Use]


class Refusal(Exception):  # noqa: N818
    """The file cannot be summarised."""

    def __init__(self, code: str, problem: str, line: int = 1, column: int = 1) -> None:
        super().__init__(code, problem, line, column)
        self.code, self.problem, self.line, self.column = code, problem, line, column


def last_name(expr: Expr) -> str | None:
    """The identifier that a reference ends in."""
    if expr[0] in ("typing", "rebound"):
        return last_name(expr[1])
    return expr[-1] if expr[0] in ("name", "attr", "from") else None


def root_of(reference: Expr) -> Expr:
    while reference[0] == "attr":
        reference = reference[1]
    return reference


def rerooted(reference: Expr, root: Expr) -> Expr:
    return ("attr", rerooted(reference[1], root), reference[2]) if reference[0] == "attr" else root


def source_of(expr: Expr) -> str:
    """The expression for a reader, with an ellipsis for whatever is not a literal or a name."""
    match expr:
        case ["const", value]:
            return repr(value)
        case ["name", name] | ["from", _, _, name]:
            return str(name)
        case ["attr", base, name]:
            return f"{source_of(base)}.{name}"
    return "..."


def summary_from_json(data: Any) -> Summary:
    """Give the records of a summary that went through JSON their types back."""
    bindings, classes, uses = data
    return Summary(
        list(map(Binding._make, bindings)),
        [
            ClassSummary(name, time, list(map(_decorator_from_json, decorators)), bases, attributes)
            for name, time, decorators, bases, attributes in classes
        ],
        list(map(Use._make, uses)),
    )


def _decorator_from_json(data: Any) -> Decorator:
    callee, arguments, node = data
    return Decorator(callee, arguments and list(map(Argument._make, arguments)), node)
