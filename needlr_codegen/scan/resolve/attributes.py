"""Reads `Class.NAME`: a constant kept on a plain class, or a member of an enum."""

from typing import TYPE_CHECKING

from ..parse.summary import ClassSummary, Expr, last_name
from .values import UNKNOWN, Constant, EnumMember, Imported, ProjectClass, Values, primitive

if TYPE_CHECKING:
    from .symbols import Symbols

_SHOWING = {"__str__", "__format__"}
_STR_ENUM = (Imported("enum.StrEnum"),)


def class_attribute(symbols: "Symbols", cls: ProjectClass, name: str) -> Values:
    module, summary = symbols.class_summary(cls)
    if name == "__name__":
        return (Constant(summary.name),)
    expr = summary.attributes.get(name)
    if expr is None and len(summary.bases) == 1:
        inherited = symbols.evaluate(module, ("attr", summary.bases[0], name), summary.time)
        return inherited if primitive(inherited) else UNKNOWN
    bases = _foreign_bases(symbols, cls, {cls})
    # A name in a class body may mean a sibling, and `__new__` can make any value of a member.
    if expr is None or _mentions(expr, summary) or "__new__" in summary.attributes:
        return UNKNOWN
    if not bases:
        return symbols.evaluate(module, expr, summary.time)
    if not bases <= {"str", "int", "Enum", "StrEnum", "IntEnum"} or bases <= {"str", "int"}:
        return UNKNOWN
    direct = set(map(last_name, summary.bases))
    shows_value = direct <= {"StrEnum", "IntEnum"} and not _SHOWING & summary.attributes.keys()
    if expr[0] == "call" and last_name(expr[1]) == "auto":
        is_stock = symbols.evaluate(module, summary.bases[0], summary.time) == _STR_ENUM
        is_stock &= "_generate_next_value_" not in summary.attributes
        return (EnumMember(name, name.lower(), True, shows_value),) if is_stock else UNKNOWN
    match symbols.evaluate(module, expr, summary.time):
        case (Constant(str() | int() as value),):
            return (EnumMember(name, value, bases != {"Enum"}, shows_value),)
    return UNKNOWN


def _foreign_bases(symbols: "Symbols", cls: ProjectClass, below: set[ProjectClass]) -> set[str]:
    """The last names of the bases that lie outside the project."""
    module, summary = symbols.class_summary(cls)
    names: set[str] = set()
    for base in summary.bases:
        match symbols.evaluate(module, base, summary.time):
            case (ProjectClass() as parent,) if parent not in below:
                _, inherited = symbols.class_summary(parent)
                names |= _foreign_bases(symbols, parent, below | {parent})
                names |= {"__new__"} & inherited.attributes.keys()
            case (Imported(path),):
                names.add(path.rpartition(".")[2])
            case _:
                names.add(last_name(base) or "")
    return names - {"object"}


def _mentions(expr: Expr, cls: ClassSummary) -> bool:
    if expr and expr[0] == "name":
        return expr[1] in cls.attributes
    return any(isinstance(part, list | tuple) and _mentions(part, cls) for part in expr)
