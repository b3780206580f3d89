"""Checks the arguments of a run, before anything is changed or paid for."""

from collections.abc import Mapping, Sequence
from typing import Any

from agent_framework import Message
from pydantic import BaseModel

from ...controls import Approve, Decision, Deny
from ...topology.rules import RESERVED_KEYS
from ..result import WorkflowResult
from ..state import codec
from ..state.messages import unanswered_calls, without_approvals
from ..state.waiting import pending_of
from ..values.value_type import text_of_model

MessageInput = str | Message | BaseModel | Sequence[str | Message | BaseModel]
"""All that a run can take as its message: text, a `Message`, a model, or a sequence of them."""


def check_arguments(
    message: MessageInput | None,
    previous: WorkflowResult | None = None,
    decisions: Mapping[str, Decision] | None = None,
    request_data: Mapping[str, Any] | None = None,
    answers: Mapping[str, object] | None = None,
) -> tuple[Message, ...]:
    """Check what can be checked without the workflow. Returns the new messages, if any."""
    if previous is not None and not isinstance(previous, WorkflowResult):
        raise TypeError(
            f"previous must be a WorkflowResult, not {type(previous).__name__}; "
            "WorkflowResult.from_json() reads a stored one"
        )
    check_mappings(decisions, request_data, answers)
    if message is not None:
        if decisions is not None:
            raise ValueError(
                "Give either a message or decisions. A message denies what is pending."
            )
        if answers is not None:
            raise ValueError("Give either a message or answers.")
        return _messages(message)
    if previous is None:
        raise ValueError("Nothing to do: give a message, or a previous result to go on from.")
    if previous._cursor is None:
        raise ValueError(
            f"Nothing to do: that run is over ({previous.stop_reason}). Give a message."
        )
    check_decisions([request.id for request in previous.pending], decisions or {})
    check_answers([question.id for question in previous.questions], answers or {})
    _check_unedited(previous, decisions or {})
    return ()


def check_mappings(
    decisions: object, request_data: Mapping[str, Any] | None, answers: object
) -> None:
    _check_mapping("decisions", decisions)
    _check_mapping("answers", answers)
    check_request_keys(request_data)


def check_request_keys(request_data: Mapping[str, Any] | None) -> None:
    _check_mapping("function_invocation_kwargs", request_data)
    if reserved := [key for key in RESERVED_KEYS if key in (request_data or {})]:
        raise ValueError(
            f"Agent Framework keeps {reserved} for itself; "
            "use other keys in function_invocation_kwargs."
        )


def _check_mapping(name: str, given: object) -> None:
    if not isinstance(given, Mapping | None):
        raise TypeError(f"{name} must be a dict, not a {type(given).__name__}")


def check_decisions(pending_ids: Sequence[str], decisions: Mapping[str, Decision]) -> None:
    if unknown := [key for key in decisions if key not in pending_ids]:
        raise ValueError(f"Unknown approval ids {unknown}; the pending ones are {pending_ids}.")
    if missing := [key for key in pending_ids if key not in decisions]:
        raise ValueError(f"Decisions are missing for the approval ids {missing}.")
    # Only a real bool is accepted, because the string "no" would count as true.
    if unclear := [key for key, value in decisions.items() if not isinstance(value, Decision)]:
        raise ValueError(
            f"The decisions for {unclear} must be True or False, or an Approve or a Deny."
        )


def check_answers(question_ids: Sequence[str], answers: Mapping[str, object]) -> None:
    if unknown := [key for key in answers if key not in question_ids]:
        raise ValueError(f"Unknown question ids {unknown}; the open ones are {question_ids}.")
    if missing := [key for key in question_ids if key not in answers]:
        raise ValueError(f"Answers are missing for the question ids {missing}.")


def _check_unedited(previous: WorkflowResult, decisions: Mapping[str, Decision]) -> None:
    """Otherwise the tool would run with other arguments than those that were approved."""
    for shown, real in zip(previous.pending, pending_of(previous._cursor), strict=False):
        decision = decisions[shown.id]
        if decision is False or isinstance(decision, Deny):
            continue
        changes = decision.arguments if isinstance(decision, Approve) else {}
        if not codec.are_equal({**shown.arguments, **changes}, {**real.arguments, **changes}):
            raise ValueError(
                f"The arguments of the call to {real.tool_name!r} were edited in place, which does "
                "not change the call. Give the new ones with Approve(arguments={...})."
            )


def models_in(message: MessageInput | None) -> list[BaseModel]:
    return [item for item in _items(message) if isinstance(item, BaseModel)]


def _items(message: MessageInput | None) -> Sequence[Any]:
    return message if isinstance(message, Sequence) and not isinstance(message, str) else [message]


def _messages(message: MessageInput) -> tuple[Message, ...]:
    items = _items(message)
    for item in items:
        if not isinstance(item, str | Message | BaseModel):
            raise TypeError(
                f"A message must be a str or a Message, or a pydantic model, "
                f"not {type(item).__name__}"
            )
    messages = without_approvals(map(_as_message, items))
    if dangling := [call.name for call in unanswered_calls(messages)]:
        raise ValueError(f"The messages call the tools {dangling}, but hold no result for them.")
    if not (kept := tuple(message for message in messages if not _is_blank(message))):
        raise ValueError("The message is blank.")
    return kept


def _as_message(item: str | Message | BaseModel) -> Message:
    if isinstance(item, BaseModel):
        item = text_of_model(item)
    return Message("user", [item]) if isinstance(item, str) else item


def _is_blank(message: Message) -> bool:
    return all(part.type == "text" and not (part.text or "").strip() for part in message.contents)
