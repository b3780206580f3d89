"""Answers to a waiting run: their JSON form, how they are sent, and which one wins.

An answer maps each id to a decision, or to a person's reply. An id says which of them it needs,
so an answer in a history can be judged long after its requests are gone.

An answer is one signal, so it is stored and delivered in one step, with or without a worker. The
run takes the first valid answer in its history and ignores the rest. A client applies the same
rule to the same history, so the two always agree on the winner.

Only a worker can judge an edit or a typed reply. For each of those, in order, the run writes its
verdict to the history, and a client waits for that.
"""

from collections import deque
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import uuid4

from pydantic_core import to_jsonable_python
from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowHandle
from temporalio.common import RawValue
from temporalio.converter import WorkflowSerializationContext

from ..controls import Approve, Decision, Deny
from ..errors import RefusedError
from ..runtime.run.arguments import check_answers, check_decisions
from ..runtime.turns.person import Person
from ..runtime.values.value_type import text_of_answer
from . import wire
from .payloads import Verdict

# How the id of a question begins. That of an approval has only hex digits.
TEXT_QUESTION = "text-"
TYPED_QUESTION = "typed-"


def store_decisions(decisions: Mapping[str, Decision]) -> dict[str, Any]:
    return {key: _store_decision(key, decision) for key, decision in decisions.items()}


def load_decisions(stored: Mapping[str, Any]) -> dict[str, Decision]:
    """Read stored decisions. Any other value stays as it is, for `check_decisions` to refuse."""
    return {key: _load_decision(value) for key, value in stored.items()}


def store_answers(answers: Mapping[str, object]) -> dict[str, Any]:
    return {key: _store_answer(key, answer) for key, answer in answers.items()}


def split(content: Mapping[str, Any]) -> tuple[dict[str, Decision], dict[str, object]]:
    """The decisions and the people's replies in an answer."""
    answers = {key: value for key, value in content.items() if _is_question(key)}
    return load_decisions({key: content[key] for key in content if key not in answers}), answers


def check_parts(
    ids: Iterable[str], decisions: Mapping[str, Decision], answers: Mapping[str, object]
) -> None:
    """Raise `ValueError` for every mistake that shows without the user's code."""
    if not (ids := list(ids)):
        raise ValueError("No approval is pending, and no question is open.")
    check_decisions([key for key in ids if not _is_question(key)], decisions)
    check_answers([key for key in ids if _is_question(key)], answers)
    for key, value in answers.items():
        if key.startswith(TEXT_QUESTION):
            try:
                Person(output_type=None).checked_answer(value)
            except ValueError as error:
                raise ValueError(f"The answer to {key} is not valid: {error}") from error


def check_content(ids: Collection[str], content: object) -> None:
    """Like `check_parts`, for an answer as it was sent."""
    if not isinstance(content, Mapping):
        raise ValueError("An answer must map approval ids to decisions.")
    check_parts(ids, *split(content))


def needs_verdict(content: Mapping[str, Any]) -> bool:
    """Whether only a worker can judge the answer, as it has the tools and the people's types."""
    decisions, answers = split(content)
    return any(
        isinstance(decision, Approve) and decision.arguments for decision in decisions.values()
    ) or any(key.startswith(TYPED_QUESTION) for key in answers)


def _is_question(key: str) -> bool:
    return key.startswith((TEXT_QUESTION, TYPED_QUESTION))


def _store_decision(key: str, decision: Decision) -> object:
    if isinstance(decision, Approve):
        return {"approve": _as_json(dict(decision.arguments), f"The arguments for {key}")}
    return {"deny": decision.reason} if isinstance(decision, Deny) else decision


def _store_answer(key: str, answer: object) -> object:
    if not key.startswith(TYPED_QUESTION):
        return _as_json(answer, f"The answer to {key}")
    try:  # As text, which can also hold bytes and infinite floats.
        return text_of_answer(answer)
    except ValueError as error:
        raise ValueError(f"The answer to {key} cannot be stored as JSON: {error}") from error


def _load_decision(stored: Any) -> Any:
    match stored:
        case {"approve": dict(arguments)}:
            return Approve(arguments=arguments)
        case {"deny": str(reason)}:
            return Deny(reason)
    return stored


def _as_json(value: object, what: str) -> Any:
    if isinstance(value, str):  # Pydantic refuses a lone surrogate.
        return value
    try:
        return to_jsonable_python(value, by_alias=True)
    except ValueError as error:
        raise ValueError(f"{what} cannot be stored as JSON: {error}") from error


class Answer(NamedTuple):
    """An answer in a run's history."""

    content: Any
    """Any JSON."""
    id: bytes | None
    """Tells equal answers apart. An answer from a client of format 1 has none."""
    refusal: ValueError | None = None
    """Why a worker did not take it. None for the winner."""


async def send_answer(handle: WorkflowHandle[Any, Any], content: object) -> bytes:
    """Store the answer in the run's history, and return its id. It may still have lost."""
    answer_id = uuid4().hex.encode()
    metadata = {"encoding": b"json/plain", wire.ANSWER_ID: answer_id}
    await handle.signal(
        wire.DECIDE, RawValue(Payload(metadata=metadata, data=wire.encode(content)))
    )
    return answer_id


async def judged_answers(
    client: Client, handle: WorkflowHandle[Any, Any], ids: Collection[str], *, wait: bool
) -> AsyncIterator[Answer]:
    """The answers to these ids that a worker refused, and then the winner, if there is one.

    While a worker holds a task of the run, Temporal keeps new signals out of the history. They
    appear, in order, when the task ends or times out. `wait` waits for that, and for verdicts.
    """
    context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=handle.id)
    converter = client.data_converter.with_context(context)
    line: deque[Answer] = deque()
    async for event in handle.fetch_history_events(wait_new_event=wait):
        if event.HasField("workflow_execution_cancel_requested_event_attributes"):
            return
        if len(payloads := _answer_payloads(event)) == 1:
            (raw,) = await converter.decode(payloads, [RawValue])
            content = converter.payload_converter.from_payload(raw.payload)
            with suppress(ValueError):
                check_content(ids, content)
                line.append(Answer(content, raw.payload.metadata.get(wire.ANSWER_ID)))
        memo = event.workflow_properties_modified_event_attributes.upserted_memo.fields
        if line and wire.VERDICT in memo:
            verdict: Verdict = (await converter.decode([memo[wire.VERDICT]]))[0]
            if verdict["refusal"] is None:
                yield line[0]
                return
            error_class = RefusedError if verdict.get("by_guard") else ValueError
            yield line.popleft()._replace(refusal=error_class(verdict["refusal"]))
        if line and not needs_verdict(line[0].content):
            yield line[0]
            return


def _answer_payloads(event: HistoryEvent) -> list[Payload]:
    signal = event.workflow_execution_signaled_event_attributes
    if signal.signal_name == wire.DECIDE:
        return list(signal.input.payloads)
    # A client of format 1 answers with an update.
    update = event.workflow_execution_update_accepted_event_attributes.accepted_request.input
    return list(update.args.payloads) if update.name == wire.DECIDE else []
