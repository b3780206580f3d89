"""Reads annotations as types, through aliases, re-exports and generics."""

import collections.abc
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...escaping import python_literal
from ..parse import forms
from ..parse.forms import Expr, last_name
from ..parse.summary import END, FunctionSummary
from .modules import ParsedModule
from .symbols import Symbols
from .types import ANY, MAX_DEPTH, MAX_PARTS, NONE, VARIABLE, Type, union, variables_in
from .values import UNKNOWN, Constant, Deferred, Imported, ProjectClass, Unbound, Values

_TYPING = ("typing", "typing_extensions")
_OLD_NAMES = ("List", "Dict", "Set", "FrozenSet", "Tuple", "Type")
_SPECIAL_FORMS = ("Any", "Optional", "Union", "Annotated", "Literal")
# These mean something only in the place where they are written.
_LOCAL_MEANINGS = ("Self", "AnyStr", "Unpack", "Concatenate", "TypeGuard", "TypeIs", "Final")
_OPTIONAL, _UNION, _ANNOTATED, _LITERAL = (
    Type("typing", name) for name in ("Optional", "Union", "Annotated", "Literal")
)


@dataclass(frozen=True)
class _Place:
    """Where an annotation is written."""

    module: ParsedModule
    step: int
    type_parameters: Sequence[str]
    # The aliases that led here.
    aliases: tuple[Deferred, ...] = ()
    depth: int = 0


class AnnotationReader:
    """Reads annotations. What it cannot name is `Any`, and so is a type that is too large."""

    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._budget = 0

    def read(
        self, module: ParsedModule, expr: Expr, step: int, type_parameters: Sequence[str] = ()
    ) -> Type:
        """The type, with its type variables still in it."""
        self._budget = MAX_PARTS
        found = self._read(_Place(module, step, type_parameters), expr)
        return ANY if self._budget < 0 else found

    def in_signature(
        self, module: ParsedModule, function: FunctionSummary, annotation: Expr | None
    ) -> Type:
        """The type of a parameter or of the result. A type variable is `Any`."""
        written = annotation or forms.UNKNOWN
        return self.read(module, written, function.step, function.type_parameters).filled({})

    def _read(self, place: _Place, expr: Expr) -> Type:
        self._budget -= 1
        place = replace(place, depth=place.depth + 1)
        match expr:
            case _ if self._budget < 0 or place.depth > MAX_DEPTH:
                return ANY
            case forms.Quoted(_, value):
                return self._read(replace(place, step=END), value)
            case forms.Either(options):
                return union(self._read(place, option) for option in options)
            case forms.Subscript(base, arguments):
                return self._named(place, base, arguments)
            case forms.Name(name) if name in place.type_parameters:
                return Type(VARIABLE, name)
            case forms.Name() | forms.Attribute() | forms.Const():
                return self._named(place, expr, ())
        return ANY

    def _named(self, place: _Place, name: Expr, arguments: Sequence[Expr]) -> Type:
        match self._meaning(place, name):
            case (Constant(None),):
                return NONE
            case (ProjectClass() as cls,):
                found = Type(cls.module, self._symbols.class_summary(cls)[1].name, cls=cls)
                is_importable = self._is_final(cls.module, found.name, (cls,))
                return found.of(self._arguments(place, arguments)) if is_importable else ANY
            case (Imported(path),) if "." in path and not self._symbols.is_module(path):
                return self._imported(place, _outside(path), arguments)
            case (Deferred(expr=forms.Call(callee)) as value,):
                return self._made_by_call(value, last_name(callee))
            case (Deferred() as value,):
                return self._alias(place, value, arguments)
        return ANY

    def _meaning(self, place: _Place, name: Expr) -> Values:
        """An annotation may be evaluated at once or later. If that matters, it is unknown."""
        now, later = (self._symbols.evaluate(place.module, name, at) for at in (place.step, END))
        if all(isinstance(value, Unbound) for value in now):
            return later
        return now if now == later else UNKNOWN

    def _is_final(self, module: str, name: str, value: Values) -> bool:
        """Whether importing the name gives that value."""
        return self._symbols.exported(module, name) == value

    def _imported(self, place: _Place, named: Type, arguments: Sequence[Expr]) -> Type:
        if named == _OPTIONAL:
            return union([*self._arguments(place, arguments), NONE]) if arguments else ANY
        if named == _UNION:
            return union(self._arguments(place, arguments))
        if named == _ANNOTATED:
            return union(self._arguments(place, arguments[:1]))
        if named == _LITERAL:
            values = [self._literal(place, argument) for argument in arguments]
            return named.of(values) if values and ANY not in values else ANY
        return ANY if named == ANY else named.of(self._arguments(place, arguments))

    def _arguments(self, place: _Place, arguments: Sequence[Expr]) -> list[Type]:
        return [self._argument(place, argument) for argument in arguments]

    def _argument(self, place: _Place, expr: Expr) -> Type:
        match expr:
            case forms.Code("..." | "()" as text):
                return Type("", text)
            case forms.Items(items):
                return Type("", "").of(self._read(place, item.value) for item in items)
        return self._read(place, expr)

    def _literal(self, place: _Place, expr: Expr) -> Type:
        match expr:
            case forms.Quoted(value) | forms.Const(value):
                return Type("", python_literal(value))
            case forms.Code(text) if re.fullmatch(r"-[1-9][0-9]*", text):
                return Type("", text)
            case forms.Attribute(base, member) if (enum := self._read(place, base)).cls:
                return Type(enum.module, f"{enum.name}.{member}")
        inner = self._read(place, expr)
        return inner if inner.path == _LITERAL.path else ANY

    def _made_by_call(self, value: Deferred, function: str | None) -> Type:
        if function not in ("TypeVar", "NewType"):
            return ANY
        name = self._symbols.module_of(value).name_bound_at(value.step)
        if function == "TypeVar":
            return Type(VARIABLE, f"{value.module}.{name}")
        return Type(value.module, name) if self._is_final(value.module, name, (value,)) else ANY

    def _alias(self, place: _Place, alias: Deferred, arguments: Sequence[Expr]) -> Type:
        if alias in place.aliases:
            return ANY
        module = self._symbols.module_of(alias)
        inside = _Place(module, alias.step, (), (*place.aliases, alias), place.depth)
        if isinstance(alias.expr, forms.Alias):
            names = alias.expr.type_parameters
            meaning = self._read(replace(inside, step=END, type_parameters=names), alias.expr.value)
            variables = [Type(VARIABLE, name) for name in names]
        else:
            meaning = self._read(inside, alias.expr)
            variables = variables_in([meaning])
        return meaning.applied(variables, self._arguments(place, arguments))


def _outside(path: str) -> Type:
    """A type from outside the project. Those of `typing` get their newest names."""
    module, _, name = path.rpartition(".")
    if module not in _TYPING:
        return Type(module, name)
    if name in _LOCAL_MEANINGS:
        return ANY
    if name in _OLD_NAMES:
        return Type("builtins", name.lower())
    if name in collections.abc.__all__:
        return Type("collections.abc", name)
    return Type("typing" if name in _SPECIAL_FORMS else module, name)
