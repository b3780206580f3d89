"""One turn of one agent, or as much of it as can be done without a person."""

from copy import copy
from dataclasses import replace
from typing import Any

from agent_framework import AgentResponse, AgentResponseUpdate, Content, Message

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
from ..run_context import Reporter, RunContext
from ..speech import SpeechFilter, as_speech
from ..state.cursor import OpenTurn
from ..state.transcript import CONTINUE, marked_as_continued
from . import approvals
from .agent_run import AgentRun
from .participant import Participant

# How often in a row the model may ask for approval of calls that are all refused unseen.
_MAX_AGENT_RUNS = 4


class AgentTurn:
    """Takes the turn from where `earlier` left it. `progress` is right however `run` ends."""

    def __init__(
        self,
        agent_id: str,
        participant: Participant,
        earlier: OpenTurn,
        context: RunContext,
        reporter: Reporter,
    ) -> None:
        self._agent_id = agent_id
        self._participant = participant
        self._context = context
        self._reporter = reporter
        self.progress = earlier
        self._is_continued = False
        self._speech = SpeechFilter(agent_id)
        self._calls_reported = (
            len(self._tool_calls(list(earlier.messages))) if earlier.messages else 0
        )

    async def run(self, view: list[Message]) -> Turn | None:
        """Return the finished turn, or None if it waits for approvals."""
        self._is_continued = CONTINUE in view[-1].additional_properties
        for _ in range(_MAX_AGENT_RUNS):
            agent_run = AgentRun(self._agent_id, self._participant, self.progress, self._context)
            await self._run_agent(agent_run, view)
            if not self.progress.requests:
                return self._finished_turn(agent_run)
            if self.progress.undecided:
                return None
        raise IncompleteReplyError("The model kept making tool calls that could not be read.")

    async def _run_agent(self, agent_run: AgentRun, view: list[Message]) -> None:
        async def on_update(update: AgentResponseUpdate) -> None:
            await self._report_update(update, agent_run)

        earlier, began = self.progress, self._context.now()
        if earlier.requests:
            self.progress = replace(earlier, denied=approvals.denied_calls(earlier))
        try:
            response = await agent_run.run(view, on_update if self._reporter.streams else None)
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
        elif self._reporter.takes_responses:
            output = copy(response)
            output.messages = self._as_stored(response.messages)
            await self._reporter.responded(output)

    def _progress_after(self, agent_run: AgentRun, response: AgentResponse[Any]) -> OpenTurn:
        earlier, recorder = self.progress, agent_run.recorder
        recorder.record_results(c for m in response.messages[-1:] for c in m.contents)
        recorded = recorder.messages[len(earlier.messages) :]
        messages = self._as_stored([*earlier.messages, *_with_lost_calls(response, recorded)])
        finished = OpenTurn(messages=without_unanswered(messages), denied=earlier.denied)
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

    def _finished_turn(self, agent_run: AgentRun) -> Turn:
        progress = self.progress
        replies = [each for each in progress.messages if each.role == "assistant"]
        # Structured output must parse, whatever the model said on its way there.
        text = text_of(replies[-1:] if self._participant.is_structured else replies)
        return Turn(
            agent_id=self._agent_id,
            text=text,
            tool_calls=self._tool_calls(list(progress.messages)),
            handoff_to=agent_run.catcher.target(progress.messages),
            usage=progress.usage,
            finish_reason=agent_run.finish_reason,
            model=agent_run.model,
            started_at=progress.started_at,
            duration=progress.duration,
            _incomplete=agent_run.incomplete or _incomplete(replies, agent_run.finish_reason),
        )

    def _as_stored(self, messages: list[Message]) -> list[Message]:
        """Copies in the form that the history keeps."""
        stored = without_approvals(messages)
        for position, message in enumerate(stored):
            message.author_name = self._agent_id
            message.contents = list(map(with_json_arguments, message.contents))
            if not self._context.keeps_format_1_behaviour:
                stored[position] = as_speech(message, self._agent_id)
        return marked_as_continued(stored) if self._is_continued else stored

    def _tool_calls(self, messages: list[Message]) -> tuple[ToolCall, ...]:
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
