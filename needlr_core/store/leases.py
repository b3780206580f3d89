"""Keeps the claims of this process alive, from a thread that a blocked event loop cannot stop."""

import logging
import threading
from collections.abc import Callable
from typing import NamedTuple

from ..errors import NeedlrError
from .database import Connection, Database, Driver
from .schema import IS_CLAIMED

_logger = logging.getLogger(__name__)

_MAX_PAUSE = 1.0
"""The seconds between renewals, at most. A writer learns of a `cancel()` elsewhere that soon."""


class Claim(NamedTuple):
    key: str
    token: str
    on_loss: Callable[[], None]
    """May be called from any thread."""


class Leases:
    def __init__(self, driver: Driver, seconds: float) -> None:
        self.microseconds = round(seconds * 1_000_000)
        self._pause = min(seconds / 4, _MAX_PAUSE)
        self._database = Database(driver)  # Its own, so that a renewal never queues behind saves.
        self._claims: set[Claim] = set()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    def keep(self, claim: Claim) -> None:
        with self._changed:
            self._claims.add(claim)
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._renew_while_needed, name="needlr-leases", daemon=True
                )
                self._thread.start()

    def drop(self, claim: Claim) -> None:
        with self._changed:
            self._claims.discard(claim)

    def claims_on(self, key: str) -> list[Claim]:
        with self._changed:
            return [claim for claim in self._claims if claim.key == key]

    def report_loss(self, lost: list[Claim]) -> None:
        for claim in lost:
            self.drop(claim)
            claim.on_loss()

    def close(self) -> None:
        """End the thread now, unless a run still needs it."""
        with self._changed:
            thread = None if self._claims else self._thread
            self._changed.notify()
        if thread:
            thread.join(_MAX_PAUSE)
        self._database.close()

    def _renew_while_needed(self) -> None:
        while claims := self._claims_after_pause():
            try:
                lost = self._database.transact(lambda connection: self._renew(connection, claims))
            except NeedlrError as error:
                _logger.warning("Could not renew the leases, and will try again: %s", error)
                continue
            self.report_loss(lost)
        self._database.close()

    def _claims_after_pause(self) -> list[Claim]:
        with self._changed:
            if self._claims:
                self._changed.wait(self._pause)
            if not self._claims:
                self._thread = None
            return list(self._claims)

    def _renew(self, connection: Connection, claims: list[Claim]) -> list[Claim]:
        """Returns the claims that are lost."""
        renewal = (
            "UPDATE needlr_conversations SET lease_ends_at = {now} + ? "
            f"WHERE key = ? AND token = ? AND {IS_CLAIMED}"
        )
        return [
            claim
            for claim in claims
            if not connection.change(renewal, self.microseconds, claim.key, claim.token)
        ]
