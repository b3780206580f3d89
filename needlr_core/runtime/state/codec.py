"""The stored form of a run: versioned plain data, shared by result JSON and checkpoints."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, TypeVar

from agent_framework import Content, Message
from agent_framework.exceptions import AgentFrameworkException

from ...errors import FormatError, check_format
from ...records import ApprovalRequest, StoppedBy, ToolCall, Turn, Usage
from .cursor import Cursor, OpenTurn

FORMAT = 1

T = TypeVar("T")
Data = Mapping[str, Any]


@contextmanager
def reading(data: object, what: str) -> Iterator[Data]:
    """Check the version, and turn any fault in the data into a `FormatError`."""
    checked = check_format(data, what, FORMAT)
    try:
        yield checked
    except (AgentFrameworkException, AttributeError, KeyError, TypeError, ValueError) as error:
        raise FormatError(f"This {what} is damaged: {error}") from error


def field(data: Data, key: str, kind: type[T]) -> T:
    if not isinstance(data, Mapping) or key not in data:
        raise ValueError(f"{key!r} is missing")
    value = data[key]
    if not isinstance(value, kind):
        raise ValueError(f"{key!r} must be {kind.__name__}, not {type(value).__name__}")
    return value


def optional(data: Data, key: str, kind: type[T]) -> T | None:
    return None if field(data, key, object) is None else field(data, key, kind)


def dump_turn(turn: Turn) -> dict[str, Any]:
    return {**asdict(turn), "tool_calls": list(map(asdict, turn.tool_calls))}


def load_turns(data: Data) -> tuple[Turn, ...]:
    return tuple(
        Turn(
            agent_id=field(turn, "agent_id", str),
            text=field(turn, "text", str),
            tool_calls=tuple(map(_load_tool_call, field(turn, "tool_calls", list))),
            handoff_to=optional(turn, "handoff_to", str),
            usage=load_usage(turn),
        )
        for turn in field(data, "turns", list)
    )


def _load_tool_call(data: Data) -> ToolCall:
    return ToolCall(
        name=field(data, "name", str),
        arguments=field(data, "arguments", dict),
        result=field(data, "result", str),
    )


def load_usage(data: Data) -> Usage:
    usage = field(data, "usage", dict)
    return Usage(
        input_tokens=field(usage, "input_tokens", int),
        output_tokens=field(usage, "output_tokens", int),
        total_tokens=field(usage, "total_tokens", int),
    )


def load_stopped_by(data: Data) -> StoppedBy:
    return StoppedBy(agent_id=field(data, "agent_id", str), condition=field(data, "condition", str))


def load_request(data: Data) -> ApprovalRequest:
    return ApprovalRequest(
        id=field(data, "id", str),
        agent_id=field(data, "agent_id", str),
        tool_name=field(data, "tool_name", str),
        arguments=field(data, "arguments", dict),
    )


def load_messages(data: Data, key: str) -> tuple[Message, ...]:
    messages = field(data, key, list)
    for message in messages:
        field(message, "role", str)
        field(message, "contents", list)
    return tuple(map(Message.from_dict, messages))


def dump_cursor(cursor: Cursor) -> dict[str, Any]:
    turn = cursor.open_turn
    return {
        "seat": cursor.node_id,
        "agent_id": cursor.agent_id,
        "prompt": [message.to_dict() for message in cursor.prompt],
        "awaits_verdict": cursor.awaits_conditions,
        "messages": [message.to_dict() for message in turn.messages],
        "usage": asdict(turn.usage),
        "denied": list(turn.denied),
        "requests": [request.to_dict() for request in turn.requests],
        "session": turn.session,
        "decisions": dict(turn.decisions),
    }


def load_cursor(data: Data) -> Cursor:
    decisions = field(data, "decisions", dict)
    open_turn = OpenTurn(
        messages=load_messages(data, "messages"),
        usage=load_usage(data),
        denied=tuple(field(data, "denied", list)),
        requests=tuple(map(Content.from_dict, field(data, "requests", list))),
        session=optional(data, "session", dict),
        decisions={key: field(decisions, key, bool) for key in decisions},
    )
    if open_turn.requests and open_turn.session is None:
        raise ValueError("it has approval requests, but no 'session'")
    return Cursor(
        node_id=field(data, "seat", str),
        agent_id=field(data, "agent_id", str),
        prompt=load_messages(data, "prompt"),
        open_turn=open_turn,
        awaits_conditions=field(data, "awaits_verdict", bool),
    )
