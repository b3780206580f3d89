"""Runs workflows durably across machines, on Temporal. Needs the `temporal` extra."""

from importlib.util import find_spec

if find_spec("temporalio") is None:
    raise ModuleNotFoundError(
        "needlr_core.temporal needs temporalio: install the `temporal` extra.", name="temporalio"
    )

from ..runtime.turns.idempotency import idempotency_key
from .client import DurableRun, get_run, start_workflow
from .wire import DurabilityError
from .worker import create_replayer, create_worker
from .worker_setup import CallPolicy

__all__ = [
    "CallPolicy",
    "DurabilityError",
    "DurableRun",
    "create_replayer",
    "create_worker",
    "get_run",
    "idempotency_key",
    "start_workflow",
]
