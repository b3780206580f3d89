"""Keeps the state of each agent's context providers for the whole conversation.

A turn still gets a session of its own, because it is sent the whole conversation, and because
turns of one agent may run at once. That session starts with the kept id and state.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any

import agent_framework
from agent_framework import (
    Agent,
    AgentSession,
    CompactionProvider,
    HistoryProvider,
    InMemoryHistoryProvider,
    MiddlewareTermination,
)

from ...records import StopReason
from .. import maf_internals
from ..stop import StopSignal

_OUR_PROVIDERS = "needlr_"
"""How the ids of the providers that a turn adds begin. They keep no state."""


class Sessions:
    """The sessions of one run, in all its branches and nested work."""

    def __init__(self, stored: Mapping[str, dict[str, Any]]) -> None:
        self.stored = dict(stored)
        """Each session as plain data, by agent id. It is replaced, and never changed in place."""
        self._live: dict[str, AgentSession] = {}
        self._refused: set[str] = set()
        # For each turn under way: its agent, and what copies its changes to a session's state.
        self._loans: list[tuple[str, Callable[[dict[str, Any]], None]]] = []

    @property
    def with_open_turns(self) -> dict[str, dict[str, Any]]:
        """`stored`, with what the turns under way have changed so far, such as by their tools."""
        sessions: dict[str, AgentSession] = {}
        for agent_id, copy_changes in self._loans:
            if agent_id not in sessions:
                sessions[agent_id] = copy(self._live[agent_id])
                sessions[agent_id].state = dict(self._live[agent_id].state)
            copy_changes(sessions[agent_id].state)
        stored = dict(self.stored)
        for agent_id in sessions.keys() - self._refused:
            with suppress(TypeError):  # The turn fails with it, if it is still so at its end.
                stored[agent_id] = _as_data(sessions[agent_id])
        return stored

    @contextmanager
    def lend(self, agent_id: str, agent: Agent[Any], own: AgentSession) -> Iterator[AgentSession]:
        """Give the turn's own session with the kept state, and keep what the turn makes of it.

        Nothing of a refused turn is kept, because a provider may have noted the refused text.
        """
        earlier = self.stored.get(agent_id)
        kept, left_out = self._session_of(agent_id), _keys_of_one_turn(agent)
        for provider in agent.context_providers:
            if provider.source_id not in left_out:  # Turns that run at once share this dict.
                kept.state.setdefault(provider.source_id, own.state.get(provider.source_id, {}))
        before = dict(kept.state)
        session = AgentSession(
            session_id=kept.session_id, service_session_id=own.service_session_id
        )
        session.state = own.state | before

        def copy_changes(state: dict[str, Any]) -> None:
            for key in before.keys() - session.state.keys():
                state.pop(key, None)
            for key, value in session.state.items():
                is_new = key not in before or value is not before[key]
                if is_new and key not in left_out and not key.startswith(_OUR_PROVIDERS):
                    state[key] = value

        self._loans.append((agent_id, copy_changes))
        try:
            yield session
        except (StopSignal, MiddlewareTermination) as error:
            if not isinstance(error, StopSignal) or error.stop.reason is StopReason.REFUSED:
                self._go_back(agent_id, earlier)
            raise
        finally:
            self._loans.remove((agent_id, copy_changes))
            copy_changes(kept.state)
            if agent_id not in self._refused:
                self.stored = {**self.stored, agent_id: _as_data(kept)}

    def _go_back(self, agent_id: str, earlier: dict[str, Any] | None) -> None:
        """The run is ending, and the agent's other turns share the state, so none may store it."""
        self._refused.add(agent_id)
        others = {key: data for key, data in self.stored.items() if key != agent_id}
        self.stored = {**others, agent_id: earlier} if earlier else others

    def _session_of(self, agent_id: str) -> AgentSession:
        if agent_id not in self._live:
            stored = self.stored.get(agent_id)
            self._live[agent_id] = AgentSession.from_dict(stored) if stored else AgentSession()
        return self._live[agent_id]


def has_lasting_state(agent: Agent[Any]) -> bool:
    """Whether it has a context provider that does more than keep or shorten the messages."""
    return not all(
        _keeps_messages(provider) or isinstance(provider, CompactionProvider)
        for provider in agent.context_providers
    )


def _keeps_messages(provider: object) -> bool:
    return isinstance(provider, HistoryProvider) and not isinstance(
        provider, agent_framework.MemoryContextProvider
    )


def _keys_of_one_turn(agent: Agent[Any]) -> set[str]:
    """The keys of a session's messages and approvals, which the run itself keeps."""
    return {
        InMemoryHistoryProvider.DEFAULT_SOURCE_ID,
        *maf_internals.TOOL_LOOP_STATE_KEYS,
        *(provider.source_id for provider in agent.context_providers if _keeps_messages(provider)),
        *(
            middleware.source_id
            for middleware in agent.middleware or ()
            if isinstance(middleware, agent_framework.ToolApprovalMiddleware)
        ),
    }


def _as_data(session: AgentSession) -> dict[str, Any]:
    data = session.to_dict()
    for key, value in data["state"].items():
        try:
            json.dumps(value)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"The session state {key!r} cannot be stored in the result: {error}. Use JSON "
                "values, or Agent Framework's register_state_type."
            ) from error
    return data
