"""Sends an answer to a waiting run, and finds out whether it won.

An answer is one signal, so it is stored and delivered in one step, with or without a worker. The
run takes the first valid answer in its history and ignores the rest. A client applies the same
rule to the same history, so the two always agree on the winner.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowHandle
from temporalio.common import RawValue
from temporalio.converter import WorkflowSerializationContext

from ..runtime.arguments import check_decisions
from . import wire


class Answer(NamedTuple):
    """An answer in a run's history."""

    content: Any
    """Any JSON."""
    id: bytes | None
    """Tells equal answers apart. An answer from a client of format 1 has none."""


def check_answer(pending_ids: Sequence[str], content: object) -> None:
    """Raise `ValueError` for an answer that does not count. Runs and clients share this rule."""
    if not pending_ids:
        raise ValueError("No approval is pending.")
    if not isinstance(content, Mapping):
        raise ValueError("An answer must map approval ids to decisions.")
    check_decisions(pending_ids, content)


async def send_answer(handle: WorkflowHandle[Any, Any], content: object) -> bytes:
    """Store the answer in the run's history, and return its id. It may still have lost."""
    answer_id = uuid4().hex.encode()
    # The id is metadata, so that a worker of format 1 can read the answer too.
    metadata = {"encoding": b"json/plain", wire.ANSWER_ID: answer_id}
    await handle.signal(
        wire.DECIDE, RawValue(Payload(metadata=metadata, data=wire.encode(content)))
    )
    return answer_id


async def winning_answer(
    client: Client, handle: WorkflowHandle[Any, Any], pending_ids: Sequence[str], *, wait: bool
) -> Answer | None:
    """The first valid answer to these requests. None if the run takes none.

    While a worker holds a task of the run, Temporal keeps new signals out of the history. They
    appear, in order, when the task ends or times out. `wait` waits for that.
    """
    context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=handle.id)
    converter = client.data_converter.with_context(context)
    async for event in handle.fetch_history_events(wait_new_event=wait):
        if event.HasField("workflow_execution_cancel_requested_event_attributes"):
            break
        if len(payloads := _answer_payloads(event)) != 1:
            continue
        (raw,) = await converter.decode(payloads, [RawValue])
        content = converter.payload_converter.from_payload(raw.payload)
        try:
            check_answer(pending_ids, content)
        except ValueError:
            continue
        return Answer(content, raw.payload.metadata.get(wire.ANSWER_ID))
    return None


def _answer_payloads(event: HistoryEvent) -> list[Payload]:
    signal = event.workflow_execution_signaled_event_attributes
    if signal.signal_name == wire.DECIDE:
        return list(signal.input.payloads)
    # A client of format 1 answers with an update.
    update = event.workflow_execution_update_accepted_event_attributes.accepted_request.input
    return list(update.args.payloads) if update.name == wire.DECIDE else []
