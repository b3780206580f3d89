"""Finds the functions that a run calls for an agent: its tools, and its instructions."""

from collections.abc import Iterator
from typing import NamedTuple

from ..parse import forms
from ..parse.forms import Expr
from ..parse.summary import Decorator, FunctionSummary
from .lineage import Lineage
from .modules import ParsedModule
from .symbols import Symbols
from .values import (
    Constant,
    Deferred,
    Imported,
    OurDecorator,
    ProjectClass,
    ProjectFunction,
    Values,
)

# Lists may hold each other in a circle, or double in size at each level.
_MAX_TOOLS = 2_000
# Decorators that give a function no other parameters, and make no tool of it.
_HARMLESS = {
    *("staticmethod", "classmethod", "property", "setter", "abstractmethod", "override", "final"),
    *("cache", "lru_cache", "cached_property", "contextmanager", "asynccontextmanager"),
}


class MemberFunction(NamedTuple):
    """A tool, or else an instructions function or a function node."""

    module: ParsedModule
    summary: FunctionSummary
    is_tool: bool


# None stands for a tool that cannot be read.
Functions = Iterator[MemberFunction | None]


def functions_of(
    symbols: Symbols, lineage: Lineage, member: ProjectClass | ProjectFunction
) -> Functions:
    if isinstance(member, ProjectFunction):
        yield MemberFunction(*symbols.function_summary(member), is_tool=False)
        return
    module, cls = symbols.class_summary(member)
    for decorator in cls.decorators:
        given = dict(decorator.arguments or ())
        if given.keys().isdisjoint(("tools", "instructions")):
            continue
        if OurDecorator("agent") not in symbols.evaluate(module, decorator.callee, cls.step):
            continue
        if tools := given.get("tools"):
            yield from _listed_tools(symbols, lineage, (module, tools, cls.step))
        instructions = given.get("instructions", forms.UNKNOWN)
        match symbols.functions.evaluate(module, instructions, cls.step):
            case (ProjectFunction() as function,):
                yield from functions_of(symbols, lineage, function)


def _listed_tools(
    symbols: Symbols, lineage: Lineage, start: tuple[ParsedModule, Expr, int]
) -> Functions:
    pending = [start]
    for _ in range(_MAX_TOOLS):
        if not pending:
            return
        module, expr, step = pending.pop()
        match symbols.evaluate(module, expr, step):
            case (Constant(None | ()),):
                pass
            case (Deferred() as value,) if (inner := _tools_in(symbols, value)) is not None:
                pending += [(symbols.module_of(value), tool, value.step) for tool in inner]
            case (ProjectFunction() as function,):
                yield from _tool(symbols, *symbols.function_summary(function))
            case (ProjectClass() as cls,):
                yield from _methods(symbols, lineage, cls)
            case _:
                yield None
    yield None


def _tools_in(symbols: Symbols, value: Deferred) -> tuple[Expr, ...] | None:
    """The items of a list, or the function in `tool(function)`."""
    match value.expr:
        case forms.Items() | forms.Binary():
            return forms.parts_of(value.expr)
        case forms.Call(callee, (only,)):
            if _is_tool(symbols.evaluate(symbols.module_of(value), callee, value.step)):
                return (only.value,)
    return None


def _methods(symbols: Symbols, lineage: Lineage, cls: ProjectClass) -> Functions:
    if lineage.has_unread_base(cls):
        yield None
    overridden: set[str] = set()
    for owner in lineage.ancestors(cls):
        module, summary = symbols.class_summary(owner)
        for method in summary.methods:
            if method.name not in overridden and not all(map(_is_harmless, method.decorators)):
                # The class's own names hide the module's, and cannot be imported.
                local = [*method.type_parameters, *summary.type_parameters, *summary.attributes]
                yield from _tool(symbols, module, method._replace(type_parameters=local))
        for name, value in summary.attributes.items():
            match symbols.evaluate(module, value, summary.step):
                case (ProjectFunction() as function,) if name not in overridden:
                    definer, shared = symbols.function_summary(function)
                    if shared.decorators:
                        yield from _tool(symbols, definer, shared)
        overridden.update(summary.attributes)


def _tool(symbols: Symbols, module: ParsedModule, function: FunctionSummary) -> Functions:
    for decorator in function.decorators:
        callee = symbols.evaluate(module, decorator.callee, function.step)
        if not (_is_tool(callee) or _is_harmless(decorator)):
            yield None  # The decorator may give it other parameters.
    yield MemberFunction(module, function, is_tool=True)


def _is_tool(callee: Values) -> bool:
    return callee == (Imported("agent_framework.tool"),)


def _is_harmless(decorator: Decorator) -> bool:
    return forms.last_name(decorator.callee) in _HARMLESS
