"""Keeps a run within Temporal's limits: on calls at once, on its history and on its result."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from temporalio import workflow

from ..runtime.turns.behaviours import behaviours_of
from . import wire
from .payloads import RunRequest
from .wire import DurabilityError

# Temporal ends a run at 50 MiB or 51,200 events. The rest is room for the last call and the result.
MAX_HISTORY_BYTES = 45_000_000
MAX_HISTORY_EVENTS = 48_000
# Calls that are scheduled together go to the server in one gRPC message, of 4 MiB at most.
MAX_BATCH_BYTES = 3_800_000
# Temporal allows 2,000 pending activities. A cancelled one counts until its worker notices.
MAX_PENDING_CALLS = 500

# What a result holds about one visit, apart from its texts: ids, times, usage and edges.
_VISIT_BYTES = 700
SHORTEST_TIMER_SECONDS = 0.001


class CallGate:
    """Lets calls start in the order in which they came, as soon as Temporal can take them."""

    def __init__(self, run: RunRequest) -> None:
        self._waits = behaviours_of(run["format"]).waits_for_room
        self._line = asyncio.Lock()
        self._pending = 0
        self.is_history_full = False
        # The calls of one batch are scheduled while the history has the same length.
        self._batch_history_length = 0
        self._batch_bytes = 0

    @asynccontextmanager
    async def admitted(self, size: int, call_id: str) -> AsyncIterator[None]:
        """Wait for room. The call counts as pending until the block ends."""
        if self._waits:
            async with self._line:
                await self._wait_for_room(size)
        batch_bytes = self._current_batch_bytes() + size
        self._check_history(batch_bytes if self._waits else size)
        self._batch_bytes = batch_bytes
        if batch_bytes > MAX_BATCH_BYTES:
            raise DurabilityError(
                f"With {call_id}, the calls made at once have {batch_bytes:,} bytes, and "
                f"the limit on Temporal is {MAX_BATCH_BYTES:,}. Keep large data elsewhere."
            )
        self._pending += 1
        try:
            yield
        finally:
            self._pending -= 1

    async def _wait_for_room(self, size: int) -> None:
        if self._pending >= MAX_PENDING_CALLS:
            await workflow.wait_condition(lambda: self._pending < MAX_PENDING_CALLS)
        while self._current_batch_bytes() + size > MAX_BATCH_BYTES:
            # A timer sends the batch and starts the next, however long the calls in it take.
            await asyncio.sleep(SHORTEST_TIMER_SECONDS)

    def _current_batch_bytes(self) -> int:
        history_length = workflow.info().get_current_history_length()
        if history_length != self._batch_history_length:
            self._batch_history_length, self._batch_bytes = history_length, 0
        return self._batch_bytes

    def _check_history(self, added: int) -> None:
        info = workflow.info()
        size, events = info.get_current_history_size() + added, info.get_current_history_length()
        if size > MAX_HISTORY_BYTES or events > MAX_HISTORY_EVENTS:
            self.is_history_full = True
            raise DurabilityError(
                f"The run's history has {size:,} bytes in {events:,} events, and the limits on "
                f"Temporal are {MAX_HISTORY_BYTES:,} and {MAX_HISTORY_EVENTS:,}. "
                "To go on, start a new run with previous=error.result."
            )


class ResultSize:
    """An estimate of the run's result if it failed now. That is its largest form."""

    def __init__(self, run: RunRequest) -> None:
        self._run = run
        self._bytes = wire.initial_result_size(run)
        self._visits = {""}
        self.overflow: str | None = None

    @property
    def room(self) -> int:
        """How many bytes may still be added."""
        return int(wire.MAX_PAYLOAD / wire.growth_of(self._run)) - self._bytes

    def before_call(self, visit: str, call_id: str) -> None:
        """Count a new visit, or refuse the call if the result is full.

        Other branches go on after a failure, and must not pay for replies that cannot be kept.
        """
        if self.overflow and behaviours_of(self._run["format"]).stops_calls_when_full:
            raise DurabilityError(self.overflow)
        if visit not in self._visits:
            self._visits.add(visit)
            self.add(_VISIT_BYTES, call_id)

    def add(self, size: int, call_id: str) -> None:
        """Count a reply, or refuse it if it does not fit. A refused reply takes no room."""
        try:
            what = f"With the answer to {call_id}, the run's result"
            wire.check_size(self._bytes + size, what, self._run)
        except DurabilityError as error:
            self.overflow = self.overflow or str(error)
            raise
        self._bytes += size
