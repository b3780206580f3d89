"""The forms of expression that a summary keeps. Every other expression is `Unknown`.

Each form is a named tuple, so `json` stores it as it is. Its last field, `tag`, lets `from_json`
restore the type, and keeps `Name("a")` from being equal to `Const("a")`.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, assert_never, dataclass_transform

if TYPE_CHECKING:
    # mypy compares tuples item by item, which takes minutes for a union that contains itself.
    # It compares plain classes by name.
    @dataclass_transform(frozen_default=True)
    class _Form:
        @classmethod
        def _make(cls, fields: Any) -> Self: ...

else:
    _Form = NamedTuple


class Const(_Form):
    value: str | int | bool | None
    tag: str = "const"


class Name(_Form):
    name: str
    tag: str = "name"


class Attribute(_Form):
    base: "Expr"
    name: str
    tag: str = "attribute"


class Import(_Form):
    """A whole module. `level` counts the leading dots of a relative import."""

    level: int
    module: str
    tag: str = "import"


class ImportFrom(_Form):
    level: int
    module: str
    name: str
    tag: str = "import_from"


class Binary(_Form):
    operator: str
    left: "Expr"
    right: "Expr"
    tag: str = "binary"


class FString(_Form):
    parts: tuple["Expr", ...]
    tag: str = "f_string"


class Strings(_Form):
    """A list or tuple of string literals, such as `__all__`."""

    values: tuple[str, ...]
    tag: str = "strings"


class EmptyCall(_Form):
    """A call with no arguments, such as `auto()`."""

    callee: "Expr"
    tag: str = "empty_call"


class DefinedClass(_Form):
    """The class at this position in `Summary.classes`."""

    position: int
    tag: str = "class"


class DefinedFunction(_Form):
    name: str
    tag: str = "function"


class Argument(NamedTuple):
    """One argument of a call, or one item of a list. It is a part of a form, not a form."""

    # None for a positional argument; "*" or "**" for an unpacking.
    keyword: str | None
    value: "Expr"


class Items(_Form):
    """A list or tuple that may hold nodes or edges."""

    items: tuple[Argument, ...]
    tag: str = "items"


class Call(_Form):
    """A call that may be `edge_from(X)`, `output_of(X)` or the like."""

    callee: "Expr"
    arguments: tuple[Argument, ...]
    tag: str = "call"


class EdgeCall(_Form):
    """`start.when(...)`, `start.otherwise()` or `start.each(...)`."""

    start: "Expr"
    method: str
    arguments: tuple[Argument, ...]
    tag: str = "edge_call"


class Subscript(_Form):
    """`base[a, b]`, which may be `Returns[T]` or another generic class."""

    base: "Expr"
    arguments: tuple["Expr", ...]
    tag: str = "subscript"


class Either(_Form):
    """`a | b`, which may be a union of types."""

    options: tuple["Expr", ...]
    tag: str = "either"


class Quoted(_Form):
    """A string in a type, and what it says. In a `Literal`, it means only its text."""

    text: str
    value: "Expr"
    tag: str = "quoted"


class Alias(_Form):
    """The value of `type Name[A, B] = value`."""

    type_parameters: tuple[str, ...]
    value: "Expr"
    tag: str = "alias"


class Code(_Form):
    """The source text of a predicate or a type, for diagrams. Of a lambda, only the body."""

    text: str
    # For a lambda: whether it can be called with an output, and what it reads from that.
    takes_one_argument: bool = True
    attributes: tuple[str, ...] = ()
    tag: str = "code"


class TypingOnly(_Form):
    """A value that is bound under `if TYPE_CHECKING`, so does not exist at run time."""

    value: "Expr"
    tag: str = "typing_only"


class Rebindable(_Form):
    """The value of a name that some function also sets, through `global`."""

    value: "Expr"
    tag: str = "rebindable"


class Deleted(_Form):
    tag: str = "deleted"


class Unknown(_Form):
    tag: str = "unknown"


Expr = (
    Const
    | Name
    | Attribute
    | Import
    | ImportFrom
    | Binary
    | FString
    | Strings
    | EmptyCall
    | DefinedClass
    | DefinedFunction
    | Items
    | Call
    | EdgeCall
    | Subscript
    | Either
    | Quoted
    | Alias
    | Code
    | TypingOnly
    | Rebindable
    | Deleted
    | Unknown
)

# The forms whose value the scanner never takes for a module, a class or one of our decorators.
Opaque = (
    Unknown
    | EmptyCall
    | DefinedFunction
    | Items
    | Call
    | EdgeCall
    | Subscript
    | Either
    | Quoted
    | Alias
)

UNKNOWN: Expr = Unknown()


def from_json(data: Any) -> Expr:
    return _DECODERS[data[-1]](data)


def arguments_from_json(data: Any) -> tuple[Argument, ...]:
    return tuple([Argument(keyword, from_json(value)) for keyword, value in data])


def _fast_make(form: Any) -> Callable[[Any], Expr]:
    """Does what `form._make` does, but faster. It is for the most common forms."""
    return partial(tuple.__new__, form)


_DECODERS: dict[str, Callable[[Any], Expr]] = {
    "const": _fast_make(Const),
    "name": _fast_make(Name),
    "attribute": lambda data: Attribute(from_json(data[0]), data[1]),
    "import": Import._make,
    "import_from": _fast_make(ImportFrom),
    "binary": lambda data: Binary(data[0], from_json(data[1]), from_json(data[2])),
    "f_string": lambda data: FString(tuple(map(from_json, data[0]))),
    "strings": lambda data: Strings(tuple(data[0])),
    "empty_call": lambda data: EmptyCall(from_json(data[0])),
    "class": DefinedClass._make,
    "function": _fast_make(DefinedFunction),
    "items": lambda data: Items(arguments_from_json(data[0])),
    "call": lambda data: Call(from_json(data[0]), arguments_from_json(data[1])),
    "edge_call": lambda data: EdgeCall(from_json(data[0]), data[1], arguments_from_json(data[2])),
    "subscript": lambda data: Subscript(from_json(data[0]), tuple(map(from_json, data[1]))),
    "either": lambda data: Either(tuple(map(from_json, data[0]))),
    "quoted": lambda data: Quoted(data[0], from_json(data[1])),
    "alias": lambda data: Alias(tuple(data[0]), from_json(data[1])),
    "code": lambda data: Code(data[0], data[1], tuple(data[2])),
    "typing_only": lambda data: TypingOnly(from_json(data[0])),
    "rebindable": lambda data: Rebindable(from_json(data[0])),
    "deleted": Deleted._make,
    "unknown": lambda _: UNKNOWN,
}


def parts_of(expr: Expr) -> tuple[Expr, ...]:
    """The expressions directly inside this one."""
    match expr:
        case Attribute():
            return (expr.base,)
        case Binary():
            return (expr.left, expr.right)
        case FString():
            return expr.parts
        case EmptyCall():
            return (expr.callee,)
        case Items():
            return tuple(item.value for item in expr.items)
        case Call(first, arguments) | EdgeCall(first, _, arguments):
            return (first, *(argument.value for argument in arguments))
        case Subscript():
            return (expr.base, *expr.arguments)
        case Either():
            return expr.options
        case TypingOnly() | Rebindable() | Quoted() | Alias():
            return (expr.value,)
        case Const() | Name() | Import() | ImportFrom() | Strings() | DefinedClass():
            return ()
        case DefinedFunction() | Code() | Deleted() | Unknown():
            return ()
    assert_never(expr)


def dotted_name(expr: Expr) -> str | None:
    """The text of `a.b.c`, or None for any other kind of expression."""
    if isinstance(expr, Attribute) and (owner := dotted_name(expr.base)):
        return f"{owner}.{expr.name}"
    return expr.name if isinstance(expr, Name) else None


def last_name(expr: Expr) -> str | None:
    """The identifier that a reference ends in: `c` for `a.b.c`."""
    match expr:
        case Name() | Attribute() | ImportFrom():
            return expr.name
        case TypingOnly() | Rebindable():
            return last_name(expr.value)
    return None


def root_of(reference: Expr) -> Expr:
    """What a reference starts with: `a` for `a.b.c`."""
    while isinstance(reference, Attribute):
        reference = reference.base
    return reference


def with_root(reference: Expr, root: Expr) -> Expr:
    """The reference with another start: `root.b.c` for `a.b.c`."""
    if isinstance(reference, Attribute):
        return Attribute(with_root(reference.base, root), reference.name)
    return root


def source_of(expr: Expr) -> str:
    """The expression as text for a message, with `...` for whatever is not a literal or a name."""
    match expr:
        case Const():
            return repr(expr.value)
        case Name() | ImportFrom():
            return expr.name
        case Attribute():
            return f"{source_of(expr.base)}.{expr.name}"
    return "..."
