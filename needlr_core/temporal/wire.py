"""The names and the encoding in a Temporal history. The names never change, so old ones replay."""

import json
import os
from base64 import b85encode
from collections.abc import Mapping
from typing import TypeVar, cast

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.converter import DataConverter

from ..errors import ConflictError, NeedlrError, RefusedError, WorkflowChangedError, check_format
from ..records import StopReason
from ..runtime.result import WorkflowResult, dump_result
from .payloads import Header, RunRequest, Serialized

# `Behaviours` says how the runs of each format differ.
FORMAT = 3

WORKFLOW = "needlr.run"
MODEL_CALL = "needlr.model"
TOOL_CALL = "needlr.tool"
FUNCTION_CALL = "needlr.function"
GUARD_CALL = "needlr.guard"
DECIDE = "needlr.decide"
ANSWER_ID = "needlr.answer"
PENDING = "needlr.pending"
QUESTIONS = "needlr.questions"
VERDICT = "needlr.verdict"
ROOM = "needlr.room"
NOT_STARTED = {
    error.__name__: error for error in (RefusedError, ConflictError, WorkflowChangedError)
}
"""The errors of a run that did nothing, by failure type. Its client raises them as they are."""
RUN_FAILED = "WorkflowRunError"
LOST = "needlr.InvalidOutput."
"""A prefix of a failure's type. It says that the error came after the function had returned."""
# An activity failure of this type ends the run. Any other failure of a tool is shown to the model.
FATAL = "DurabilityError"
# The detail that marks a failure as raised by the call itself. Temporal reports a worker's
# shutdown with the same class of error, but without this detail.
RAISED = "raised"
# A second detail: the provider may have billed an attempt at this model call.
MAYBE_BILLED = "maybe billed"

# Temporal's default limit is 2 MiB. A larger payload would stall the run instead of failing it.
MAX_PAYLOAD = 1_900_000
_SAMPLE_BYTES = 50_000
# A result repeats an answer most often if it is typed, and goes to a delegation in a graph.
_ANSWER_COPIES = 8

# The result of a failed run when nothing else is known about it.
NO_RESULT = WorkflowResult(turns=(), history=(), stop_reason=StopReason.FAILED)

PayloadT = TypeVar("PayloadT", bound=Mapping[str, object])


class DurabilityError(NeedlrError):
    """Something cannot run on Temporal, or does not fit its limits.

    `start_workflow` raises it for a message that is too large. During a run it ends the run, and
    `DurableRun.result` raises a `WorkflowRunError` with the same reason.
    """


def pack(data: Mapping[str, object], what: str, header: Header) -> RawValue:
    """Encode a payload with its run's header. `what` names it in the error if it is too large.

    Temporal's data converter is bypassed, so that the size is known and the keys keep their order.
    """
    encoded = encode({"format": header["format"], "growth": growth_of(header), **data})
    check_size(len(encoded), what, header)
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=encoded))


def check_size(size: int, what: str, header: Header) -> None:
    """Refuse a payload that is too large once the codec has made it larger."""
    growth = growth_of(header)
    if (stored := round(size * growth)) > MAX_PAYLOAD:
        with_codec = " after the payload codec" if growth > 1 else ""
        raise DurabilityError(
            f"{what} needs {stored:,} bytes{with_codec}, and the limit for a payload on Temporal "
            f"is {MAX_PAYLOAD:,}. Keep large data elsewhere, and pass a reference to it."
        )


async def measure_growth(converter: DataConverter) -> float:
    """How many times larger the converter's codec makes a payload. At least 1.

    Workflow code cannot call a codec, so the client measures it once, on text that hardly
    compresses.
    """
    if converter.payload_codec is None:
        return 1
    sample = encode(b85encode(os.urandom(_SAMPLE_BYTES)).decode())
    plain = Payload(metadata={"encoding": b"json/plain"}, data=sample)
    encoded = await converter.payload_codec.encode([plain])
    return max(1, round(sum(payload.ByteSize() for payload in encoded) / len(sample), 2))


def growth_of(header: Header) -> float:
    return header.get("growth", 1)


def unpack(data: object, shape: type[PayloadT]) -> PayloadT:
    """Return a decoded payload as `shape`. Only its format number is checked."""
    return cast(PayloadT, check_format(data, "Temporal payload", FORMAT))


def encode(data: object) -> bytes:
    text = json.dumps(data, default=str, ensure_ascii=False, separators=(",", ":"))
    # UTF-8 cannot hold a lone surrogate. Its backslash form is also a valid JSON escape.
    return text.encode(errors="backslashreplace")


def is_json(value: object) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def serialize_result(result: WorkflowResult) -> Serialized:
    """The stored form of a result, without `text`: that repeats a turn, and space is short."""
    return {key: value for key, value in dump_result(result).items() if key != "text"}


def size_in_result(content: Mapping[str, object]) -> int:
    """The most bytes that these stored decisions and answers add to a run's result."""
    said = (answer for answer in content.values() if not isinstance(answer, bool))
    return _ANSWER_COPIES * sum(len(encode(answer)) for answer in said)


def initial_result_size(request: RunRequest) -> int:
    """The bytes in a run's result before any call is made.

    New messages count twice: a result holds them in its history, and again for a retry of the turn.
    """
    messages, previous = request["messages"], request["previous"]
    held = [messages, messages, previous and previous["history"]] if messages else previous
    said = (request["decisions"] or {}) | (request.get("answers") or {})
    return len(encode(held)) + size_in_result(said)
