"""Works out what a name means at a point in a module, across the project's imports."""

import builtins
from functools import reduce
from typing import assert_never

import needlr_core
from needlr_core.discovery.modules import is_within
from needlr_core.topology.decorator_specs import DECORATORS

from ...project.source import absolute_name
from ..parse import forms
from ..parse.forms import Expr
from ..parse.summary import END, STAR, Binding, ClassSummary
from . import values
from .attributes import class_attribute
from .depth import Depth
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
)

# What a name may be, and whether it is sure to be bound.
_Lookup = tuple[Values, bool]


class Symbols:
    """Evaluates expressions without running them, following imports from module to module.

    With `decorators_only`, it answers only "is this one of our decorators?". It then skips the
    modules that cannot lead to one, so they are never parsed.
    """

    def __init__(self, parsed: ParsedModules, *, decorators_only: bool) -> None:
        self._parsed = parsed
        self._decorators_only = decorators_only
        self._known: dict[tuple[str, str, int], _Lookup] = {}
        # Inside an import cycle, an answer depends on where the lookup began, so it is not kept.
        self._tentative: dict[tuple[str, str, int], _Lookup] = {}
        self._in_cycle = False
        self._depth = Depth()
        self._open_attributes: set[tuple[ProjectClass, str]] = set()

    def evaluate(self, module: ParsedModule, expr: Expr, step: int) -> Values:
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
                owners = self.evaluate(module, base, step)
                found = [self._attribute(each, name, module, step) for each in owners]
                return _union(*found)
            case forms.Import(level, source):
                return (Imported(self._absolute(module, level, source)),)
            case forms.TypingOnly(inner):
                problem = "is imported only under TYPE_CHECKING"
                seen = self.evaluate(module, inner, step) if self._decorators_only else ()
                return (_unbound(problem, seen),)
            case forms.Rebindable(inner):
                return _union(self.evaluate(module, inner, step), UNKNOWN)
            case forms.Deleted():
                return (Unbound("has been deleted"),)
            case forms.Binary(operator, left, right):
                sides = self.evaluate(module, left, step), self.evaluate(module, right, step)
                if any(isinstance(value, Deferred) for side in sides for value in side):
                    return (Deferred(module.name, expr, step),)
                return values.combine(operator, *sides)
            case forms.FString(parts):
                pieces = [values.formatted(self.evaluate(module, part, step)) for part in parts]
                return reduce(lambda a, b: values.combine("+", a, b), pieces)
            case forms.Strings(strings):
                return (Constant(strings),)
            case forms.Items() | forms.Call() | forms.EdgeCall() | forms.Subscript():
                return UNKNOWN if self._decorators_only else (Deferred(module.name, expr, step),)
            case forms.EmptyCall() | forms.Code() | forms.Unknown():
                return UNKNOWN
        assert_never(expr)

    def class_summary(self, cls: ProjectClass) -> tuple[ParsedModule, ClassSummary]:
        module = self.module_of(cls)
        return module, module.classes[cls.index]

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
        answer = self._tentative[key] = self._depth.call(self._scan, module, name, step, bindings)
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
                bound, is_sure = self.evaluate(module, binding.value, binding.step), True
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
        if not self._parsed.relevance.may_bind(origin, name):
            return (), False
        source = self._parsed.parse(origin)
        if source is None:
            return (
                (Unresolved.PARSE_FAILED,) if origin in self._parsed.parse_errors else ()
            ), False
        own_all = any(each.name == "__all__" for each in source.bindings)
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
        """`from origin import name`."""
        found = self._member_in_source(origin, name, step)
        source = self._parsed.sources.get(origin)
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
        module = parsed.parse(origin)
        if module is None:
            return (Unresolved.PARSE_FAILED,)
        if lazy := module.lazy_export(name):
            return self.evaluate(module, lazy, END)
        found, is_sure = self._lookup(module, name, step)
        if is_sure or (found := _union(found, submodule)):
            return found
        if self._in_cycle:
            return ()
        is_open = any(binding.name in (STAR, "__getattr__") for binding in module.bindings)
        return UNKNOWN if is_open else (Unbound(f"is not defined in {origin}"),)

    def _attribute(self, owner: Value, name: str, asker: ParsedModule, step: int) -> Values:
        if not self._decorators_only and self._is_set_again(owner, name, asker, step):
            return UNKNOWN
        match owner:
            case Imported(path):
                return self._member_for(asker, step, path, name)
            case Unbound(problem, intended):
                later = [self._attribute(each, name, asker, END) for each in intended]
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
            owner in self.evaluate(module, changed, at)
            for module, until in places
            for changed, at in module.changed_owners(name, until)
        )

    def _class_attribute(self, cls: ProjectClass, name: str) -> Values:
        if (cls, name) in self._open_attributes:  # It is defined in terms of itself.
            return UNKNOWN
        self._open_attributes.add((cls, name))
        found = self._depth.call(class_attribute, self, cls, name)
        self._open_attributes.remove((cls, name))
        return found


def _has_decorators(module: str) -> bool:
    """An editor may import a decorator from the file that defines it."""
    return module == CORE or is_within(module, f"{CORE}.decorators")


def _unbound(problem: str, intended: Values) -> Unbound:
    """One never holds another, or a long chain of such names would nest without limit."""
    flat = [each.intended if isinstance(each, Unbound) else (each,) for each in intended]
    return Unbound(problem, _union(*flat))


def _union(*alternatives: Values) -> Values:
    return tuple(dict.fromkeys(value for values in alternatives for value in values))
