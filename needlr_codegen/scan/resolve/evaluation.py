"""Works out one argument of one of our decorators, or says why that cannot be done."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from inspect import signature

from needlr_core.topology import rules
from needlr_core.topology.declarations import ClassRef

from ..parse import forms
from ..parse.forms import Argument, Expr, source_of
from ..parse.summary import END
from .imports import import_each_other
from .modules import ParsedModule
from .symbols import Symbols
from .values import (
    Constant,
    Deferred,
    EnumMember,
    Imported,
    ProjectClass,
    ProjectFunction,
    Unbound,
    Unresolved,
    Values,
    primitive,
)


class ArgumentError(Exception):
    """A decorator's arguments break a rule.

    `rule` is None when they come from a file that could not be parsed. That file gets its own
    diagnostic, so the decorator needs none.
    """

    def __init__(self, rule: rules.Rule | None, hint: str | None = None, **details: str) -> None:
        super().__init__(rule)
        self.rule, self.hint, self.details = rule, hint, details
        # The syntax to point at, if that is a part of the decorator.
        self.node_id: int | None = None


@dataclass(frozen=True)  # mypy checks it ten times faster than a NamedTuple.
class Evaluation:
    """Evaluates for one decorator, at one step of a module. It raises `ArgumentError`."""

    symbols: Symbols
    module: ParsedModule
    step: int
    decorator: str

    def at(self, value: Deferred) -> "Evaluation":
        """An evaluation for the same decorator, at the place where a constant was written."""
        return Evaluation(self.symbols, self.symbols.module_of(value), value.step, self.decorator)

    def evaluate(self, expr: Expr, hint: str | None = None) -> Values:
        if isinstance(expr, forms.Const):  # Most arguments are, and need none of the checks below.
            return (Constant(expr.value),)
        found = self.symbols.evaluate(self.module, expr, self.step)
        if Unresolved.PARSE_FAILED in found:
            raise ArgumentError(None)
        # A branch that leaves the name undefined would crash on import, so ignore that branch.
        if bound := tuple(value for value in found if not isinstance(value, Unbound)):
            return bound
        problem = next(
            (value.problem for value in found if isinstance(value, Unbound)),
            "is imported in a circle",
        )
        raise ArgumentError(rules.FORWARD_REFERENCE, hint, name=source_of(expr), problem=problem)

    def bind(
        self, function: Callable[..., object], arguments: Sequence[Argument], where: str = ""
    ) -> Mapping[str, Expr]:
        """The argument of each parameter. `where` names a call inside the decorator's arguments."""
        positions = self.positions(function, arguments, where)
        return {name: arguments[position].value for name, position in positions.items()}

    def positions(
        self, function: Callable[..., object], arguments: Sequence[Argument], where: str = ""
    ) -> Mapping[str, int]:
        """The position of each parameter's argument."""
        for keyword, _ in arguments:
            if keyword in ("*", "**"):
                problem = f"its arguments{where} are unpacked with {keyword}"
                raise ArgumentError(
                    rules.UNFOLLOWABLE_USE, decorator=self.decorator, problem=problem
                )
        try:
            return _positions(function, tuple(keyword for keyword, _ in arguments))
        except TypeError as error:
            raise self.rejected(f"does not take these arguments{where}: {error}") from None

    def definition(self, what: str, found: Values, hint: str) -> ClassRef | None:
        """The class or function, or None if the value is neither. `hint` is for a circle."""
        match found:
            case (ProjectClass() as cls,):
                module, summary = self.symbols.class_summary(cls)
                name = summary.name
            case (ProjectFunction() as function,):
                module, name = self.symbols.module_of(function), function.name
            case (Imported(path),):
                if "." not in path or self.symbols.is_module(path):
                    raise self.rejected(f"takes {what}, and {path} is a module")
                module_name, _, name = path.rpartition(".")
                return ClassRef(module_name, name)
            case _:
                return None
        if self.symbols.evaluate(module, forms.Name(name), END) != found:
            raise self.unreadable(f"the target {name}", f"{name} is bound again later; rename one")
        if import_each_other(self.module, module, name):
            problem = f"cannot be imported, as {module.name} imports this module's class too"
            raise ArgumentError(rules.FORWARD_REFERENCE, hint, name=name, problem=problem)
        return ClassRef(module.name, name)

    def string(self, parameter: str, found: Values) -> str:
        value = self._constant(parameter, found).value
        if not isinstance(value, str):
            raise self.rejected(f"takes a string as {parameter}, not {value!r}")
        return value

    def integer(self, parameter: str, found: Values) -> int:
        value = self._constant(parameter, found).value
        if not isinstance(value, int) or isinstance(value, bool):
            raise self.rejected(f"takes an integer as {parameter}, not {value!r}")
        return value

    def boolean(self, parameter: str, found: Values) -> bool:
        value = self._constant(parameter, found).value
        if not isinstance(value, bool):
            raise self.rejected(f"takes True or False as {parameter}, not {value!r}")
        return value

    def choice(self, parameter: str, found: Values, choices: Sequence[str]) -> str:
        if (value := self.string(parameter, found)) not in choices:
            known = ", ".join(f"'{choice}'" for choice in choices)
            raise self.rejected(f"takes one of {known} as {parameter}, not {value!r}")
        return value

    def check_count(self, parameter: str, expr: Expr | None) -> None:
        """Refuse a literal count below 1. Any other code passes, as only a run uses its value."""
        if isinstance(expr, forms.Const) and self.integer(parameter, self.evaluate(expr)) < 1:
            raise self.rejected(f"takes at least 1 as {parameter}, not {expr.value!r}")

    def _constant(self, parameter: str, found: Values) -> Constant:
        if constant := primitive(found):
            return constant
        if len(found) == 1 and isinstance(found[0], EnumMember):
            raise self.rejected(f"does not take a plain Enum member as {parameter}; use `.value`")
        raise self.unreadable(f"`{parameter}`")

    def rejected(self, problem: str, hint: str | None = None) -> ArgumentError:
        return ArgumentError(rules.BAD_ARGUMENTS, hint, decorator=self.decorator, problem=problem)

    def unreadable(self, argument: str, hint: str | None = None) -> ArgumentError:
        return ArgumentError(
            rules.UNREADABLE_ARGUMENT, hint, decorator=self.decorator, argument=argument
        )


@cache
def _positions(
    function: Callable[..., object], keywords: tuple[str | None, ...]
) -> Mapping[str, int]:
    """The position of the argument that each parameter gets, by the function's signature."""
    positional = [position for position, keyword in enumerate(keywords) if keyword is None]
    named = {keyword: position for position, keyword in enumerate(keywords) if keyword}
    if len(positional) + len(named) < len(keywords):
        raise TypeError("a keyword is repeated")
    return signature(function).bind(*positional, **named).arguments
