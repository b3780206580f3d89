"""Why a turn or a run goes no further."""

from collections.abc import Iterable
from typing import NamedTuple

from agent_framework import Message

from ..errors import NeedlrError
from ..records import StoppedBy, StopReason, Turn
from .provider.error_text import error_text

# Where several branches stop, the run stops for the first of these reasons.
_RANKS = [
    StopReason.REFUSED,
    StopReason.CONDITION,
    StopReason.FAILED,
    StopReason.LIMIT,
    StopReason.AWAITING_APPROVAL,
    StopReason.AWAITING_INPUT,
]
WAITING = (StopReason.AWAITING_APPROVAL, StopReason.AWAITING_INPUT)
RESUMABLE = (StopReason.FAILED, StopReason.LIMIT, *WAITING)
# These cancel all other work at once. Any other stop lets it go as far as it can.
ABRUPT = (StopReason.REFUSED, StopReason.CONDITION)


class Failure(NamedTuple):
    message: str
    error: BaseException


class Stop(NamedTuple):
    """The reason, with its details."""

    reason: StopReason
    stopped_by: StoppedBy | None = None
    failure: Failure | None = None
    ends_only_subworkflow: bool = False
    """A condition on a member of a subworkflow matched, so the run around it goes on."""
    after: Turn | None = None
    """The turn that a stop condition matched."""

    @classmethod
    def because(cls, reason: StopReason, agent_id: str, cause: str) -> "Stop":
        return cls(reason, StoppedBy(agent_id=agent_id, condition=cause))

    @classmethod
    def refused(cls, agent_id: str, refusal: Exception) -> "Stop":
        return cls.because(StopReason.REFUSED, agent_id, str(refusal))

    @classmethod
    def failed(
        cls,
        source: str,
        error: BaseException,
        prompt: Iterable[Message | str] = (),
        secret_holders: Iterable[object] = (),
    ) -> "Stop":
        text = error_text(error, prompt, secret_holders)
        message = f"{source} failed with {type(error).__name__}: {text}"
        return cls(StopReason.FAILED, failure=Failure(message, error))

    @classmethod
    def cancelled_from_outside(cls, source: str, error: BaseException) -> "Stop":
        failure = NeedlrError("one of its calls was cancelled by something outside the run")
        failure.__cause__ = error
        return cls.failed(source, failure)

    @classmethod
    def at_the_end(cls, turns: Iterable[Turn]) -> "Stop":
        """`COMPLETED`, unless one of the turns makes the run incomplete."""
        for turn in turns:
            if turn._incomplete:
                return cls.because(StopReason.INCOMPLETE, turn.agent_id, turn._incomplete)
        return cls(StopReason.COMPLETED)

    @property
    def guard_message(self) -> str | None:
        """None unless a guard or middleware refused the work."""
        is_refused = self.reason is StopReason.REFUSED
        return self.stopped_by.condition if is_refused and self.stopped_by else None

    def shortfall(self, *, is_endless: bool) -> str | None:
        """Why a workflow that ended so has not done its work."""
        if self.reason is StopReason.MAX_ITERATIONS and not is_endless:
            return "it ran out of turns or rounds"
        if self.reason in (StopReason.INCOMPLETE, StopReason.LIMIT) and self.stopped_by:
            return f"{self.stopped_by.agent_id} in it is incomplete: {self.stopped_by.condition}"
        return None


def first_of(stops: Iterable[Stop]) -> Stop:
    """The stop that outranks the others. Of equals, the first."""
    return min(stops, key=lambda stop: _RANKS.index(stop.reason))


class StopSignal(BaseException):
    """Carries a stop out of an agent's run.

    It is no `Exception`, so neither the tool loop nor a user's middleware takes it for a failure.
    """

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop.reason)
        self.stop = stop
