"""Reads `Class.NAME`: a constant kept on a plain class, or a member of an enum."""

from typing import Protocol

from ..parse import forms
from ..parse.forms import Expr, last_name
from ..parse.summary import ClassSummary
from .modules import ParsedModule
from .values import UNKNOWN, Constant, EnumMember, Imported, ProjectClass, Values, primitive

_FORMAT_METHODS = {"__str__", "__format__"}
_STR_ENUM = (Imported("enum.StrEnum"),)


class Evaluator(Protocol):
    """The part of `Symbols` that this module needs. `Symbols` calls this module in turn."""

    def evaluate(self, module: ParsedModule, expr: Expr, step: int) -> Values: ...

    def class_summary(self, cls: ProjectClass) -> tuple[ParsedModule, ClassSummary]: ...


def class_attribute(symbols: Evaluator, cls: ProjectClass, name: str) -> Values:
    module, summary = symbols.class_summary(cls)
    if name == "__name__":
        return (Constant(summary.name),)
    expr = summary.attributes.get(name)
    if expr is None and len(summary.bases) == 1:
        inherited = symbols.evaluate(module, forms.Attribute(summary.bases[0], name), summary.step)
        return inherited if primitive(inherited) else UNKNOWN
    bases = _foreign_bases(symbols, cls)
    # Give up if the value uses another attribute of the class, or if `__new__` may change it.
    if expr is None or _mentions(expr, summary) or "__new__" in summary.attributes:
        return UNKNOWN
    if not bases:
        return symbols.evaluate(module, expr, summary.step)
    if not bases <= {"str", "int", "Enum", "StrEnum", "IntEnum"} or bases <= {"str", "int"}:
        return UNKNOWN
    direct = set(map(last_name, summary.bases))
    shows_value = (
        direct <= {"StrEnum", "IntEnum"} and not _FORMAT_METHODS & summary.attributes.keys()
    )
    if isinstance(expr, forms.EmptyCall) and last_name(expr.callee) == "auto":
        is_standard = symbols.evaluate(module, summary.bases[0], summary.step) == _STR_ENUM
        is_standard &= "_generate_next_value_" not in summary.attributes
        return (EnumMember(name, name.lower(), True, shows_value),) if is_standard else UNKNOWN
    match symbols.evaluate(module, expr, summary.step):
        case (Constant(str() | int() as value),):
            return (EnumMember(name, value, bases != {"Enum"}, shows_value),)
    return UNKNOWN


def _foreign_bases(symbols: Evaluator, cls: ProjectClass) -> set[str]:
    """The last names of the bases that lie outside the project."""
    names: set[str] = set()
    pending = [(cls, {cls})]
    while pending:
        child, below = pending.pop()
        module, summary = symbols.class_summary(child)
        for base in summary.bases:
            match symbols.evaluate(module, base, summary.step):
                case (ProjectClass() as parent,) if parent not in below:
                    _, inherited = symbols.class_summary(parent)
                    pending.append((parent, below | {parent}))
                    names |= {"__new__"} & inherited.attributes.keys()
                case (Imported(path),):
                    names.add(path.rpartition(".")[2])
                case _:
                    names.add(last_name(base) or "")
    return names - {"object"}


def _mentions(expr: Expr, cls: ClassSummary) -> bool:
    """Whether the expression uses a name that the class body binds."""
    if isinstance(expr, forms.Name):
        return expr.name in cls.attributes
    return any(_mentions(part, cls) for part in forms.parts_of(expr))
