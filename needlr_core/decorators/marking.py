"""Checks a decorator's arguments by its description, and leaves them as a `Mark`."""

import sys
from collections.abc import Callable, Collection, Iterable
from enum import StrEnum
from functools import wraps
from inspect import signature
from typing import ParamSpec, TypeVar, assert_never

from ..topology.decorator_specs import GRAPH_NODE, DecoratorSpec, Takes
from ..topology.graph_terms import Join, Route
from .marks import Mark, add_mark, marks_of, note_node_use
from .wiring import Member, edges_of, is_member, members_of, require_function, require_member

MemberT = TypeVar("MemberT", bound=Member)


def marker(spec: DecoratorSpec, /, **arguments: object) -> Callable[[MemberT], MemberT]:
    """Check the arguments now, and return the decorator that leaves them on a member."""
    mark = Mark(spec, {name: _checked(spec, name, value) for name, value in arguments.items()})

    def decorate(member: MemberT) -> MemberT:
        if not (is_member(member) if spec.may_be_on_function else isinstance(member, type)):
            what = "a class or a function" if spec.may_be_on_function else "a class"
            raise TypeError(f"@{spec.name} decorates {what}, but was given {member!r}")
        if not spec.may_repeat and any(existing.spec is spec for existing in marks_of(member)):
            raise TypeError(f"{member.__name__} has @{spec.name} twice")
        add_mark(member, mark)
        if spec is GRAPH_NODE:
            note_node_use(member, mark, sys._getframe(1))
        return member

    return decorate


def _checked(spec: DecoratorSpec, parameter: str, value: object) -> object:
    """The argument, in the one form that the readers and the runtime expect."""
    match takes := spec.parameters[parameter]:
        case Takes.RUNTIME_VALUE | Takes.LABEL:
            return value
        case Takes.STRING:
            return _string(spec, parameter, value)
        case Takes.STRING_OR_NONE:
            return None if value is None else _string(spec, parameter, value)
        case Takes.TARGET_OR_NONE | Takes.MEMBER_OR_NONE if value is None:
            return None
        case Takes.MEMBER_OR_NONE:
            what = f"an {parameter} that is not a class or a function"
            return value if is_member(value) else _string(spec, what, value)
        case Takes.TARGET | Takes.TARGET_OR_NONE:
            what = f"a {parameter} that is not a class"
            return value if isinstance(value, type) else _string(spec, what, value)
        case Takes.INTEGER:
            if not isinstance(value, int) or isinstance(value, bool):
                raise TypeError(f"@{spec.name}: {parameter} must be an integer, not {value!r}")
            return int(value)
        case Takes.BOOLEAN:
            require_boolean(value, spec, parameter)
            return value
        case Takes.JOIN:
            return _choice(spec, parameter, value, Join)
        case Takes.ROUTE:
            return _choice(spec, parameter, value, Route)
        case Takes.EDGES:
            return edges_of(value)
        case Takes.NODES:
            return members_of(value, f"@{spec.name}: {parameter}")
        case Takes.NODE_OR_NONE:
            return None if value is None else require_member(value, f"@{spec.name}: {parameter}")
        case Takes.TEST:
            require_function(value, f"@{spec.name}: {parameter}")
            return value
        case Takes.CONDITION:
            if not callable(value):
                raise TypeError(
                    f"@{spec.name} takes the condition's class and then its arguments, "
                    f"not the instance {value!r}"
                )
            return value
    assert_never(takes)


def require_boolean(value: object, spec: DecoratorSpec, parameter: str) -> None:
    if not isinstance(value, bool):
        raise TypeError(f"@{spec.name}: {parameter} must be True or False, not {value!r}")


def _string(spec: DecoratorSpec, what: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"@{spec.name}: {what} must be a string, not {value!r}")
    return str.__str__(value)  # For a `(str, Enum)` member, `str()` would give its name.


def _choice(spec: DecoratorSpec, parameter: str, value: object, choices: type[StrEnum]) -> StrEnum:
    text = _string(spec, parameter, value)
    try:
        return choices(text)
    except ValueError:
        known = ", ".join(repr(choice.value) for choice in choices)
        raise ValueError(f"@{spec.name}: {parameter} is one of {known}, not {text!r}") from None


P = ParamSpec("P")
T = TypeVar("T")

_CLIENT_KEYWORDS = ("model", "model_id", "client", "chat_client", "llm")
_CHAT_OPTIONS = ("temperature", "max_tokens", "top_p", "response_format", "tool_choice")


def keyword_hint(keywords: Iterable[str | None], known: Collection[str]) -> str | None:
    """What to write in place of an unknown keyword, if we can tell."""
    from difflib import get_close_matches  # Slow to import, and only failures need it.

    for keyword in keywords:
        if keyword is None or keyword in known:
            continue
        if keyword in _CLIENT_KEYWORDS and "default_options" in known:
            return "give an agent its own client or model with the factory's `configure`"
        if keyword in _CHAT_OPTIONS and "default_options" in known:
            return f"put {keyword!r} in `default_options`"
        if closest := get_close_matches(keyword, known, n=1):
            return f"did you mean `{closest[0]}`?"
    return None


def with_keyword_hints(function: Callable[P, T]) -> Callable[P, T]:
    """Add the hint to the `TypeError` that Python raises for an unknown keyword."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except TypeError as error:
            if hint := keyword_hint(kwargs, signature(function).parameters):
                raise TypeError(f"{error}; {hint}") from None
            raise

    return call
