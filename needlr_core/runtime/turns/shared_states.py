"""The shared states of a run, which one call at a time may change."""

import asyncio

from ..state.cursor import StoredStates


class SharedStates:
    """The states of one run, in all its branches and nested work."""

    def __init__(self, stored: StoredStates) -> None:
        self.stored = stored
        """It is replaced, and never changed in place."""
        self.lock = asyncio.Lock()


class StateLoan:
    """One call's hold on the states. Leaving its `with` block lets the next call have them.

    Call `keep` where the call is recorded, with no `await` between the two. A run that is saved
    at any moment then has both the change and the record, or neither.
    """

    def __init__(self, shared: SharedStates) -> None:
        self._shared = shared
        self._copy: StoredStates | None = None

    async def take(self) -> StoredStates:
        """Wait for the other calls, and return the states, for this call to update."""
        if self._copy is None:
            await self._shared.lock.acquire()
            self._copy = dict(self._shared.stored)
        return self._copy

    def keep(self) -> None:
        if self._copy is not None:
            self._shared.stored = dict(self._copy)

    def __enter__(self) -> "StateLoan":
        return self

    def __exit__(self, *_: object) -> None:
        if self._copy is not None:
            self._copy = None
            self._shared.lock.release()
