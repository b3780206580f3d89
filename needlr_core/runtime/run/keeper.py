"""What the run functions know of a stored conversation, so that they need not import the store."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping
from typing import Any, NamedTuple

from ...controls import Decision
from ..events import RunEvent
from .arguments import MessageInput
from .declared_workflow import TypedWorkflow


class Arguments(NamedTuple):
    """Those of one call of a run function."""

    workflow: TypedWorkflow
    message: MessageInput | None
    decisions: Mapping[str, Decision] | None
    answers: Mapping[str, object] | None
    request_data: Mapping[str, Any] | None
    streams: bool


class Keeper(ABC):
    """Keeps a conversation between calls. `needlr_core.store.Conversation` is the only kind."""

    @abstractmethod
    def _events(self, given: Arguments) -> AsyncGenerator[RunEvent, None]:
        """Make the call on the kept conversation. The last event is `RunFinished`."""
