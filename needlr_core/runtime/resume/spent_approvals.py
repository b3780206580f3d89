"""Lets each approval run its tool once, however often its paused result is continued."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...errors import ConflictError
from ..state.cursor import Cursor, Ledger, OpenTurn
from ..state.messages import unanswered_calls
from ..state.waiting import all_open_turns

MAX_SPENT = 100_000
"""How many ids a factory remembers. It forgets the oldest first."""


class SpentApprovals:
    """The approvals that the workflows of one factory have used, or are using now."""

    def __init__(self) -> None:
        self._spent: OrderedDict[str, None] = OrderedDict()
        self._lock = threading.RLock()

    def check(self, cursor: Cursor | Ledger | None) -> None:
        """Raise `ConflictError` if another run has used an approval of this stopped run."""
        with self._lock:
            for agent_id, turn in all_open_turns(cursor):
                if any(key in self._spent for key in self._keys_of(turn)):
                    raise ConflictError(
                        f"That result was already continued, with an approved call of {agent_id}. "
                        "Go on from the newer result, so that the call is not made twice."
                    )

    @contextmanager
    def spending(
        self, cursor: Cursor | Ledger, latest: Callable[[], Cursor | Ledger | None]
    ) -> Iterator[None]:
        """Take the approvals for one run, and at its end give back those that it did not use.

        Args:
            cursor: Where the run starts, with its decisions.
            latest: Returns where the run stands. With None, all count as used.
        """
        with self._lock:
            self.check(cursor)
            taken = self._usable_keys(cursor)
            self._spent.update(dict.fromkeys(taken))
            while len(self._spent) > MAX_SPENT:
                self._spent.popitem(last=False)
        try:
            yield
        finally:
            if taken:
                last = latest()
                with self._lock:
                    for key in taken & self._usable_keys(last):
                        self._spent.pop(key, None)

    def _usable_keys(self, cursor: Cursor | Ledger | None) -> set[str]:
        turns = (turn for _, turn in all_open_turns(cursor) if _lets_a_call_run(turn))
        return {key for turn in turns for key in self._keys_of(turn)}

    def _keys_of(self, turn: OpenTurn) -> list[str]:
        """The ids of its requests, or of approved calls that a limit then held back."""
        if turn.requests:
            return [request.id for request in turn.requests if request.id]
        held = unanswered_calls(turn.messages) if turn.is_cleared else ()
        return [f"held {call.id}" for call in held if call.id in self._spent]


def _lets_a_call_run(turn: OpenTurn) -> bool:
    """Even a denial does, if it frees a call of the same reply that was approved earlier."""
    if turn.undecided:
        return False
    calls = (call.id or "" for call in unanswered_calls(turn.messages))
    return any(turn.decisions.values()) or any(
        call_id not in turn.decisions and call_id not in turn.denied for call_id in calls
    )
