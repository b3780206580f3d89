"""Finds and checks an agent's tools, without building a tool class or opening a server."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from agent_framework import (
    Agent,
    FunctionTool,
    MCPStdioTool,
    MCPStreamableHTTPTool,
    MCPWebsocketTool,
)

from ...topology import rules
from ...topology.declarations import Site
from ...topology.diagnostics import Diagnostic, diagnose
from ..provider.request import check_tool_name

# Agent Framework does not export their common base.
MCPServer = MCPStdioTool | MCPStreamableHTTPTool | MCPWebsocketTool


class NamedTool(NamedTuple):
    """A tool, and the name by which a model calls it."""

    # None for something whose tools are known only in a run, such as an MCP server.
    name: str | None
    tool: object
    # The tool class or the MCP server that the tool comes from.
    source: type | MCPServer | None = None

    def __str__(self) -> str:
        if isinstance(self.source, MCPServer):
            return f"a tool of the MCP server {self.source.name!r}"
        function = self.tool.func if isinstance(self.tool, FunctionTool) else self.tool
        if not hasattr(function, "__qualname__"):
            return f"a {type(self.tool).__name__}"
        owner: Any = self.source or function
        path = f"{owner.__module__}.{owner.__qualname__}"
        return f"{path}.{getattr(function, '__name__', self.name)}" if self.source else path


def tools_of(agent: Agent[Any]) -> list[NamedTool]:
    return list(named_tools([*(agent.default_options.get("tools") or ()), *agent.mcp_tools]))


def check_tools(agent_id: str, agent: Agent[Any]) -> None:
    """Refuse a tool that could never run, or whose name the agent's provider would refuse."""
    for name, tool, _ in tools_of(agent):
        if isinstance(tool, FunctionTool) and tool.declaration_only:
            raise TypeError(
                f"The tool {name!r} of {agent_id} has no function, so a workflow cannot run it. "
                "Give it one. To ask a person, delegate to a class with @human."
            )
        if name is not None:
            check_tool_name(name, agent_id, agent.client)


def named_tools(tools: object) -> Iterator[NamedTool]:
    """Each tool in `tools`, which has any form that `@agent` takes."""
    for item in listed(tools):
        if isinstance(item, FunctionTool):
            yield NamedTool(item.name, item)
        elif isinstance(item, MCPServer):
            if item.is_connected:
                yield from (NamedTool(function.name, function, item) for function in item.functions)
            yield NamedTool(None, item)  # An open server may add tools later, too.
        elif isinstance(item, Mapping):
            yield NamedTool(_name_in_definition(item), item)
        elif methods := tool_methods(cls := item if isinstance(item, type) else type(item)):
            for method in methods.values():
                # Bound to a placeholder, because a bound method is a new tool each time.
                yield NamedTool(method.name, method.__get__(object(), cls), cls)
        elif callable(item):
            yield NamedTool(getattr(item, "__name__", None), item)
        elif isinstance(item, Collection) and not isinstance(item, str):
            yield from named_tools(list(item))
        else:
            yield NamedTool(None, item)


def repeated_names(
    agent_id: str, tools: Sequence[NamedTool], site: Site | None
) -> list[Diagnostic]:
    """An error for each tool that has the name of an earlier one."""
    errors = []
    by_name: dict[str, NamedTool] = {}
    for named in tools:
        first = named if named.name is None else by_name.setdefault(named.name, named)
        # Agent Framework accepts one tool object twice, but makes two tools of a plain function.
        is_same_tool = first.tool is named.tool and isinstance(named.tool, (FunctionTool, dict))
        if first is not named and not is_same_tool:
            errors.append(
                diagnose(
                    rules.REPEATED_TOOL,
                    site,
                    agent=agent_id,
                    name=named.name,
                    first=first,
                    second=named,
                )
            )
    return errors


def tool_methods(cls: type) -> dict[str, FunctionTool]:
    members = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
    return {name: value for name, value in members.items() if isinstance(value, FunctionTool)}


def listed(value: object) -> list[Any]:
    """Return the value as a list. Agent Framework takes one item wherever it takes several."""
    if value is None:
        return []
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _name_in_definition(definition: Mapping[str, Any]) -> str | None:
    """The name of a function in a provider's own format. A hosted tool has none."""
    flat = definition if definition.get("type") == "function" else None
    for part in (flat, definition.get("function")):
        if isinstance(part, Mapping) and isinstance(name := part.get("name"), str):
            return name
    return None
