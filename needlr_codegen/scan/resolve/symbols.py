"""Works out what a name means at a point in a module, across the project's imports."""

import builtins
from functools import cached_property, reduce
from typing import assert_never

import needlr_core
from needlr_core.discovery.modules import is_within
from needlr_core.topology import rules
from needlr_core.topology.decorator_specs import DECORATORS

from ...project.sources import absolute_name
from ..parse import forms
from ..parse.forms import Expr, last_name
from ..parse.summary import END, STAR, Binding, ClassSummary, FunctionSummary
from ..parse.text import ParseError
from . import values
from .modules import ParsedModule, ParsedModules
from .relevance import CORE
from .values import (
    UNKNOWN,
    Constant,
    Deferred,
    EnumMember,
    Imported,
    OurDecorator,
    ProjectClass,
    ProjectFunction,
    Unbound,
    Unresolved,
    Value,
    Values,
    primitive,
)

_FORMAT_METHODS = {"__str__", "__format__"}
_STR_ENUM = (Imported("enum.StrEnum"),)

# What a name may be, and whether it is sure to be bound.
_Lookup = tuple[Values, bool]


class Symbols:
    """Evaluates expressions without running them, following imports from module to module.

    With `decorators_only`, it answers only "is this one of our decorators?". It then skips the
    modules that cannot lead to one, so they are never parsed.
    With `as_type_checker`, it sees under `if TYPE_CHECKING`, and looks into no other project.
    """

    def __init__(
        self, parsed: ParsedModules, *, decorators_only: bool, as_type_checker: bool = False
    ) -> None:
        self._parsed = parsed
        self._decorators_only = decorators_only
        self._as_type_checker = as_type_checker
        self._functions_only = False
        self._known: dict[tuple[str, str, int], _Lookup] = {}
        # Inside an import cycle, an answer depends on where the lookup began, so it is not kept.
        self._tentative: dict[tuple[str, str, int], _Lookup] = {}
        self._in_cycle = False
        self._open_attributes: set[tuple[ProjectClass, str]] = set()

    @cached_property
    def functions(self) -> "Symbols":
        """Answers only "is this a function?", so it does not parse modules that hold none."""
        finder = Symbols(self._parsed, decorators_only=False, as_type_checker=True)
        finder._functions_only = True
        return finder

    def evaluate(self, module: ParsedModule, expr: Expr, step: int) -> Values:
        """Every value that the expression may have at this step of the module."""
        is_outermost = not (self._tentative or self._open_attributes)
        try:
            return self._evaluate(module, expr, step)
        except RecursionError:
            if not is_outermost:
                raise
        self._tentative.clear()
        self._open_attributes.clear()
        self._in_cycle = False
        problem = "has a name whose value comes through too long a chain of other names"
        self._parsed.parse_errors[module.name] = ParseError(rules.TOO_COMPLEX.code, problem)
        return (Unresolved.PARSE_FAILED,)

    def _evaluate(self, module: ParsedModule, expr: Expr, step: int) -> Values:
        match expr:
            case forms.Name():
                return self._name(module, expr.name, step)
            case forms.Const():
                return (Constant(expr.value),)
            case forms.ImportFrom():
                origin = self._absolute(module, expr.level, expr.module)
                return self._member_for(module, step, origin, expr.name)
            case forms.DefinedClass():
                return (ProjectClass(module.name, expr.position),)
            case forms.DefinedFunction():
                return (ProjectFunction(module.name, expr.name, step),)
            case forms.Attribute(base, name):
                owners = self._evaluate(module, base, step)
                found = [self._attribute(owner, name, module, step) for owner in owners]
                return _union(*found)
            case forms.Import(level, source):
                return (Imported(self._absolute(module, level, source)),)
            case forms.TypingOnly(inner):
                if self._as_type_checker:
                    return self._evaluate(
                        module, inner, END if isinstance(inner, forms.ImportFrom) else step
                    )
                problem = "is imported only under TYPE_CHECKING"
                seen = self._evaluate(module, inner, step) if self._decorators_only else ()
                return (_unbound(problem, seen),)
            case forms.Rebindable(inner):
                return _union(self._evaluate(module, inner, step), UNKNOWN)
            case forms.Deleted():
                return (Unbound("has been deleted"),)
            case forms.Binary(operator, left, right):
                sides = self._evaluate(module, left, step), self._evaluate(module, right, step)
                if any(isinstance(value, Deferred) for side in sides for value in side):
                    return (Deferred(module.name, expr, step),)
                return values.combine(operator, *sides)
            case forms.FString(parts):
                pieces = [values.formatted(self._evaluate(module, part, step)) for part in parts]
                return reduce(lambda a, b: values.combine("+", a, b), pieces)
            case forms.Strings(strings):
                return (Constant(strings),)
            case (
                forms.Items()
                | forms.Call()
                | forms.EdgeCall()
                | forms.Subscript()
                | forms.Either()
                | forms.Quoted()
                | forms.Alias()
            ):
                return UNKNOWN if self._decorators_only else (Deferred(module.name, expr, step),)
            case forms.EmptyCall() | forms.Code() | forms.Unknown():
                return UNKNOWN
        assert_never(expr)

    def exported(self, module: str, name: str) -> Values:
        """What the name is once its module has run."""
        parsed = self._parsed.parse(module)
        return self.evaluate(parsed, forms.Name(name), END) if parsed else UNKNOWN

    def class_summary(self, cls: ProjectClass) -> tuple[ParsedModule, ClassSummary]:
        module = self.module_of(cls)
        return module, module.classes[cls.index]

    def function_summary(self, function: ProjectFunction) -> tuple[ParsedModule, FunctionSummary]:
        module = self.module_of(function)
        return module, module.function_at(function.step)

    def module_of(self, value: ProjectClass | ProjectFunction | Deferred) -> ParsedModule:
        module = self._parsed.parse(value.module)
        assert module is not None, "the value was found in it"
        return module

    def is_module(self, path: str) -> bool:
        return self._parsed.has(path)

    def _absolute(self, module: ParsedModule, level: int, name: str) -> str:
        if level:
            return absolute_name(module.source, level, name)
        return self._parsed.relevance.canonical(name)

    def _name(self, module: ParsedModule, name: str, step: int) -> Values:
        found, _ = self._lookup(module, name, step)
        if found:
            return found
        if step < END and (later := self._lookup(module, name, END)[0]):
            return (_unbound("is not defined until later in the module", later),)
        if self._as_type_checker and hasattr(builtins, name):
            return (Imported(f"builtins.{name}"),)
        # It may be a builtin, or come from a star import of something outside the project.
        is_implicit = hasattr(builtins, name) or module.bindings_of(name)
        return UNKNOWN if is_implicit else (Unbound("is not defined"),)

    def _lookup(self, module: ParsedModule, name: str, step: int) -> _Lookup:
        bindings = [binding for binding in module.bindings_of(name) if binding.step < step]
        if not bindings:
            return (), False
        # The answer stays the same until the next binding, so those steps share one key.
        # That key is negative, to keep it apart from real steps.
        is_settled = bindings[0].until == END and bindings[0].name != STAR
        key = (module.name, name, -1 - bindings[0].step if is_settled else step)
        if key in self._known:
            return self._known[key]
        if key in self._tentative:
            self._in_cycle = True
            return self._tentative[key]
        is_outermost = not self._tentative
        self._tentative[key] = ((), False)
        answer = self._tentative[key] = self._scan(module, name, step, bindings)
        if is_outermost or not self._in_cycle:
            self._known[key] = answer
        if is_outermost:
            self._tentative.clear()
            self._in_cycle = False
        return answer

    def _scan(self, module: ParsedModule, name: str, step: int, bindings: list[Binding]) -> _Lookup:
        found: Values = ()
        for binding in bindings:
            if binding.name == STAR:
                bound, is_sure = self._through_star(module, binding, name)
            else:
                bound, is_sure = self._evaluate(module, binding.value, binding.step), True
            found = _union(found, bound)
            if bound and is_sure and binding.until >= step:
                return found, True
        return found, False

    def _through_star(self, module: ParsedModule, binding: Binding, name: str) -> _Lookup:
        if not isinstance(binding.value, forms.Import):  # It is under `if TYPE_CHECKING`.
            return (), False
        origin = self._absolute(module, binding.value.level, binding.value.module)
        if _has_decorators(origin):
            exports = needlr_core.__all__ if origin == CORE else DECORATORS
            return (self._member(origin, name, END) if name in exports else ()), True
        if not self._parsed.relevance.may_bind(origin, name) or self._lacks_functions(origin):
            return (), False
        source = self._parsed.parse(origin)
        if source is None:
            return (
                (Unresolved.PARSE_FAILED,) if origin in self._parsed.parse_errors else ()
            ), False
        own_all = any(binding.name == "__all__" for binding in source.bindings)
        match self._lookup(source, "__all__", END)[0] if own_all else None:
            case None:
                return ((), False) if name.startswith("_") else self._lookup(source, name, END)
            case (Constant(tuple(exported)),):
                return (self._member(origin, name, END) if name in exported else ()), True
        return self._lookup(source, name, END)[0], False

    def _member_for(self, asker: ParsedModule, step: int, origin: str, name: str) -> Values:
        """`origin.name` as `asker` sees it. A package that imports `asker` is not finished yet."""
        if origin == asker.name:
            return self._member(origin, name, step)
        in_the_end = self._member(origin, name, END)
        if step == END or not asker.name.startswith(f"{origin}.") or in_the_end == UNKNOWN:
            return in_the_end
        if in_the_end == (Imported(f"{origin}.{name}"),) or not (
            package := self._parsed.parse(origin)
        ):
            return in_the_end
        if (paused_at := package.first_import_of(asker.name)) == END:
            return in_the_end
        too_early = _unbound(f"is not yet defined when {origin} imports this module", in_the_end)
        return self._lookup(package, name, paused_at)[0] or (too_early,)

    def _member(self, origin: str, name: str, step: int) -> Values:
        """What `from origin import name` gives."""
        source = self._parsed.sources.get(origin)
        if source and source.is_library and self._as_type_checker:
            return (Imported(f"{origin}.{name}"),)
        found = self._member_in_source(origin, name, step)
        # Another project need not be readable. What is not clear stays a name from outside.
        if source and source.is_library and not self._is_clear(found, name):
            return (Imported(f"{origin}.{name}"),)
        return found

    def _is_clear(self, found: Values, name: str) -> bool:
        match found:
            case (ProjectClass() as cls,):  # A helper's docstring has the name that was imported.
                return self.class_summary(cls)[1].name == name
            case (value,):
                return not isinstance(value, Unbound | Unresolved)
        return any(isinstance(value, OurDecorator) for value in found)

    def _member_in_source(self, origin: str, name: str, step: int) -> Values:
        path = f"{origin}.{name}"
        if name in DECORATORS and _has_decorators(origin):
            return (OurDecorator(name),)
        parsed = self._parsed
        if not origin:
            return (Unbound("is imported from beyond the top-level package"),)
        if origin not in parsed.sources or origin.partition(".")[0] == CORE:
            return (Imported(path),)
        submodule: Values = (Imported(path),) if parsed.has(path) else ()
        if self._decorators_only and not parsed.relevance.reaches_core(origin):
            return submodule or UNKNOWN
        if self._lacks_functions(origin):
            return submodule or UNKNOWN
        module = parsed.parse(origin)
        if module is None:
            return (Unresolved.PARSE_FAILED,)
        if lazy := module.lazy_export(name):
            return self._evaluate(module, lazy, END)
        found, is_sure = self._lookup(module, name, step)
        if is_sure or (found := _union(found, submodule)):
            return found
        if self._in_cycle:
            return ()
        is_open = any(binding.name in (STAR, "__getattr__") for binding in module.bindings)
        return UNKNOWN if is_open else (Unbound(f"is not defined in {origin}"),)

    def _lacks_functions(self, module: str) -> bool:
        return self._functions_only and not self._parsed.relevance.may_have_function(module)

    def _attribute(self, owner: Value, name: str, asker: ParsedModule, step: int) -> Values:
        if not self._decorators_only and self._is_set_again(owner, name, asker, step):
            return UNKNOWN
        match owner:
            case Imported(path):
                return self._member_for(asker, step, path, name)
            case Unbound(problem, intended):
                later = [self._attribute(value, name, asker, END) for value in intended]
                return (_unbound(problem, _union(*later)),)
            case ProjectClass() if not self._decorators_only:
                return self._class_attribute(owner, name)
            case EnumMember() if name in ("name", "value"):
                return (Constant(getattr(owner, name)),)
            case Unresolved.PARSE_FAILED:
                return (owner,)
        return UNKNOWN

    def _is_set_again(self, owner: Value, name: str, asker: ParsedModule, step: int) -> bool:
        """Whether the asker, or the module that defines the class, assigns to `owner.name`."""
        places = [(asker, step)]
        if isinstance(owner, ProjectClass) and owner.module != asker.name:
            places.append((self.module_of(owner), END))
        return any(
            owner in self._evaluate(module, changed, at)
            for module, until in places
            for changed, at in module.changed_owners(name, until)
        )

    def _class_attribute(self, cls: ProjectClass, name: str) -> Values:
        if (cls, name) in self._open_attributes:  # It is defined in terms of itself.
            return UNKNOWN
        self._open_attributes.add((cls, name))
        found = _read_attribute(self, cls, name)
        self._open_attributes.remove((cls, name))
        return found


def _has_decorators(module: str) -> bool:
    """Whether our decorators can be imported from it. An editor may pick the defining file."""
    return module == CORE or is_within(module, f"{CORE}.decorators")


def _unbound(problem: str, intended: Values) -> Unbound:
    """An `Unbound` with no other inside it, so that a long chain of them stays flat."""
    flat = [value.intended if isinstance(value, Unbound) else (value,) for value in intended]
    return Unbound(problem, _union(*flat))


def _union(*alternatives: Values) -> Values:
    return tuple(dict.fromkeys(value for values in alternatives for value in values))


def _read_attribute(symbols: Symbols, cls: ProjectClass, name: str) -> Values:
    """Read `Class.NAME`: a constant kept on a plain class, or a member of an enum."""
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


def _foreign_bases(symbols: Symbols, cls: ProjectClass) -> set[str]:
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
