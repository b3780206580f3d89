"""Sends an answer to a waiting run, and finds out whether it won.

An answer is one signal, so it is stored and delivered in one step, with or without a worker. The
run takes the first valid answer in its history and ignores the rest. A client applies the same
rule to the same history, so the two always agree on the winner.

Only a worker can judge an edit or a typed reply. For each of those, in order, the run writes its
verdict to the history, and a client waits for that.
"""

from collections import deque
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import uuid4

from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowHandle
from temporalio.common import RawValue
from temporalio.converter import WorkflowSerializationContext

from ..errors import RefusedError
from . import wire
from .answer_format import check_content, needs_verdict
from .payloads import Verdict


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
    # The id is metadata, so that a worker of format 1 can read the answer too.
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
