"""The names and the encoding in a Temporal history. They never change, so old ones replay."""

import json
from collections.abc import Mapping
from typing import TypeVar, cast

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from ..errors import NeedlrError, check_format
from ..records import StopReason
from ..runtime.result import WorkflowResult, dump_result
from .payloads import RunRequest, Serialized

FORMAT = 1

WORKFLOW = "needlr.run"
MODEL_CALL = "needlr.model"
TOOL_CALL = "needlr.tool"
DECIDE = "needlr.decide"
PENDING = "needlr.pending"
RUN_FAILED = "WorkflowRunError"
# An activity failure of this type ends the run. Any other failure of a tool is shown to the model.
FATAL = "DurabilityError"
# The detail that marks a failure as raised by the call itself. Temporal reports a worker's
# shutdown with the same class of error, but without this detail.
RAISED = "raised"

# Temporal's default limit is 2 MiB. A larger payload would stall the run instead of failing it.
MAX_PAYLOAD = 1_900_000

# The result of a failed run when nothing else is known about it.
NO_RESULT = WorkflowResult(turns=(), history=(), stop_reason=StopReason.FAILED)

PayloadT = TypeVar("PayloadT", bound=Mapping[str, object])


class DurabilityError(NeedlrError):
    """Something cannot run on Temporal, or does not fit its limits.

    `start_workflow` raises it for a message that is too large. During a run it ends the run, and
    `DurableRun.result` raises a `WorkflowRunError` with the same reason.
    """


def pack(data: Mapping[str, object], what: str) -> RawValue:
    """Encode a payload with its format number. `what` names it in the error if it is too large.

    Temporal's data converter is bypassed, so that the size is known and the keys keep their order.
    """
    encoded = encode({"format": FORMAT, **data})
    check_size(len(encoded), what)
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=encoded))


def check_size(size: int, what: str) -> None:
    if size > MAX_PAYLOAD:
        raise DurabilityError(
            f"{what} needs {size:,} bytes, and the limit for a payload on Temporal is "
            f"{MAX_PAYLOAD:,}. Keep large data elsewhere, and pass a reference to it."
        )


def unpack(data: object, shape: type[PayloadT]) -> PayloadT:
    """Check a decoded payload's format number, which is what guarantees its shape."""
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


def initial_result_size(request: RunRequest) -> int:
    """The bytes in a run's result before any call is made.

    New messages count twice: a result holds them in its history, and again for a retry of the turn.
    """
    messages, previous = request["messages"], request["previous"]
    return len(
        encode([messages, messages, previous and previous["history"]] if messages else previous)
    )
