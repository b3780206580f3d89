"""What an expression can turn out to be."""

from dataclasses import dataclass
from enum import Enum, auto

from ..parse.forms import Expr

Scalar = str | int | bool | None


@dataclass(frozen=True)
class Constant:
    value: Scalar | tuple[str, ...]


@dataclass(frozen=True)
class EnumMember:
    name: str
    value: Scalar
    # Whether it is itself a string or an integer, as a `StrEnum`'s members are.
    is_primitive: bool
    # Whether an f-string surely shows its value.
    shows_value: bool


@dataclass(frozen=True)
class OurDecorator:
    name: str


@dataclass(frozen=True)
class Imported:
    """A module, or anything outside the project, by its dotted name."""

    path: str


@dataclass(frozen=True)
class ProjectClass:
    module: str
    index: int


@dataclass(frozen=True)
class ProjectFunction:
    module: str
    name: str
    # The step that defines it, which tells it from a later function of the same name.
    step: int


@dataclass(frozen=True)
class Deferred:
    """A list, a call or the like, with its place. Only a graph needs it to be worked out."""

    module: str
    expr: Expr
    step: int


@dataclass(frozen=True)
class Unbound:
    """A name that Python would not find."""

    problem: str
    # What it would be if it were defined: later in the module, or under `TYPE_CHECKING`.
    intended: tuple["Value", ...] = ()


class Unresolved(Enum):
    """A value that the scanner cannot work out."""

    UNKNOWN = auto()
    # It comes from a file that could not be parsed. That file gets its own diagnostic.
    PARSE_FAILED = auto()


Value = (
    Constant
    | EnumMember
    | OurDecorator
    | Imported
    | ProjectClass
    | ProjectFunction
    | Deferred
    | Unbound
    | Unresolved
)
# Everything that an expression may be. More than one value means that it depends on a branch.
Values = tuple[Value, ...]

UNKNOWN: Values = (Unresolved.UNKNOWN,)

_MAX_LENGTH = 10_000


def primitive(values: Values) -> Constant | None:
    """The one plain value, counting an enum member that is a string or an integer."""
    match values:
        case (Constant() as constant,):
            return constant
        case (EnumMember(_, value, True),):
            return Constant(value)
    return None


def core_name(values: Values) -> str | None:
    """The name, if the value surely comes from `needlr_core` and is not a decorator."""
    match values:
        case (Imported(path),) if path.startswith("needlr_core."):
            return path.rpartition(".")[2]
    return None


def combine(operator: str, left: Values, right: Values) -> Values:
    if Unresolved.PARSE_FAILED in (*left, *right):
        return (Unresolved.PARSE_FAILED,)
    first, second = primitive(left), primitive(right)
    match operator, first and first.value, second and second.value:
        case "+", str(a), str(b) if len(a) + len(b) < _MAX_LENGTH:
            return (Constant(a + b),)
        case "+", tuple(a), tuple(b) if len(a) + len(b) < _MAX_LENGTH:
            return (Constant(a + b),)
        case _, int(a), int(b) if max(abs(a), abs(b)) < 1 << 64:
            return (Constant({"+": a + b, "-": a - b, "*": a * b}[operator]),)
    return UNKNOWN


def formatted(values: Values) -> Values:
    """The text that an f-string makes of the value."""
    match values:
        case (Constant(str() | int() as value) | EnumMember(value=value, shows_value=True),):
            return (Constant(f"{value}"),)
        case (Unresolved.PARSE_FAILED,):
            return values
    return UNKNOWN
