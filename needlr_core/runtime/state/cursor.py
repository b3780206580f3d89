"""Where an unfinished run stands. With the conversation, it is all that the next turn needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from agent_framework import Content, Message
from pydantic import StrictBool

from ...records import NO_USAGE, SINCE_FORMAT_2, ApprovalRequest, Usage
from ..messages import arguments_of, unanswered_calls
from . import codec
from .codec import StoredContent, StoredMessage

_NOT_RUN = "Error: the call was not approved, so it was not made."


@dataclass(frozen=True)
class OpenTurn:
    """The part of a turn that is done, while the rest waits for an approval or a retry."""

    messages: tuple[StoredMessage, ...] = ()
    usage: Usage = NO_USAGE
    denied: tuple[str, ...] = ()
    """The ids of the tool calls that a person refused."""
    requests: tuple[StoredContent, ...] = ()
    """Agent Framework's approval requests."""
    session: dict[str, Any] | None = None
    """The agent's session. Agent Framework accepts an approval only on the session that asked."""
    decisions: dict[str, StrictBool] = field(default_factory=dict)
    """The answers so far, by request id."""
    refusals: dict[str, str] = field(default_factory=dict, metadata=SINCE_FORMAT_2)
    """For each call that must not run, by its id, what the model is told."""
    corrections: int = field(default=0, metadata=SINCE_FORMAT_2)
    """How often an output that did not validate was sent back."""
    failed_run: dict[str, Any] | None = field(default=None, compare=False, metadata=SINCE_FORMAT_2)
    """The stored result of a stage that is itself a workflow, and has failed."""
    started_at: datetime | None = field(default=None, compare=False, metadata=SINCE_FORMAT_2)
    duration: float = field(default=0, compare=False, metadata=SINCE_FORMAT_2)

    def __post_init__(self) -> None:
        if self.requests and self.session is None:
            raise ValueError("it has approval requests, but no 'session'")

    @property
    def undecided(self) -> list[Content]:
        return [request for request in self.requests if request.id not in self.decisions]

    def with_decisions(self, decisions: Mapping[str, bool]) -> Self:
        """Takes only the decisions about its own requests."""
        ids = [request.id or "" for request in self.requests]
        own = {key: decisions[key] for key in ids if key in decisions}
        return replace(self, decisions=self.decisions | own)

    def pending(self, agent_id: str) -> tuple[ApprovalRequest, ...]:
        return tuple(
            ApprovalRequest(
                id=request.id or "",
                agent_id=agent_id,
                tool_name=call.name or "",
                arguments=arguments_of(call),
            )
            for request in self.undecided
            if (call := request.function_call) is not None
        )


NEW_TURN = OpenTurn()


@dataclass(frozen=True)
class Cursor:
    """The turn that comes next, or that is under way."""

    node_id: str
    """Differs from `agent_id` where one agent holds two stages of a pipeline."""
    agent_id: str
    prompt: tuple[Message, ...]
    """The messages that began the run."""
    open_turn: OpenTurn = NEW_TURN
    awaits_conditions: bool = False
    """The turn is over, but the stop conditions have not been asked about it yet."""

    def open_turns(self) -> Iterator[tuple[str, OpenTurn]]:
        yield self.agent_id, self.open_turn

    def abandoned_messages(self) -> list[Message]:
        """The open turn as a later run must see it: with the tools that ran, and none waiting."""
        messages = list(self.open_turn.messages)
        refusals = [
            Content.from_function_result(call.call_id or "", result=_NOT_RUN)
            for call in unanswered_calls(messages)
        ]
        if refusals:
            messages.append(Message("tool", refusals, author_name=self.agent_id))
        return messages

    def to_dict(self, keep: codec.FieldFilter = codec.is_stored) -> dict[str, Any]:
        stored = _StoredCursor(self.node_id, self.agent_id, self.prompt, self.awaits_conditions)
        return {**codec.dump(stored), **codec.dump(self.open_turn, keep)}

    @classmethod
    def from_dict(cls, data: object) -> Self:
        stored, open_turn = codec.load(_StoredCursor, data), codec.load(OpenTurn, data)
        return cls(stored.seat, stored.agent_id, stored.prompt, open_turn, stored.awaits_verdict)


@dataclass(frozen=True)
class _StoredCursor:
    """The keys of a stored cursor. Those of its open turn stand beside them."""

    seat: str
    agent_id: str
    prompt: tuple[StoredMessage, ...]
    awaits_verdict: StrictBool
