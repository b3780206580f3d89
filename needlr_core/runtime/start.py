"""Turns the arguments of a run into its first `RunState`, or refuses them."""

from collections.abc import Mapping, Sequence
from typing import Any

from agent_framework import Content, Message

from ..records import StopReason
from .messages import unanswered_calls, without_approvals
from .result import WorkflowResult
from .routing import Routing
from .state.cursor import Cursor
from .state.run_state import RunState
from .state.transcript import entries_of

MessageInput = str | Message | Sequence[str | Message]

_RESERVED_KWARGS = ("session", "conversation_id", "middleware")
_NOT_RUN = "Error: the call was not approved, so it was not made."


def check_arguments(
    message: MessageInput | None,
    previous: WorkflowResult | None,
    decisions: Mapping[str, bool] | None,
    tool_kwargs: Mapping[str, Any] | None,
) -> tuple[Message, ...]:
    """Check what can be checked without the workflow. Returns the new messages, if any."""
    if previous is not None and not isinstance(previous, WorkflowResult):
        raise TypeError(
            f"previous must be a WorkflowResult, not {type(previous).__name__}; "
            "WorkflowResult.from_json() reads a stored one"
        )
    for name, given in (("decisions", decisions), ("function_invocation_kwargs", tool_kwargs)):
        if not isinstance(given, Mapping | None):
            raise TypeError(f"{name} must be a dict, not a {type(given).__name__}")
    if reserved := [key for key in _RESERVED_KWARGS if key in (tool_kwargs or {})]:
        raise ValueError(
            f"Agent Framework keeps {reserved} for itself; "
            "use other keys in function_invocation_kwargs."
        )
    if message is not None:
        if decisions is not None:
            raise ValueError(
                "Give either a message or decisions. A message denies what is pending."
            )
        return _messages(message)
    if previous is None:
        raise ValueError("Nothing to do: give a message, or a previous result to go on from.")
    if previous._cursor is None:
        raise ValueError(
            f"Nothing to do: that run is over ({previous.stop_reason}). Give a message."
        )
    check_decisions([request.id for request in previous.pending], decisions or {})
    return ()


def check_decisions(pending_ids: Sequence[str], decisions: Mapping[str, bool]) -> None:
    if unknown := [key for key in decisions if key not in pending_ids]:
        raise ValueError(f"Unknown approval ids {unknown}; the pending ones are {pending_ids}.")
    if missing := [key for key in pending_ids if key not in decisions]:
        raise ValueError(f"Decisions are missing for the approval ids {missing}.")
    # Only a real bool is accepted, because the string "no" would count as true.
    if unclear := [key for key, value in decisions.items() if not isinstance(value, bool)]:
        raise ValueError(f"The decisions for {unclear} must be True or False.")


def start_run(
    routing: Routing,
    prompt: tuple[Message, ...],
    previous: WorkflowResult | None,
    decisions: Mapping[str, bool] | None,
) -> RunState:
    """Start a run on `prompt`, or with none, go on with the unfinished run of `previous`."""
    if previous is not None and not prompt:
        return _resume(routing, previous, decisions or {})
    history = () if previous is None else (*previous.history, *abandoned_turn(previous._cursor))
    node_id = routing.opening_node(None if previous is None else _current_agent(previous))
    return RunState(
        entries_of((*history, *prompt)), (), Cursor(node_id, routing.nodes[node_id], prompt)
    )


def start_plain_run(routing: Routing, messages: tuple[Message, ...]) -> RunState:
    """Start a `workflow.run`. From `as_agent()`, the messages may begin with earlier turns."""
    entries = entries_of(messages)
    spoken = [position for position, entry in enumerate(entries) if entry.speaker]
    node_id = routing.opening_node(entries[spoken[-1]].speaker if spoken else None)
    prompt = messages[spoken[-1] + 1 :] if spoken else ()
    return RunState(entries, (), Cursor(node_id, routing.nodes[node_id], prompt or messages))


def _resume(routing: Routing, previous: WorkflowResult, decisions: Mapping[str, bool]) -> RunState:
    cursor = previous._cursor
    assert cursor is not None, "check_arguments refuses a finished run"
    needed = {cursor.agent_id, _current_agent(previous)}
    if routing.nodes.get(cursor.node_id) != cursor.agent_id or needed - {*routing.nodes.values()}:
        raise ValueError(
            f"That run stopped at {cursor.node_id}, and cannot go on in a workflow of "
            f"{', '.join(routing.nodes)}. Use the workflow that it ran on, or give a new message."
        )
    state = RunState(entries_of(previous.history), previous.turns, cursor)
    return state.with_open_turn(cursor.open_turn.with_decisions(decisions))


def _current_agent(previous: WorkflowResult) -> str | None:
    """The agent that had the conversation when the run stopped."""
    cursor = previous._cursor
    if cursor is not None and not cursor.awaits_conditions:
        return cursor.agent_id
    if previous.stop_reason is StopReason.CONDITION and previous.stopped_by:
        return previous.stopped_by.agent_id
    if not previous.turns:
        return None
    return previous.turns[-1].handoff_to or previous.turns[-1].agent_id


def abandoned_turn(cursor: Cursor | None) -> list[Message]:
    """The messages of a turn that a new message cut short. They show the tools that ran."""
    if cursor is None:
        return []
    messages = list(cursor.open_turn.messages)
    refusals = [
        Content.from_function_result(call.call_id or "", result=_NOT_RUN)
        for call in unanswered_calls(messages)
    ]
    if refusals:
        messages.append(Message("tool", refusals, author_name=cursor.agent_id))
    return messages


def _messages(message: MessageInput) -> tuple[Message, ...]:
    items = message if isinstance(message, Sequence) and not isinstance(message, str) else [message]
    for item in items:
        if not isinstance(item, str | Message):
            raise TypeError(f"A message must be a str or a Message, not {type(item).__name__}")
    messages = without_approvals(
        Message("user", [item]) if isinstance(item, str) else item for item in items
    )
    if dangling := [call.name for call in unanswered_calls(messages)]:
        raise ValueError(f"The messages call the tools {dangling}, but hold no result for them.")
    if not (kept := tuple(each for each in messages if not _is_blank(each))):
        raise ValueError("The message is blank.")
    return kept


def _is_blank(message: Message) -> bool:
    return all(each.type == "text" and not (each.text or "").strip() for each in message.contents)
