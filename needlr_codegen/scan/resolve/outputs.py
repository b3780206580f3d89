"""Reads the `T` of `Returns[T]` among a class's bases, as text for diagrams."""

import sys
from collections.abc import Iterator

from ..parse import forms
from ..parse.forms import Expr, source_of
from .symbols import Symbols
from .values import Deferred, Imported, ProjectClass, Values, core_name


def output_type_of(symbols: Symbols, cls: ProjectClass) -> str | None:
    """`str` for an agent with no `Returns`. None if a base that cannot be read may have one."""
    may_have_one = False
    for base, argument in _bases(symbols, cls):
        if argument and _is_returns(symbols, base):
            return _type_text(argument)
        match base:
            case (Imported(path),):
                may_have_one |= path.partition(".")[0] not in sys.stdlib_module_names
    return None if may_have_one else "str"


def _is_returns(symbols: Symbols, base: Values) -> bool:
    match base:
        case (ProjectClass() as cls,):
            return any(core_name(each) == "Returns" for each, _ in _bases(symbols, cls))
    return core_name(base) == "Returns"


def _bases(symbols: Symbols, cls: ProjectClass) -> Iterator[tuple[Values, Expr | None]]:
    """The class's bases and then theirs, each with what it has in square brackets."""
    pending, seen = [cls], set()
    while pending:
        if (child := pending.pop()) in seen:
            continue
        seen.add(child)
        own = list(_own_bases(symbols, child))
        yield from own
        for found, _ in reversed(own):
            match found:
                case (ProjectClass() as parent,):
                    pending.append(parent)


def _own_bases(symbols: Symbols, cls: ProjectClass) -> Iterator[tuple[Values, Expr | None]]:
    module, summary = symbols.class_summary(cls)
    for expr in summary.bases:
        match found := symbols.evaluate(module, expr, summary.step):
            case (Deferred(expr=forms.Subscript(generic, argument)) as value,):
                yield symbols.evaluate(symbols.module_of(value), generic, value.step), argument
            case _:
                yield found, None


def _type_text(expr: Expr) -> str:
    if isinstance(expr, forms.Subscript):
        return f"{source_of(expr.base)}[{_type_text(expr.first)}]"
    return source_of(expr)
