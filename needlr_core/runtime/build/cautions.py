"""Refuses or warns of settings that do not do in a workflow what their author expects."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import agent_framework
from agent_framework import (
    Agent,
    CompactionProvider,
    HistoryProvider,
    InMemoryHistoryProvider,
    SupportsAgentRun,
)

from ...termination import ToolCallTerminationCondition
from ..agent.tool_names import NamedTool, listed, tools_of

# The options with which a provider continues a conversation that it has stored.
_CONTINUATION_OPTIONS = ("conversation_id", "previous_response_id", "conversation")


def warn(message: str) -> None:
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
            warn(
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


def known_names(tools: Sequence[NamedTool], *additions: object) -> list[str] | None:
    """The tools' names, or None if a run may have others, which `additions` can supply."""
    names = [each.name for each in tools if each.name is not None]
    return None if len(names) < len(tools) or any(map(listed, additions)) else names


def known_names_of(agent: SupportsAgentRun) -> list[str] | None:
    if not isinstance(agent, Agent):
        return None
    return known_names(tools_of(agent), agent.context_providers, agent.middleware)


def warn_of_unknown_tool(
    condition: ToolCallTerminationCondition, names_by_agent: Mapping[str, list[str] | None]
) -> None:
    """Warn if no agent that the condition watches has its tool."""
    watched = [each for each in names_by_agent if condition.agent_id in (None, each)]
    known: list[str] = []
    for agent_id in watched:
        if (names := names_by_agent[agent_id]) is None or condition.tool_name in names:
            return
        known += names
    closest = get_close_matches(condition.tool_name, known, n=1, cutoff=0.5)
    guess = f"Did you mean {closest[0]!r}? " if closest else ""
    warn(
        f"{condition!r} names no tool of {' or '.join(watched)}, so it will not stop the run. "
        f"{guess}Known: {', '.join(map(repr, dict.fromkeys(known))) or 'none'}."
    )
