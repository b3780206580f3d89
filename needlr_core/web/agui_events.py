"""A run as AG-UI events. They hold only what the conversation's owner may see."""

from collections.abc import Callable, Iterable, Iterator

from ag_ui import core as agui

from ..records import ApprovalRequest, Question
from ..runtime.events import EventOfTurn, TextDelta, TurnCancelled, TurnCompleted, TurnStarted
from ..runtime.provider.fitting import encodable
from ..store.transcript import PublicMessage
from .strict_json import sendable
from .views import View

_DECISION_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}},
    "required": ["approved"],
    "additionalProperties": False,
}


class OpenTurns:
    """Makes a step of each turn, and a message of each public turn that says something."""

    def __init__(self, message_id: Callable[[int], str]) -> None:
        self._message_id = message_id
        self._steps: dict[int, agui.StepStartedEvent] = {}
        self._step_names: set[str] = set()
        self._messages: dict[int, str] = {}

    def translate(self, event: EventOfTurn) -> Iterator[agui.BaseEvent]:
        match event:
            case TurnStarted() if event.turn_id not in self._steps:
                yield self._start_step(event)
            case TextDelta(_is_public=True):
                if (message_id := self._messages.get(event.turn_id)) is None:
                    message_id = self._messages[event.turn_id] = self._message_id(event.turn_id)
                    yield agui.TextMessageStartEvent(
                        message_id=message_id, role="assistant", name=event.agent_id
                    )
                delta = encodable(event.text)
                yield agui.TextMessageContentEvent(message_id=message_id, delta=delta)
            case TurnCompleted() | TurnCancelled():
                yield from self._close(event.turn_id)

    def close_all(self) -> Iterator[agui.BaseEvent]:
        """A client refuses a run that ends with an open step, even that of a paused turn."""
        for turn_id in reversed(list(self._steps)):
            yield from self._close(turn_id)

    def _start_step(self, event: TurnStarted) -> agui.StepStartedEvent:
        name = event.agent_id
        if name in self._step_names:  # A client knows an open step only by its name.
            name = f"{name} #{event.turn_id}"
        step = agui.StepStartedEvent(step_name=name, metadata={"agent_id": event.agent_id})
        self._step_names.add(name)
        self._steps[event.turn_id] = step
        return step

    def _close(self, turn_id: int) -> Iterator[agui.BaseEvent]:
        if message_id := self._messages.pop(turn_id, None):
            yield agui.TextMessageEndEvent(message_id=message_id)
        if step := self._steps.pop(turn_id, None):
            self._step_names.remove(step.step_name)
            yield agui.StepFinishedEvent(step_name=step.step_name, metadata=step.metadata)


def snapshot_of(messages: Iterable[PublicMessage]) -> agui.MessagesSnapshotEvent:
    """The stored messages. A client drops all others, such as the text of a refused turn."""
    return agui.MessagesSnapshotEvent(
        messages=[
            agui.UserMessage(id=message.id, content=encodable(message.text))
            if message.role == "user"
            else agui.AssistantMessage(
                id=message.id, name=message.name, content=encodable(message.text)
            )
            for message in messages
        ]
    )


def finish_of(view: View, run_id: str) -> agui.RunFinishedEvent:
    outcome: agui.RunFinishedOutcome
    if view.waiting:
        interrupts = [_interrupt(*waiting) for waiting in view.waiting.items()]
        outcome = agui.RunFinishedInterruptOutcome(interrupts=interrupts)
    elif view.has_ended:
        outcome = agui.RunFinishedSuccessOutcome()
    else:
        outcome = agui.RunFinishedCancelledOutcome()
    metadata = {"stop_reason": view.stop_reason, "is_cancelled": view.is_cancelled}
    return agui.RunFinishedEvent(
        thread_id=view.id, run_id=run_id, outcome=outcome, metadata=metadata
    )


def _interrupt(interrupt_id: str, request: ApprovalRequest | Question) -> agui.Interrupt:
    if isinstance(request, Question):
        return agui.Interrupt(
            id=interrupt_id,
            reason="input_required",
            message=encodable(request.text),
            response_schema=sendable(request.schema),
            metadata={"agent_id": request.agent_id},
        )
    return agui.Interrupt(
        id=interrupt_id,
        reason="confirmation",
        message=f"{request.agent_id} asks to use {request.tool_name}.",
        response_schema=_DECISION_SCHEMA,
        metadata={
            "agent_id": request.agent_id,
            "tool_name": request.tool_name,
            "arguments": sendable(request.arguments),
        },
    )
