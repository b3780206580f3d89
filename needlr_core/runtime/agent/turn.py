"""One turn of one agent, or as much of it as can be done without a person."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from agent_framework import AgentResponse, AgentResponseUpdate, Content, Message
from pydantic import ValidationError

from ...errors import IncompleteReplyError
from ...records import ToolCall, Turn
from ..messages import (
    calls_and_results,
    finished_calls,
    text_of,
    tool_calls_of,
    with_contents,
    with_json_arguments,
    without_approvals,
    without_unanswered,
)
from ..provider.adapter import as_incomplete_reply
from ..provider.replies import reached_token_limit
from ..run_context import Reporter, RunContext, TurnPlace
from ..speech import SpeechFilter, as_speech
from ..state.cursor import OpenTurn
from ..state.transcript import CONTINUE, as_private, marked_as_continued
from . import approvals
from .agent_run import AgentRun
from .participant import Participant
from .typed_output import MAX_CORRECTIONS, with_correction

# How often in a row the model may ask for approval of calls that are all refused unseen.
_MAX_REFUSED_UNSEEN = 4


class AgentTurn:
    """Takes the turn from where `earlier` left it. `progress` is right however `run` ends."""

    def __init__(
        self,
        place: TurnPlace,
        participant: Participant,
        view: list[Message],
        earlier: OpenTurn,
        context: RunContext,
        reporter: Reporter,
    ) -> None:
        self._place = place
        self._agent_id = place.agent_id
        self._participant = participant
        self._view = view
        self._context = context
        self._reporter = reporter
        self.progress = earlier
        self._speech = SpeechFilter(place.agent_id)
        self._calls_reported = len(self._tool_calls(earlier.messages))

    @property
    def prompt(self) -> list[Message | str]:
        return [self._participant.instructions, *self._view, *self.progress.messages]

    async def run(self) -> Turn | None:
        """Return the finished turn, or None if it waits for approvals."""
        refused_unseen = 0
        while refused_unseen < _MAX_REFUSED_UNSEEN:
            agent_run = AgentRun(self._agent_id, self._participant, self.progress, self._context)
            response = await self._run_agent(agent_run)
            turn = None if self.progress.requests else self._finished_turn(agent_run)
            if self._reporter.takes_responses and not self._reporter.streams:
                output = copy(response)
                output.messages = self._as_stored(response.messages)
                if turn is None and not self.progress.requests:
                    output.messages = list(map(as_private, output.messages))
                await self._reporter.responded(output)
            if turn is not None or self.progress.undecided:
                return turn
            refused_unseen += bool(self.progress.requests)
        raise IncompleteReplyError("The model kept making tool calls that could not be read.")

    async def _run_agent(self, agent_run: AgentRun) -> AgentResponse[Any]:
        async def on_update(update: AgentResponseUpdate) -> None:
            await self._report_update(update, agent_run)

        earlier, began = self.progress, self._context.now()
        if earlier.requests:
            self.progress = replace(earlier, denied=approvals.denied_calls(earlier))
        try:
            response = await agent_run.run(
                self._view, on_update if self._reporter.streams else None
            )
            self.progress = self._progress_after(agent_run, response)
        except BaseException as error:
            self.progress = self._progress_before_failure(agent_run)
            if incomplete := as_incomplete_reply(error):
                raise incomplete from error
            raise
        finally:
            self.progress = replace(
                self.progress,
                usage=earlier.usage + agent_run.usage,
                started_at=earlier.started_at or began,
                duration=earlier.duration + (self._context.now() - began).total_seconds(),
            )
        if self._reporter.streams:
            await self._report_held_text()
            await self._report_calls(list(self.progress.messages))
        return response

    def _progress_after(self, agent_run: AgentRun, response: AgentResponse[Any]) -> OpenTurn:
        earlier, recorder = self.progress, agent_run.recorder
        recorder.record_results(c for m in response.messages[-1:] for c in m.contents)
        recorded = recorder.messages[len(earlier.messages) :]
        messages = self._as_stored([*earlier.messages, *_with_lost_calls(response, recorded)])
        finished = OpenTurn(
            messages=without_unanswered(messages),
            denied=earlier.denied,
            corrections=earlier.corrections,
        )
        if not (requests := tuple(response.user_input_requests)):
            return finished
        session = approvals.pause(
            self._agent_id, self._participant.agent, requests, agent_run.session
        )
        calls = [call for call, result in calls_and_results(recorded) if result is None]
        refusals = {each.id or "": text for each in calls if (text := recorder.refusal_of(each))}
        paused = replace(
            finished,
            messages=tuple(messages),
            requests=requests,
            session=session,
            refusals=earlier.refusals | refusals,
        )
        return approvals.with_obvious_denials(paused, agent_run.adapter.offered)

    def _progress_before_failure(self, agent_run: AgentRun) -> OpenTurn:
        earlier = self.progress
        messages = self._as_stored(agent_run.recorder.messages)
        if earlier.requests and len(messages) == len(earlier.messages):
            return earlier  # No decision was carried out, so they all still stand.
        kept = finished_calls(messages, self._participant.handoffs.targets)
        return OpenTurn(messages=kept, denied=earlier.denied, failed_run=agent_run.failed_run)

    def _finished_turn(self, agent_run: AgentRun) -> Turn | None:
        """None if the output did not validate, and has been sent back."""
        progress = self.progress
        replies = [each for each in progress.messages if each.role == "assistant"]
        # Structured output must parse, whatever the model said on its way there.
        text = text_of(replies[-1:] if self._participant.is_structured else replies)
        handoff_to = agent_run.catcher.target(progress.messages)
        output = None
        if self._participant.output_type and not self._context.keeps_format_1_behaviour:
            try:
                output = self._participant.output_type.store_reply(text)
            except ValidationError as error:
                if handoff_to is None:
                    self._send_back(error)
                    return None
        return self._place.turn(
            text=text,
            tool_calls=self._tool_calls(progress.messages),
            handoff_to=handoff_to,
            usage=progress.usage,
            finish_reason=agent_run.finish_reason,
            model=agent_run.model,
            started_at=progress.started_at,
            duration=progress.duration,
            _output=output,
            _incomplete=agent_run.incomplete or _incomplete(replies, agent_run.finish_reason),
        )

    def _send_back(self, error: ValidationError) -> None:
        progress = self.progress
        if progress.corrections >= MAX_CORRECTIONS:  # A retry gets fresh tries.
            kept = finished_calls(progress.messages, self._participant.handoffs.targets)
            self.progress = replace(progress, messages=kept, corrections=0)
            raise error
        messages = with_correction(progress.messages, self._agent_id, error)
        self.progress = replace(progress, messages=messages, corrections=progress.corrections + 1)
        self._speech = SpeechFilter(self._agent_id)

    def _as_stored(self, messages: list[Message]) -> list[Message]:
        """Copies in the form that the history keeps."""
        stored = without_approvals(messages)
        for position, message in enumerate(stored):
            message.author_name = self._agent_id
            message.contents = list(map(with_json_arguments, message.contents))
            if not self._context.keeps_format_1_behaviour:
                stored[position] = as_speech(message, self._agent_id)
        return (
            marked_as_continued(stored)
            if CONTINUE in self._view[-1].additional_properties
            else stored
        )

    def _tool_calls(self, messages: Sequence[Message]) -> tuple[ToolCall, ...]:
        if not messages:
            return ()
        handoff_tools = self._participant.handoffs.targets
        return tool_calls_of(messages, handoff_tools=handoff_tools, denied=self.progress.denied)

    async def _report_update(self, update: AgentResponseUpdate, agent_run: AgentRun) -> None:
        if update.role == "tool":
            await self._report_held_text()
        spoken = copy(update)
        spoken.contents = [each for each in map(self._spoken, update.contents) if each is not None]
        await self._reporter.updated(spoken)
        if update.role == "tool":
            await self._report_calls(agent_run.recorder.messages)

    def _spoken(self, content: Content) -> Content | None:
        if content.type != "text" or not content.text:
            return content
        speech = self._speech.feed(content.text)
        if speech == content.text:
            return content
        return Content.from_text(speech) if speech else None

    async def _report_held_text(self) -> None:
        """At the end of a reply. The next one may begin with a think block again."""
        held, self._speech = self._speech.flush(), SpeechFilter(self._agent_id)
        if held:
            contents = [Content.from_text(held)]
            await self._reporter.updated(
                AgentResponseUpdate(role="assistant", contents=contents, author_name=self._agent_id)
            )

    async def _report_calls(self, messages: list[Message]) -> None:
        for call in self._tool_calls(messages)[self._calls_reported :]:
            self._calls_reported += 1
            await self._reporter.tool_called(call)


def _with_lost_calls(response: AgentResponse[Any], recorded: list[Message]) -> list[Message]:
    """The response's messages, and the tool calls that agent middleware left out of them."""
    if not recorded:
        return response.messages
    returned = [content for message in response.messages for content in message.contents]
    seen = [content for message in recorded for content in message.contents]

    def call_ids(contents: list[Content], kind: str) -> list[str | None]:
        return [each.call_id for each in contents if each.type == kind]

    tool_parts = ("function_call", "function_result")
    if all(len(call_ids(returned, kind)) >= len(call_ids(seen, kind)) for kind in tool_parts):
        return response.messages

    def uses_tools(message: Message) -> bool:
        return any(each.type in tool_parts for each in message.contents)

    exchanges = list(filter(uses_tools, recorded))
    if not any(map(uses_tools, response.messages)) and not response.user_input_requests:
        # Middleware replaced the whole response, so none of the model's text may stay.
        exchanges = [
            with_contents(m, (c for c in m.contents if c.type != "text")) for m in exchanges
        ]
    return [*exchanges, *(each for each in response.messages if not uses_tools(each))]


def _incomplete(replies: list[Message], finish_reason: str | None) -> str | None:
    """Why a run with this turn cannot be called complete."""
    if reached_token_limit(finish_reason):
        return "its reply reached the token limit"
    for reply in replies:
        for content in reply.contents:
            if content.type not in ("text", "text_reasoning") or (
                content.type == "text" and (content.text or "").strip()
            ):
                return None
    return "it said and did nothing"
