"""Where a run stands. This is all that a turn needs, so a run can go on anywhere."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from agent_framework import Content, Message

from ...records import NO_USAGE, ApprovalRequest, Usage
from ..messages import arguments_of


class OpenTurn(NamedTuple):
    """The part of a turn that is done, while the rest waits for approval or a retry."""

    messages: tuple[Message, ...] = ()
    usage: Usage = NO_USAGE
    # The ids of the tool calls that a person refused.
    denied: tuple[str, ...] = ()
    # Agent Framework's approval requests, and the session that alone can honour their answers.
    requests: tuple[Content, ...] = ()
    session: Mapping[str, Any] | None = None
    decisions: Mapping[str, bool] = {}

    @property
    def undecided(self) -> list[Content]:
        return [request for request in self.requests if request.id not in self.decisions]

    def deciding(self, decisions: Mapping[str, bool]) -> "OpenTurn":
        return self._replace(decisions={**self.decisions, **decisions})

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


class Cursor(NamedTuple):
    """What comes next in an unfinished run."""

    # A place in the workflow; one agent may hold two stages of a pipeline.
    node_id: str
    agent_id: str
    # The message that began the run.
    prompt: tuple[Message, ...]
    open_turn: OpenTurn = OpenTurn()
    # The node_id's turn is over, but the conditions have not given their answer.
    awaits_conditions: bool = False
