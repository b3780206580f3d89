"""Warns of settings that are valid, but do not do in a workflow what their author expects."""

import inspect
import warnings
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import agent_framework
from agent_framework import Agent, HistoryProvider, InMemoryHistoryProvider, SupportsAgentRun

from ..termination import ToolCallTerminationCondition
from .agent.tool_names import NamedTool, listed, tools_of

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


def warn_of_settings(agent_id: str, agent: Agent[Any], *, speaks_again: bool) -> None:
    """Warn of each setting that needs one session to last from turn to turn."""
    for option in _CONTINUATION_OPTIONS:
        if agent.default_options.get(option):
            warn(
                f"{agent_id} has `{option}` in its default_options. A workflow sends the whole "
                "conversation on each turn, so the model sees twice what the provider has stored. "
                "Remove the option, and pass the last result as `previous`."
            )
    for provider in agent.context_providers:
        for problem in _provider_problems(provider, speaks_again):
            warn(f"{agent_id}'s {type(provider).__name__} {problem}")


def _provider_problems(provider: object, speaks_again: bool) -> Iterator[str]:
    maf = agent_framework  # It imports these classes on first use, and most agents need none.
    if (
        isinstance(provider, HistoryProvider)
        and provider.load_messages
        # That one reads the new session, which is empty.
        and type(provider).get_messages is not InMemoryHistoryProvider.get_messages
        and not isinstance(provider, maf.MemoryContextProvider)
    ):
        yield (
            "loads stored messages, but a workflow sends the whole conversation on each turn, in "
            "a new session. So the provider finds nothing, or the model sees the messages twice. "
            "Remove it or set load_messages=False, and pass the last result as `previous`."
        )
    if isinstance(provider, maf.CompactionProvider) and provider.after_strategy is not None:
        yield (
            "has an after_strategy, which does nothing in a workflow. It compacts a session's "
            "stored messages, and each turn has a new session. Use before_strategy."
        )
    if speaks_again and isinstance(
        provider, (maf.TodoProvider, maf.AgentModeProvider, maf.BackgroundAgentsProvider)
    ):
        yield (
            "keeps its state for one session, and each turn of a workflow has a new session. "
            "So it forgets everything between turns. Keep such state in a tool of your own."
        )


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
