"""Checks an agent's tools and settings, in `validate()` and when a workflow is built.

It refuses, or warns of, what would not do in a workflow what its author expects.
"""

import inspect
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import agent_framework
from agent_framework import (
    Agent,
    CompactionProvider,
    FunctionTool,
    HistoryProvider,
    InMemoryHistoryProvider,
    SupportsAgentRun,
)

from ...decorators.marks import agent_id_of, conditions_of
from ...errors import TopologyError
from ...termination import ToolCallTerminationCondition
from ...topology import rules
from ...topology.declarations import ClassRef, Site
from ...topology.diagnostics import Diagnostic, diagnose
from ..agent.tool_names import NamedTool, listed, named_tools, repeated_names, tools_of
from ..agent.wired_agent import WiredAgent
from ..turns.conditions import create_condition
from ..turns.context import Participant
from ..values.parameter_checks import instructions_errors, marker_errors
from .agents import AgentBuilder

# The options with which a provider continues a conversation that it has stored.
_CONTINUATION_OPTIONS = ("conversation_id", "previous_response_id", "conversation")


def _warn(message: str) -> None:
    """Give a `UserWarning` at the user's call, outside this library and the generated helpers."""
    level, frame = 1, inspect.currentframe()
    while frame and _is_ours(frame.f_globals.get("__name__", "")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, UserWarning, stacklevel=level)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "needlr_core" or module.endswith("needlr_generated")


def check_settings(agent_id: str, agent: Agent[Any]) -> None:
    """Raise `ValueError` for a setting that would send messages twice."""
    twice = "but a workflow sends the whole conversation on each turn, so the model would see"
    for option in _CONTINUATION_OPTIONS:
        if agent.default_options.get(option):
            raise ValueError(
                f"{agent_id} has `{option}` in its default_options, {twice} it twice. "
                "Remove the option, and pass the last result as `previous`."
            )
    for provider in agent.context_providers:
        name = f"{agent_id}'s {type(provider).__name__}"
        if setting := _setting_that_stops_loading(provider):
            raise ValueError(
                f"{name} loads stored messages, {twice} them twice. "
                f"Set {setting}, and pass the last result as `previous`."
            )
        if isinstance(provider, CompactionProvider) and provider.after_strategy is not None:
            _warn(
                f"{name} has an after_strategy, which does nothing in a workflow. It compacts a "
                "session's messages, and a workflow keeps none there. Use before_strategy."
            )


def _setting_that_stops_loading(provider: object) -> str | None:
    """None if the provider loads no message of the conversation."""
    if not isinstance(provider, HistoryProvider):
        return None
    if isinstance(provider, agent_framework.MemoryContextProvider):  # Imported on first use.
        return "recent_turns=0" if provider.recent_turns else None
    # That one reads the turn's session, which starts with no messages.
    is_in_memory = type(provider).get_messages is InMemoryHistoryProvider.get_messages
    return "load_messages=False" if provider.load_messages and not is_in_memory else None


def _known_names(tools: Sequence[NamedTool], *additions: object) -> list[str] | None:
    """The tools' names, or None if a run may have others, which `additions` can supply."""
    names = [tool.name for tool in tools if tool.name is not None]
    return None if len(names) < len(tools) or any(map(listed, additions)) else names


def _known_names_of(agent: SupportsAgentRun) -> list[str] | None:
    if not isinstance(agent, Agent):
        return None
    return _known_names(tools_of(agent), agent.context_providers, agent.middleware)


def _warn_of_unknown_tool(
    condition: ToolCallTerminationCondition, names_by_agent: Mapping[str, list[str] | None]
) -> None:
    """Warn if no agent that the condition watches has its tool."""
    watched = [
        watched_id for watched_id in names_by_agent if condition.agent_id in (None, watched_id)
    ]
    known: list[str] = []
    for agent_id in watched:
        if (names := names_by_agent[agent_id]) is None or condition.tool_name in names:
            return
        known += names
    closest = get_close_matches(condition.tool_name, known, n=1, cutoff=0.5)
    guess = f"Did you mean {closest[0]!r}? " if closest else ""
    _warn(
        f"{condition!r} names no tool of {' or '.join(watched)}, so it will not stop the run. "
        f"{guess}Known: {', '.join(map(repr, dict.fromkeys(known))) or 'none'}."
    )


def warn_of_unknown_tools(
    conditions: Iterable[object], participants: Iterable[tuple[str, Participant]]
) -> None:
    """Warn of each stop condition that names a tool which no agent has."""
    watching = [given for given in conditions if isinstance(given, ToolCallTerminationCondition)]
    names = {key: _tool_names(member) for key, member in participants} if watching else {}
    for condition in watching:
        _warn_of_unknown_tool(condition, names)


def _tool_names(participant: Participant) -> list[str] | None:
    if not isinstance(participant, WiredAgent):
        return []
    own = _known_names_of(participant.agent)
    return None if own is None else [*own, *participant.delegates.targets]


def check_agent_class(cls: type, builder: AgentBuilder) -> list[Diagnostic]:
    """The errors in the class's tools and stop conditions. It also gives their warnings."""
    agent_id, site = agent_id_of(cls), Site(ClassRef(cls.__module__, cls.__name__))
    errors: list[Diagnostic] = []
    names = None
    if settings := _settings(cls, builder):
        options = settings.get("default_options") or {}
        tools = list(named_tools(settings.get("tools") or options.get("tools")))
        errors += [*_non_tools(agent_id, tools, site), *repeated_names(agent_id, tools, site)]
        errors += _parameter_errors(tools, settings.get("instructions"))
        names = _known_names(tools, settings.get("context_providers"), settings.get("middleware"))
    for declared in conditions_of(cls):
        try:
            condition = create_condition(cls, declared)
        except TopologyError as error:
            errors += error._diagnostics
        else:
            if isinstance(condition, ToolCallTerminationCondition):
                _warn_of_unknown_tool(condition, {agent_id: names})
    return errors


def _parameter_errors(tools: list[NamedTool], instructions: object) -> Iterator[Diagnostic]:
    for _, tool, _ in tools:
        function = tool.func if isinstance(tool, FunctionTool) else tool
        if inspect.isfunction(function) or inspect.ismethod(function):
            yield from marker_errors(function)
    if callable(instructions):
        yield from instructions_errors(instructions)


def _settings(cls: type, builder: AgentBuilder) -> Mapping[str, Any] | None:
    try:
        return builder.settings(cls)
    except Exception:
        # `configure` may work only during a request. If it is broken, building the agent says so.
        return None


def _non_tools(agent_id: str, tools: list[NamedTool], site: Site) -> Iterator[Diagnostic]:
    for named in tools:
        if isinstance(named.tool, str):
            yield diagnose(
                rules.NOT_A_TOOL, site, agent=agent_id, item=f"the string {named.tool!r}"
            )
        elif isinstance(named.tool, type):
            item = f"{named.tool.__name__}, a class with no @tool method,"
            yield diagnose(rules.NOT_A_TOOL, site, agent=agent_id, item=item)
