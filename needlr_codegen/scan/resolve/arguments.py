"""Reads the arguments of one of our decorators into a statement."""

from collections.abc import Mapping, Sequence
from functools import cache
from inspect import signature
from typing import assert_never

from needlr_core import decorators
from needlr_core.topology import rules
from needlr_core.topology.declarations import ClassRef, Statement
from needlr_core.topology.decorator_specs import DECORATORS, DecoratorSpec, Takes

from ..parse import forms
from ..parse.forms import Expr, source_of
from ..parse.summary import END, Argument
from .imports import import_each_other
from .modules import ParsedModule
from .symbols import Symbols
from .values import (
    Constant,
    EnumMember,
    Imported,
    ProjectClass,
    Unbound,
    Unresolved,
    Values,
    primitive,
)

QUOTE_IT = "quote the name; a string target may be defined anywhere"


class ArgumentError(Exception):
    """A decorator's arguments break a rule.

    `rule` is None when they come from a file that could not be parsed. That file gets its own
    diagnostic, so the decorator needs none.
    """

    def __init__(self, rule: rules.Rule | None, hint: str | None = None, **details: str) -> None:
        super().__init__(rule)
        self.rule, self.hint, self.details = rule, hint, details


class ArgumentReader:
    """Reads one decorator's arguments, as they are at one step of a module."""

    def __init__(
        self, symbols: Symbols, module: ParsedModule, step: int, spec: DecoratorSpec
    ) -> None:
        self._symbols = symbols
        self._module = module
        self._step = step
        self._spec = spec

    def read(self, arguments: Sequence[Argument] | None) -> Statement:
        """`arguments` is None for a decorator that is written without parentheses."""
        if arguments is None and not self._spec.may_be_bare:
            raise self._rejected("must be called with its arguments")
        arguments = arguments or ()
        parameters, is_condition = _parameters_to_read(self._spec.name)
        # A condition's arguments are only shown, so they may be anything, even unpacked.
        given = {} if is_condition else self._bind(arguments)
        read = {
            name: self._argument(name, takes, given.get(name, default), arguments)
            for name, takes, default in parameters
        }
        return self._spec.statement(**read)

    def _argument(
        self, parameter: str, takes: Takes, expr: Expr, arguments: Sequence[Argument]
    ) -> object:
        match takes:
            case Takes.STRING:
                return self._string(parameter, self._evaluate(expr))
            case Takes.STRING_OR_NONE:
                found = self._evaluate(expr)
                return None if found == (Constant(None),) else self._string(parameter, found)
            case Takes.INTEGER:
                return self._integer(parameter, expr)
            case Takes.TARGET:
                return self._target(expr)
            case Takes.LABEL:
                value = expr.value if isinstance(expr, forms.Const) else None
                return value if isinstance(value, str) else None
            case Takes.CONDITION:
                return self._condition_label(arguments)
            case Takes.RUNTIME_VALUE:
                return None
            case (
                Takes.BOOLEAN
                | Takes.JOIN
                | Takes.ROUTE
                | Takes.EDGES
                | Takes.NODES
                | Takes.NODE_OR_NONE
                | Takes.TEST
            ):
                raise self._unreadable(f"`{parameter}`")
        assert_never(takes)

    def _bind(self, arguments: Sequence[Argument]) -> Mapping[str, Expr]:
        for keyword, _ in arguments:
            if keyword in ("*", "**"):
                problem = f"its arguments are unpacked with {keyword}"
                raise ArgumentError(
                    rules.UNFOLLOWABLE_USE, decorator=self._spec.name, problem=problem
                )
        try:
            names = _parameters(self._spec.name, tuple(keyword for keyword, _ in arguments))
        except TypeError as error:
            raise self._rejected(f"does not take these arguments: {error}") from None
        if not names.keys() <= self._spec.parameters.keys():  # As in `@agent("text")`.
            raise self._rejected("takes keyword arguments only")
        return {name: arguments[position].value for name, position in names.items()}

    def _condition_label(self, arguments: Sequence[Argument]) -> str:
        if not arguments or arguments[0].keyword not in (None, "*"):
            raise self._rejected("takes the condition's class first, by position")
        condition, *rest = (
            f"{keyword}={source_of(value)}"
            if keyword and keyword.isidentifier()
            else (keyword or "") + source_of(value)
            for keyword, value in arguments
        )
        return f"{condition}({', '.join(rest)})"

    def _target(self, expr: Expr) -> ClassRef | str:
        match found := self._evaluate(expr, hint=QUOTE_IT):
            case (ProjectClass() as cls,):
                module, summary = self._symbols.class_summary(cls)
                if self._symbols.evaluate(module, forms.Name(summary.name), END) != found:
                    raise self._unreadable("the target")
                if import_each_other(self._module, module, summary.name):
                    problem = (
                        f"cannot be imported, as {module.name} imports this module's class too"
                    )
                    raise ArgumentError(
                        rules.FORWARD_REFERENCE, QUOTE_IT, name=summary.name, problem=problem
                    )
                return ClassRef(module.name, summary.name)
            case (Imported(path),):
                if "." not in path or self._symbols.is_module(path):
                    raise self._rejected(f"takes a class or a string, and {path} is a module")
                module_name, _, name = path.rpartition(".")
                return ClassRef(module_name, name)
        return self._string("target", found)

    def _string(self, parameter: str, found: Values) -> str:
        constant = self._constant(parameter, found)
        if not isinstance(constant.value, str):
            raise self._rejected(f"takes a string as {parameter}, not {constant.value!r}")
        return constant.value

    def _integer(self, parameter: str, expr: Expr) -> int:
        value = self._constant(parameter, self._evaluate(expr)).value
        if not isinstance(value, int) or isinstance(value, bool):
            raise self._rejected(f"takes an integer as {parameter}, not {value!r}")
        return value

    def _constant(self, parameter: str, found: Values) -> Constant:
        if constant := primitive(found):
            return constant
        if len(found) == 1 and isinstance(found[0], EnumMember):
            raise self._rejected(f"does not take a plain Enum member as {parameter}; use `.value`")
        raise self._unreadable(f"`{parameter}`")

    def _evaluate(self, expr: Expr, hint: str | None = None) -> Values:
        if isinstance(expr, forms.Const):  # Most arguments are, and need none of the checks below.
            return (Constant(expr.value),)
        found = self._symbols.evaluate(self._module, expr, self._step)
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

    def _rejected(self, problem: str) -> ArgumentError:
        return ArgumentError(rules.BAD_ARGUMENTS, decorator=self._spec.name, problem=problem)

    def _unreadable(self, argument: str) -> ArgumentError:
        return ArgumentError(
            rules.UNREADABLE_ARGUMENT, decorator=self._spec.name, argument=argument
        )


@cache
def _parameters_to_read(decorator: str) -> tuple[list[tuple[str, Takes, Expr]], bool]:
    """Each parameter that the scanner reads, with its default, and whether one is a condition."""
    declared = signature(getattr(decorators, decorator)).parameters
    described = DECORATORS[decorator].parameters
    parameters: list[tuple[str, Takes, Expr]] = [
        (name, takes, _literal(declared[name].default))
        for name, takes in described.items()
        if takes is not Takes.RUNTIME_VALUE
    ]
    return parameters, Takes.CONDITION in described.values()


def _literal(value: object) -> Expr:
    return forms.Const(value) if isinstance(value, str | int | None) else forms.UNKNOWN


@cache
def _parameters(decorator: str, keywords: tuple[str | None, ...]) -> Mapping[str, int]:
    """The position of the argument that each parameter gets, by the decorator's signature."""
    expected = signature(getattr(decorators, decorator))
    positional = [position for position, keyword in enumerate(keywords) if keyword is None]
    named = {keyword: position for position, keyword in enumerate(keywords) if keyword}
    if len(positional) + len(named) < len(keywords):
        raise TypeError("a keyword is repeated")
    return expected.bind(*positional, **named).arguments
