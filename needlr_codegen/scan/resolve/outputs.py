"""Reads the `T` of `Returns[T]` among a class's bases, as text for diagrams."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence

from ..parse import forms
from ..parse.forms import Expr, last_name, source_of
from .symbols import Symbols
from .values import UNKNOWN, Deferred, Imported, ProjectClass, Values, core_name


def output_type_of(symbols: Symbols, cls: ProjectClass) -> str | None:
    """The `T` of the class's `Returns[T]`, or `str`. None if an unread base may have one."""
    may_have_one = False
    pending: list[tuple[ProjectClass, Sequence[str]]] = [(cls, ())]
    seen = set()
    while pending:
        child, given = pending.pop()
        if child in seen:
            continue
        seen.add(child)
        types = dict(zip(_type_parameters(symbols, child), given, strict=False))
        parents = []
        for base, arguments in _bases(symbols, child):
            texts = [_type_text(argument, types) for argument in arguments]
            match base:
                case _ if texts and core_name(base) == "Returns":
                    return texts[0]
                case (ProjectClass() as parent,):
                    parents.append((parent, texts))
                case (Imported(path),):
                    may_have_one |= path.partition(".")[0] not in sys.stdlib_module_names
                case _:
                    may_have_one |= bool(texts) and base == UNKNOWN
        pending += reversed(parents)
    return None if may_have_one else "str"


def _bases(symbols: Symbols, cls: ProjectClass) -> Iterator[tuple[Values, Sequence[Expr]]]:
    """The class's own bases, each with what it has in square brackets."""
    module, summary = symbols.class_summary(cls)
    for expr in summary.bases:
        match found := symbols.evaluate(module, expr, summary.step):
            case (Deferred(expr=forms.Subscript(generic, arguments)) as value,):
                yield symbols.evaluate(symbols.module_of(value), generic, value.step), arguments
            case _:
                yield found, ()


def _type_parameters(symbols: Symbols, cls: ProjectClass) -> Sequence[str]:
    """The type parameters that the class lists, or else those of its bases, from left to right."""
    module, summary = symbols.class_summary(cls)
    if summary.type_parameters:
        return summary.type_parameters

    def variables_in(expr: Expr) -> Iterator[str]:
        if isinstance(expr, forms.Subscript):
            for argument in expr.arguments:
                yield from variables_in(argument)
        match symbols.evaluate(module, expr, summary.step):
            case (Deferred(expr=forms.Call(callee)),) if last_name(callee) == "TypeVar":
                yield source_of(expr)

    generics = [base for base in summary.bases if isinstance(base, forms.Subscript)]
    listing = [base for base in generics if last_name(base.base) in ("Generic", "Protocol")]
    return list(dict.fromkeys(name for base in listing or generics for name in variables_in(base)))


def _type_text(expr: Expr, types: Mapping[str, str]) -> str:
    """The type as it is written, with each type parameter replaced by its type."""
    if isinstance(expr, forms.Subscript):
        arguments = ", ".join(_type_text(argument, types) for argument in expr.arguments)
        return f"{source_of(expr.base)}[{arguments}]"
    if isinstance(expr, forms.Either):
        return " | ".join(_type_text(option, types) for option in expr.options)
    text = (
        f'"{expr.text}"'
        if isinstance(expr, forms.Quoted)
        else expr.text
        if isinstance(expr, forms.Code)
        else source_of(expr)
    )
    return re.sub(r"[\w.]+", lambda name: types.get(name[0], name[0]), text)
