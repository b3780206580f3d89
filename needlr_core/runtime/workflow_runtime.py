"""What the executors of one workflow share, and how a run of it begins."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agent_framework import Message

from .conversation import Conversation, current_speaker
from .graph.graph import Graph
from .result import State, WorkflowResult
from .run_call import RunCallSlot
from .run_context import RunContext
from .state.cursor import Cursor
from .state.transcript import entries_of

Engine = Conversation | Graph


@dataclass
class WorkflowRuntime:
    engine: Engine
    is_checkpointed: bool
    context: RunContext = field(default_factory=lambda: RunContext({}))
    slot: RunCallSlot = field(default_factory=RunCallSlot)
    paused: State | None = None
    """Set while a plain run waits for the answers to its `request_info` events."""

    def reset(self) -> None:
        self.paused = None
        self.engine.conditions.renew()

    def start(
        self,
        prompt: tuple[Message, ...],
        previous: WorkflowResult | None,
        decisions: Mapping[str, bool],
    ) -> State:
        """Start a run on `prompt`, or with none, go on with the unfinished run of `previous`."""
        if previous is None:
            return self._begin(prompt, prompt, None)
        if not prompt:
            return self.engine.resume(previous).with_decisions(decisions)
        cursor = previous._cursor
        abandoned = cursor.abandoned_messages() if isinstance(cursor, Cursor) else ()
        history = (*previous.history, *abandoned, *prompt)
        return self._begin(history, prompt, current_speaker(previous))

    def start_plain(self, messages: tuple[Message, ...]) -> State:
        """Start a `workflow.run`. From `as_agent()`, the messages may begin with earlier turns."""
        speakers = [entry.speaker for entry in entries_of(messages)]
        last = max((position for position, each in enumerate(speakers) if each), default=None)
        if last is None:
            return self._begin(messages, messages, None)
        return self._begin(messages, messages[last + 1 :] or messages, speakers[last])

    def check_request_data(self, given: Mapping[str, Any]) -> None:
        if isinstance(self.engine, Graph):
            self.engine.check_request_data(given)

    def _begin(
        self, history: tuple[Message, ...], prompt: tuple[Message, ...], speaker: str | None
    ) -> State:
        if isinstance(self.engine, Graph):
            return self.engine.begin(history, prompt)
        return self.engine.begin(history, prompt, speaker)
