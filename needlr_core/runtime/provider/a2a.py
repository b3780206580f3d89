"""What a stage that is an `A2AAgent` is sent, and which of its replies can be trusted."""

from collections.abc import Mapping, Sequence
from typing import Any

from agent_framework import AgentResponse, AgentSession, Content, Message

from ...errors import IncompleteReplyError
from .fitting import encodable

_COMPLETED = 3
# The other values of the protocol's `TaskState`.
_UNFINISHED = {
    1: "has not started",
    2: "is still working",
    4: "failed",
    5: "was cancelled",
    6: "needs input, which a stage cannot wait for",
    7: "was rejected",
    8: "needs authentication",
}


def is_a2a(agent: object) -> bool:
    return getattr(agent, "AGENT_PROVIDER_NAME", None) == "A2A"


def as_one_message(messages: Sequence[Message], agent_id: str) -> Message:
    """Join the conversation into one message, as an `A2AAgent` sends only its last one."""
    contents: list[Content] = []
    for message in messages:
        if text := encodable(message.text):
            text = f"{agent_id}: {text}" if message.role == "assistant" else text
            if contents and contents[-1].type == "text":
                text = f"{contents.pop().text}\n\n{text}"
            contents.append(Content.from_text(text))
        contents += (
            part for part in message.contents if part.type in ("data", "uri", "hosted_file")
        )
    return Message("user", contents, additional_properties=messages[-1].additional_properties)


def check_task(response: AgentResponse[Any], session: AgentSession | None) -> None:
    """Raise `IncompleteReplyError` if the agent answered with a task that is not completed."""
    state = _task_state(response, session)
    if state not in (None, _COMPLETED):
        problem = _UNFINISHED.get(state, "is in an unknown state")
        raise IncompleteReplyError(f"The remote agent's task {problem}.")


def _task_state(response: AgentResponse[Any], session: AgentSession | None) -> Any:
    if session and isinstance(remote := session.service_session_id, Mapping):
        return remote.get("task_state")
    # The session stays empty if the server names no context.
    events = response.raw_representation
    events = events if isinstance(events, list) else [events]
    states = [event.status.state for event in events if hasattr(event, "status")]
    return states[-1] if states else None
