"""Why a turn or a run goes no further."""

from collections.abc import Iterable
from typing import NamedTuple

from agent_framework import Message

from ..records import StoppedBy, StopReason, Turn
from .provider.error_text import error_text
from .result import State


class Failure(NamedTuple):
    message: str
    error: BaseException

    @classmethod
    def of(
        cls, source: str, error: BaseException, prompt: Iterable[Message | str] = ()
    ) -> "Failure":
        return cls(
            f"{source} failed with {type(error).__name__}: {error_text(error, prompt)}", error
        )


class Stop(NamedTuple):
    """The reason, with its details."""

    reason: StopReason
    stopped_by: StoppedBy | None = None
    failure: Failure | None = None

    @classmethod
    def failed(
        cls, source: str, error: BaseException, prompt: Iterable[Message | str] = ()
    ) -> "Stop":
        return cls(StopReason.FAILED, failure=Failure.of(source, error, prompt))

    @classmethod
    def at_the_end(cls, turns: Iterable[Turn]) -> "Stop":
        """`COMPLETED`, unless one of the turns makes the run incomplete."""
        for turn in turns:
            if turn._incomplete:
                cause = StoppedBy(agent_id=turn.agent_id, condition=turn._incomplete)
                return cls(StopReason.INCOMPLETE, cause)
        return cls(StopReason.COMPLETED)


class Ending(NamedTuple):
    """Where a run stands as it stops."""

    state: State
    stop: Stop
