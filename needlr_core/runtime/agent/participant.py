"""An agent as one workflow uses it."""

from agent_framework import Message

from ..turns.context import TurnStart
from .handoffs import NO_TARGETS
from .turn import AgentTurn
from .wired_agent import WiredAgent


class AgentParticipant(WiredAgent):
    """An agent that takes turns in a workflow."""

    def attempt(self, view: list[Message], start: TurnStart, /) -> AgentTurn:
        view = start.context.reminders.added_to(view, start.place.agent_id, start.place.item_digest)
        view = start.context.labels.quote_view(view)
        is_delegate = start.place.parent != start.context.parent
        return AgentTurn(self._replace(handoffs=NO_TARGETS) if is_delegate else self, view, start)
