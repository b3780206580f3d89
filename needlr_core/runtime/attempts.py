"""One try at a turn, whoever takes it."""

from collections.abc import Iterable
from typing import Protocol

from agent_framework import Message

from ..records import StoppedBy, StopReason, Turn
from .agent.middleware import GuardStopError
from .ending import Stop
from .state.cursor import OpenTurn


class Attempt(Protocol):
    """Takes a turn from where its open turn stands."""

    @property
    def progress(self) -> OpenTurn:
        """What the turn has done. It is right however `run` ends, even if it is cancelled."""

    @property
    def prompt(self) -> Iterable[Message | str]:
        """What a model was sent. No error may quote it."""

    async def run(self) -> Turn | None:
        """Return the finished turn, or None if it waits for a person."""


async def run_attempt(agent_id: str, attempt: Attempt) -> Turn | Stop:
    try:
        return await attempt.run() or Stop(StopReason.AWAITING_APPROVAL)
    except GuardStopError as guard:
        return Stop(StopReason.CONDITION, StoppedBy(agent_id=agent_id, condition=str(guard)))
    except Exception as error:
        return Stop.failed(agent_id, error, attempt.prompt)
