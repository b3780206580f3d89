"""What goes into a Temporal history. Old histories must replay, so these names never change."""

import json
from collections.abc import Mapping
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from ..errors import NeedlrError, check_format
from ..records import StopReason
from ..runtime.result import WorkflowResult, dump_result

FORMAT = 1

WORKFLOW = "needlr.run"
MODEL_CALL = "needlr.model"
TOOL_CALL = "needlr.tool"
DECIDE = "needlr.decide"
PENDING = "needlr.pending"
RUN_FAILED = "WorkflowRunError"
# The type of an activity's failure that ends the run, where a tool's own is shown to the model.
FATAL = "DurabilityError"
# The detail that tells what a call raised from what Temporal says of a worker that shut down.
RAISED = "raised"

# Temporal's default is 2 MiB. A larger payload does not fail a run: it stalls it.
MAX_PAYLOAD = 1_900_000

# The result of a failed run of which nothing more is known.
NO_RESULT = WorkflowResult(turns=(), history=(), stop_reason=StopReason.FAILED)

Data = Mapping[str, Any]


class DurabilityError(NeedlrError):
    """Something cannot run on Temporal, or does not fit its limits."""


def pack(data: Data, what: str) -> RawValue:
    """As JSON made here, so that its size is known and no data converter reorders it."""
    encoded = encode({"format": FORMAT, **data})
    check_size(len(encoded), what)
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=encoded))


def check_size(size: int, what: str) -> None:
    if size > MAX_PAYLOAD:
        raise DurabilityError(
            f"{what} needs {size:,} bytes, and the limit for a payload on Temporal is "
            f"{MAX_PAYLOAD:,}. Keep large data elsewhere, and pass a reference to it."
        )


def unpack(data: object) -> Data:
    return check_format(data, "Temporal payload", FORMAT)


def encode(data: object) -> bytes:
    text = json.dumps(data, default=str, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")  # Which for a lone surrogate is JSON's escape.


def is_json(value: object) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def stored(result: WorkflowResult) -> Data:
    """Without `text`, which only repeats a turn."""
    return {key: value for key, value in dump_result(result).items() if key != "text"}


def opening_size(request: Data) -> int:
    """The bytes that a run's result starts with. For a retry, it holds the message twice."""
    messages, previous = request["messages"], request["previous"]
    return len(
        encode([messages, messages, previous and previous["history"]] if messages else previous)
    )
