"""Reads the arguments of one of our decorators into a statement."""

from collections.abc import Mapping, Sequence
from functools import cache
from inspect import Signature, signature

from needlr_core import decorators
from needlr_core.topology import rules
from needlr_core.topology.declarations import (
    AgentName,
    ClassRef,
    Handoff,
    Kind,
    Membership,
    Statement,
    StopCondition,
)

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
    """With no rule, the cause is a refused file, which is reported in its own right."""

    def __init__(self, rule: rules.Rule | None, hint: str | None = None, **details: str) -> None:
        super().__init__(rule)
        self.rule, self.hint, self.details = rule, hint, details


class ArgumentReader:
    """One of our decorators, as written on a class."""

    def __init__(self, symbols: Symbols, module: ParsedModule, step: int, decorator: str) -> None:
        self._symbols = symbols
        self._module = module
        self._time = step
        self._decorator = decorator

    def read(self, arguments: Sequence[Argument] | None) -> Statement:
        if arguments is None and self._decorator != "agent":
            raise self._rejected("must be called with its arguments")
        if self._decorator.endswith("_condition"):
            return self._condition(arguments or ())
        given = self._bind(arguments or ())
        if self._decorator == "agent":
            return self._agent(given)
        if self._decorator == "handoffs_to":
            reason = given.get("reason", forms.UNKNOWN)
            is_literal = isinstance(reason, forms.Const) and isinstance(reason.value, str)
            return Handoff(self._target(given["target"]), reason.value if is_literal else None)
        is_chat = self._decorator == "group_chat_member"
        parameter = "group_name" if is_chat else "pipeline_name"
        name = self._string(parameter, self._evaluate(given[parameter]))
        order = self._order(given.get("order", forms.Const(0)))
        return Membership(Kind.GROUP_CHAT if is_chat else Kind.SEQUENTIAL, name, order)

    def _bind(self, arguments: Sequence[Argument]) -> Mapping[str, Expr]:
        for keyword, _ in arguments:
            if keyword in ("*", "**"):
                problem = f"its arguments are unpacked with {keyword}"
                raise ArgumentError(
                    rules.UNFOLLOWABLE_USE, decorator=self._decorator, problem=problem
                )
        try:
            names = _parameters(self._decorator, tuple(keyword for keyword, _ in arguments))
        except TypeError as error:
            raise self._rejected(f"does not take these arguments: {error}") from None
        return {name: arguments[position].value for name, position in names.items()}

    def _agent(self, given: Mapping[str, Expr]) -> AgentName:
        if "cls" in given:
            raise self._rejected("takes keyword arguments only")
        name = self._evaluate(given.get("name", forms.Const(None)))
        return AgentName(None if name == (Constant(None),) else self._string("name", name))

    def _condition(self, arguments: Sequence[Argument]) -> StopCondition:
        if not arguments or arguments[0].keyword not in (None, "*"):
            raise self._rejected("takes the condition's class first, by position")
        condition, *rest = (
            f"{keyword}={source_of(value)}"
            if keyword and keyword.isidentifier()
            else (keyword or "") + source_of(value)
            for keyword, value in arguments
        )
        chat_only = self._decorator == "agent_termination_condition"
        return StopCondition(chat_only, f"{condition}({', '.join(rest)})")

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

    def _order(self, expr: Expr) -> int:
        order = self._constant("order", self._evaluate(expr)).value
        if not isinstance(order, int) or isinstance(order, bool):
            raise self._rejected(f"takes an integer as order, not {order!r}")
        return order

    def _constant(self, parameter: str, found: Values) -> Constant:
        if constant := primitive(found):
            return constant
        if len(found) == 1 and isinstance(found[0], EnumMember):
            raise self._rejected(f"does not take a plain Enum member as {parameter}; use `.value`")
        raise self._unreadable(f"`{parameter}`")

    def _evaluate(self, expr: Expr, hint: str | None = None) -> Values:
        found = self._symbols.evaluate(self._module, expr, self._time)
        if Unresolved.PARSE_FAILED in found:
            raise ArgumentError(None)
        # Where only some branches leave the name unbound, the program runs only on the others.
        if bound := tuple(value for value in found if not isinstance(value, Unbound)):
            return bound
        problem = next(
            (value.problem for value in found if isinstance(value, Unbound)),
            "is imported in a circle",
        )
        raise ArgumentError(rules.FORWARD_REFERENCE, hint, name=source_of(expr), problem=problem)

    def _rejected(self, problem: str) -> ArgumentError:
        return ArgumentError(rules.BAD_ARGUMENTS, decorator=self._decorator, problem=problem)

    def _unreadable(self, argument: str) -> ArgumentError:
        return ArgumentError(
            rules.UNREADABLE_ARGUMENT, decorator=self._decorator, argument=argument
        )


@cache
def _parameters(decorator: str, keywords: tuple[str | None, ...]) -> Mapping[str, int]:
    """Which argument each parameter takes, by the real decorator's signature."""
    expected: Signature = signature(getattr(decorators, decorator))
    positional = [position for position, keyword in enumerate(keywords) if keyword is None]
    named = {keyword: position for position, keyword in enumerate(keywords) if keyword}
    if len(positional) + len(named) < len(keywords):
        raise TypeError("a keyword is repeated")
    return expected.bind(*positional, **named).arguments
