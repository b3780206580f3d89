"""`POST /agui/{name}`: takes what is new in an AG-UI request, and streams the run."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from ag_ui import core as agui
from fastapi import APIRouter, Request, Response

from ..records import StopReason
from .agui_events import OpenTurns, finish_of, snapshot_of
from .callers import Caller
from .errors import FAILED_TEXT, Invalid, NotFound, WebError, hiding_failures
from .event_stream import event_stream
from .routes import json_in
from .runs import ServedRun
from .service import Service
from .strict_json import validated


def router(service: Service) -> APIRouter:
    routes = APIRouter()

    @routes.post("/agui/{name}")
    async def run_agent(name: str, request: Request) -> Response:
        """Run a workflow for an AG-UI client. `threadId` is the conversation's id."""
        caller = await service.caller(request)
        service.workflows.require(name)
        given = validated(agui.RunAgentInput, await json_in(request))
        exchange = _Exchange(service, caller, name, given, "live" in request.query_params)
        # Before the stream begins, so that a client who leaves cannot cut this short.
        try:
            return event_stream(exchange.events(await exchange.take_news()))
        except WebError as error:
            return event_stream(exchange.rejection(error))

    return routes


@dataclass
class _Exchange:
    """One request and its reply. The client's history, tools, state and context are never read."""

    service: Service
    caller: Caller
    name: str
    given: agui.RunAgentInput
    is_live: bool
    """Whether the client wants the events of a run that it did not begin."""

    async def take_news(self) -> ServedRun | None:
        """Store the entries that still wait, or else a new message. None if nothing runs."""
        service, caller, thread = self.service, self.caller, self.given.thread_id
        if not thread:
            raise Invalid("threadId is empty.")
        if entries := await self._entries_that_wait():
            if any(entry.status == "cancelled" for entry in entries):
                await service.cancel(caller, thread, self.name)
                return None
            payloads = {entry.interrupt_id: entry.payload for entry in entries}
            return await service.resume(caller, self.name, thread, payloads)
        for message in reversed(self.given.messages):
            if isinstance(message, agui.UserMessage):
                return await service.send(caller, self.name, thread, _text_of(message), message.id)
        return None

    async def _entries_that_wait(self) -> list[agui.ResumeEntry]:
        if not self.given.resume:
            return []
        try:
            view = await self.service.read(self.caller, self.given.thread_id, self.name)
        except NotFound:
            return []
        return [entry for entry in self.given.resume if entry.interrupt_id in view.waiting]

    async def events(self, run: ServedRun | None) -> AsyncIterator[agui.BaseEvent]:
        yield self._started()
        try:
            with hiding_failures():
                async for event in self._events_of(run):
                    yield event
        except WebError as error:
            yield _error_event(error)

    async def _events_of(self, run: ServedRun | None) -> AsyncIterator[agui.BaseEvent]:
        place, shown = (self.caller, self.given.thread_id, self.name), run
        if not run and self.is_live and (shown := self.service.run_here(*place)):
            yield snapshot_of(shown.earlier_messages)  # The client drops the text that comes again.
        if shown:
            turns = OpenTurns(shown.message_id)
            async for event in shown.events():
                for translated in turns.translate(event):
                    yield translated
            for closing in turns.close_all():
                yield closing
        view = await (run.outcome() if run else self.service.wait(*place))
        yield snapshot_of(view.messages)
        if view.stop_reason is StopReason.FAILED and not view.is_cancelled:
            yield agui.RunErrorEvent(code="failed", message=FAILED_TEXT)
        else:
            yield finish_of(view, self.given.run_id)

    async def rejection(self, error: WebError) -> AsyncIterator[agui.BaseEvent]:
        yield self._started()
        yield _error_event(error)

    def _started(self) -> agui.RunStartedEvent:
        return agui.RunStartedEvent(thread_id=self.given.thread_id, run_id=self.given.run_id)


def _text_of(message: agui.UserMessage) -> str:
    if not message.id:
        raise Invalid("The message has no id.")
    if isinstance(message.content, str):
        return message.content
    texts = [part.text for part in message.content if isinstance(part, agui.TextPart)]
    if len(texts) < len(message.content):
        raise Invalid("A message may have only text.")
    return "\n".join(texts)


def _error_event(error: WebError) -> agui.RunErrorEvent:
    code = "invalid" if isinstance(error, NotFound) else error.code
    return agui.RunErrorEvent(code=code, message=str(error))
