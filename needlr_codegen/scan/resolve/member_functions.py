"""Finds the functions that a run calls for an agent: its tools, and its instructions."""

from collections.abc import Iterator
from typing import NamedTuple

from ..parse.summary import FunctionSummary
from .lineage import Lineage
from .modules import ParsedModule
from .symbols import Symbols
from .tools import Tool, ToolReader, Written
from .values import OurDecorator, ProjectClass, ProjectFunction


class MemberFunction(NamedTuple):
    """A tool, or else an instructions function or a function node."""

    module: ParsedModule
    summary: FunctionSummary
    is_tool: bool


def functions_of(
    symbols: Symbols, lineage: Lineage, member: ProjectClass | ProjectFunction
) -> Iterator[MemberFunction | None]:
    """The member's functions. None stands for a tool whose parameters cannot be read."""
    if isinstance(member, ProjectFunction):
        yield MemberFunction(*symbols.function_summary(member), is_tool=False)
        return
    for tool in tools_of(symbols, lineage, member):
        if tool.function is None or tool.is_wrapped:
            yield None
        if tool.function:
            yield MemberFunction(*tool.function, is_tool=True)
    if instructions := _agent_argument(symbols, member, "instructions"):
        match symbols.functions.evaluate(*instructions):
            case (ProjectFunction() as function,):
                yield from functions_of(symbols, lineage, function)


def tools_of(symbols: Symbols, lineage: Lineage, agent: ProjectClass) -> Iterator[Tool]:
    if tools := _agent_argument(symbols, agent, "tools"):
        yield from ToolReader(symbols, lineage).read(tools)


def _agent_argument(symbols: Symbols, agent: ProjectClass, keyword: str) -> Written | None:
    module, cls = symbols.class_summary(agent)
    for decorator in cls.decorators:
        given = dict(decorator.arguments or ()).get(keyword)
        if given and OurDecorator("agent") in symbols.evaluate(module, decorator.callee, cls.step):
            return Written(module, given, cls.step)
    return None
