"""What `validate()` checks on an agent class, without building the agent or its tool classes."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...decorators.marks import agent_id_of, conditions_of
from ...errors import TopologyError
from ...termination import ToolCallTerminationCondition
from ...topology import rules
from ...topology.declarations import ClassRef, Site
from ...topology.diagnostics import Diagnostic, diagnose
from ..agent.tool_names import NamedTool, named_tools, repeated_names
from ..turns.conditions import create_condition
from .agents import AgentBuilder
from .cautions import known_names, warn_of_unknown_tool


def check_agent_class(cls: type, builder: AgentBuilder) -> list[Diagnostic]:
    """The errors in the class's tools and stop conditions. It also gives their warnings."""
    agent_id, site = agent_id_of(cls), Site(ClassRef(cls.__module__, cls.__name__))
    errors: list[Diagnostic] = []
    names = None
    if settings := _settings(cls, builder):
        options = settings.get("default_options") or {}
        tools = list(named_tools(settings.get("tools") or options.get("tools")))
        errors += [*_non_tools(agent_id, tools, site), *repeated_names(agent_id, tools, site)]
        names = known_names(tools, settings.get("context_providers"), settings.get("middleware"))
    for declared in conditions_of(cls):
        try:
            condition = create_condition(cls, declared)
        except TopologyError as error:
            errors += error._diagnostics
        else:
            if isinstance(condition, ToolCallTerminationCondition):
                warn_of_unknown_tool(condition, {agent_id: names})
    return errors


def _settings(cls: type, builder: AgentBuilder) -> Mapping[str, Any] | None:
    try:
        return builder.settings(cls)
    except Exception:
        # `configure` may work only during a request. If it is broken, building the agent says so.
        return None


def _non_tools(agent_id: str, tools: list[NamedTool], site: Site) -> Iterator[Diagnostic]:
    for each in tools:
        if isinstance(each.tool, str):
            yield diagnose(rules.NOT_A_TOOL, site, agent=agent_id, item=f"the string {each.tool!r}")
        elif isinstance(each.tool, type):
            item = f"{each.tool.__name__}, a class with no @tool method,"
            yield diagnose(rules.NOT_A_TOOL, site, agent=agent_id, item=item)
