"""One turn of one agent, or as much of it as can be done without a person."""

import asyncio
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime
from itertools import filterfalse
from typing import Any

from agent_framework import AgentResponse, AgentResponseUpdate, Content, Message
from pydantic import ValidationError

from ...errors import IncompleteReplyError, NeedlrError
from ...records import StopReason, ToolCall, Turn, Usage
from ..provider.adapter import as_incomplete_reply
from ..provider.clients import takes_middleware
from ..provider.replies import reached_token_limit
from ..provider.speech import as_speech
from ..state.copying import copy_with
from ..state.cursor import NEW_TURN, OpenTurn
from ..state.messages import (
    finished_calls,
    held_calls,
    is_one_text,
    text_of,
    tool_calls_of,
    unanswered_calls,
    with_contents,
    with_json_arguments,
    without_approvals,
    without_unanswered,
)
from ..state.transcript import CONTINUE, as_private, marked_as_continued, marked_as_shared
from ..stop import Stop, StopSignal
from ..turns.context import TurnStart
from ..turns.output_guard import MADE_INVALID, OutputGuard, without_text
from ..values.reply_json import json_in, problems_in
from . import approvals
from .agent_run import AgentRun
from .delegation import Delegations
from .handoffs import NO_TARGETS
from .instructions import instructions_function_of
from .recorder import drop_deep_arguments
from .turn_stream import TurnStream
from .wired_agent import WiredAgent

# How often in a row the model may ask for approval of calls that are all refused unseen.
_MAX_REFUSED_UNSEEN = 4

MAX_CORRECTIONS = 2


class AgentParticipant(WiredAgent):
    """An agent that takes turns in a workflow."""

    def attempt(self, view: list[Message], start: TurnStart, /) -> "AgentTurn":
        view = start.context.reminders.added_to(view, start.place.agent_id, start.place.item_digest)
        view = start.context.labels.quote_view(view)
        is_delegate = start.place.parent != start.context.parent
        return AgentTurn(self._replace(handoffs=NO_TARGETS) if is_delegate else self, view, start)


class AgentTurn:
    """Takes the turn from where it was left. `progress` is right however `run` ends."""

    def __init__(self, wired: WiredAgent, view: list[Message], start: TurnStart) -> None:
        self._place, self._progress, self._context, self._reporter, *_ = start
        self._agent_id = start.place.agent_id
        self._wired = wired
        self._view = view
        self._delegations = self._stream = None
        self._under_way: tuple[AgentRun, OpenTurn, datetime] | None = None
        if wired.delegates.tools:
            self._delegations = Delegations(
                start.place, wired.delegates.models, start.earlier.delegations, start.context
            )
        self._guard = OutputGuard.of_turn(start.place, start.context, start.earlier.messages)
        self._is_held = start.reporter.streams and not wired.can_stream
        if start.reporter.streams:
            self._stream = TurnStream(
                self._agent_id,
                start.reporter,
                self._tool_calls(start.earlier.messages),
                self._guard,
                is_typed=wired.output_type is not None,
            )

    @property
    def progress(self) -> OpenTurn:
        """While the agent runs, this is what a cancellation would leave."""
        if self._under_way is None:
            return self._progress
        agent_run, earlier, began = self._under_way
        error = asyncio.CancelledError()
        left = self._with_passed_text(self._progress_on_error(error, agent_run), error)
        return self._with_totals(left, earlier, agent_run, agent_run.adapter.usage, began)

    @property
    def prompt(self) -> list[Message | str]:
        return [self._wired.instructions, *self._view, *self._progress.messages]

    @property
    def secret_holders(self) -> list[object]:
        agent = self._wired.agent
        return [
            getattr(agent, "client", None),
            getattr(agent, "default_options", None),
            self._context.request_data,
        ]

    async def run(self) -> Turn | Stop:
        """Run the agent until it has an output, or needs a decision from a person.

        It runs again after a typed output is sent back, or after all its calls are denied unseen.
        """
        self._make_instructions()
        refused_unseen = 0
        while not self._progress.undecided:
            if refused_unseen == _MAX_REFUSED_UNSEEN:
                raise IncompleteReplyError(
                    "The model kept making tool calls that could not be read."
                )
            agent_run = AgentRun(
                self._agent_id,
                self._wired,
                self._progress,
                self._context,
                self._delegations,
                self._pass_guards if self._guard else None,
                is_held=self._is_held,
            )
            response = await self._run_agent(agent_run)
            turn = None if self._progress.requests else self._finished_turn(agent_run)
            if self._reporter.takes_responses and not self._reporter.streams:
                is_sent_back = turn is None and not self._progress.requests
                await self._report_response(response, is_private=is_sent_back)
            if turn is not None:
                if self._stream and self._wired.output_type:
                    await self._reporter.said(turn.text)
                return turn
            refused_unseen += bool(self._progress.requests)
        return Stop(StopReason.AWAITING_APPROVAL)

    def _make_instructions(self) -> None:
        agent, context = self._wired.agent, self._context
        if takes_middleware(agent) and (function := instructions_function_of(agent)):
            agent = function.applied_to(agent, context.request_data, context.states.stored)
            self._wired = self._wired._replace(agent=agent)

    async def _run_agent(self, agent_run: AgentRun) -> AgentResponse[Any]:
        """Run the agent once, and bring `progress` up to date however that ends."""
        stream, recorder = self._stream, agent_run.recorder

        async def on_update(update: AgentResponseUpdate) -> None:
            assert stream is not None
            await stream.report_update(update)
            if update.role == "tool":
                await stream.report_calls(self._tool_calls(recorder.messages))

        earlier, began = self._progress, self._context.host.now()
        self._under_way = agent_run, earlier, began
        if earlier.requests:
            self._progress = replace(earlier, denied=approvals.denied_calls(earlier))
        if stream:
            stream.is_replaying = bool(recorder.reply_to_replay)
        try:
            is_live = stream and not self._is_held
            response = await agent_run.run(self._view, on_update if is_live else None)
            await self._pass_guards(response.messages)
            self._progress = self._progress_on_response(agent_run, response)
        except BaseException as error:
            self._progress = self._with_passed_text(
                self._progress_on_error(error, agent_run), error
            )
            if stream and (self._is_held or isinstance(error, StopSignal | asyncio.CancelledError)):
                await stream.report_calls(self._tool_calls(self._progress.messages))
            if incomplete := as_incomplete_reply(error):
                raise incomplete from error
            raise
        finally:
            self._under_way = None
            self._progress = self._with_totals(
                self._progress, earlier, agent_run, agent_run.usage, began
            )
        if stream:
            if self._is_held:
                await self._report_held(stream, recorder.given, self._as_stored(response.messages))
            await stream.report_calls(self._tool_calls(self._progress.messages))
        return response

    def _with_totals(
        self,
        progress: OpenTurn,
        earlier: OpenTurn,
        agent_run: AgentRun,
        usage: Usage,
        began: datetime,
    ) -> OpenTurn:
        """Add the tokens, time and delegations of one run of the agent to the earlier ones."""
        delegations = self._delegations
        return copy_with(
            progress,
            usage=earlier.usage + usage,
            delegations=delegations.in_call_order(progress.messages)
            if delegations
            else earlier.delegations,
            started_at=earlier.started_at or began,
            duration=earlier.duration + (self._context.host.now() - began).total_seconds(),
            call_times=dict(agent_run.recorder.call_times),
        )

    async def _pass_guards(self, messages: Sequence[Message]) -> None:
        """End a reply: show the rest of it, and change its messages to what the guards pass."""
        if self._stream:
            await self._stream.end_reply()
        if self._guard:
            await self._guard.pass_replies(messages, is_typed=self._wired.is_structured)

    async def _report_response(self, response: AgentResponse[Any], *, is_private: bool) -> None:
        """Report a whole response, with its messages as the history keeps them."""
        output = _without_raw_text(response) if self._guard else copy(response)
        output.messages = self._as_stored(response.messages)
        if is_private:
            output.messages = list(map(as_private, output.messages))
        await self._reporter.responded(output)

    async def _report_held(
        self, stream: TurnStream, earlier: list[Message], new: list[Message]
    ) -> None:
        """Stream the messages that were held back until the user's middleware passed them."""
        for count, message in enumerate(new, start=1):
            await stream.report_message(message)
            if message.role == "tool":
                await stream.report_calls(self._tool_calls([*earlier, *new[:count]]))

    def _with_passed_text(self, progress: OpenTurn, error: BaseException) -> OpenTurn:
        """Drop the text that was refused or never checked, from a turn that ended early."""
        messages = progress.messages
        if isinstance(error, StopSignal) and error.stop.reason is StopReason.REFUSED:
            replies = [message for message in messages if message.role == "assistant"]
            return replace(progress, messages=without_text(messages, replies))
        if self._guard:
            messages = self._guard.without_unpassed(messages)
        behaviours = self._context.host.behaviours
        if behaviours.any_middleware_refuses and self._wired.is_checked_at_end:
            passed = {message.text for message in self._progress.messages}
            unseen = [m for m in messages if m.role == "assistant" and m.text not in passed]
            messages = without_text(messages, unseen)
        return replace(progress, messages=messages)

    def _progress_on_response(self, agent_run: AgentRun, response: AgentResponse[Any]) -> OpenTurn:
        """The open turn after the agent has answered, or has asked for approvals."""
        earlier, recorder = self._progress, agent_run.recorder
        if not recorder.messages and is_one_text(response.messages):  # Most turns need no repair.
            return copy_with(NEW_TURN, messages=tuple(self._as_stored(response.messages)))
        recorder.record_results(c for m in response.messages[-1:] for c in m.contents)
        recorded = recorder.messages[len(recorder.given) :]
        said = response.messages
        if self._context.host.behaviours.checks_replies:
            said = _with_lost_calls(response, recorded)
        messages = self._as_stored([*recorder.given, *said])
        finished = OpenTurn(
            messages=without_unanswered(messages),
            denied=earlier.denied,
            edits=earlier.edits,
            corrections=earlier.corrections,
        )
        if not (requests := tuple(response.user_input_requests)):
            return finished
        agent, adapter = self._wired.agent, agent_run.adapter
        session = approvals.pause(self._agent_id, agent, requests, agent_run.session)
        paused = replace(
            finished,
            messages=tuple(messages),
            requests=requests,
            session=session,
            refusals=earlier.refusals | recorder.refusals_of(unanswered_calls(recorded)),
            schemas=earlier.schemas
            | approvals.undeclared_schemas(agent, messages, adapter.gated_schemas),
            parameters=earlier.parameters
            | approvals.parameters_of(self._wired, requests, adapter.gated_schemas),
        )
        paused = replace(paused, flaws=approvals.flaws_of(self._wired, paused))
        return approvals.with_obvious_denials(paused, adapter.offered)

    def _progress_on_error(self, error: BaseException, agent_run: AgentRun) -> OpenTurn:
        """The open turn after an error or a stop: what a retry must not do again."""
        earlier, recorder = self._progress, agent_run.recorder
        messages = self._as_stored(recorder.messages_if_interrupted)
        if earlier.requests and len(messages) == len(earlier.messages):
            return earlier  # No decision was carried out, so they all still stand.
        delegations, handoff_tools = self._delegations, self._wired.handoffs.targets
        has_held_calls = (
            isinstance(error, StopSignal | asyncio.CancelledError)
            or recorder.reply_to_replay
            or recorder.holds
            or (delegations and any(map(delegations.has_started, unanswered_calls(messages))))
        )
        if not (has_held_calls and recorder.can_replay):
            kept = finished_calls(messages, handoff_tools)
            return OpenTurn(
                messages=kept,
                denied=earlier.denied,
                edits=earlier.edits,
                failed_run=agent_run.failed_run(error),
            )
        return OpenTurn(
            messages=held_calls(messages, handoff_tools),
            denied=earlier.denied,
            refusals=earlier.refusals | recorder.refusals_of(unanswered_calls(recorder.messages)),
            edits=earlier.edits,
            is_cleared=recorder.is_cleared,
            approved=approvals.approved_calls(earlier, messages),
            corrections=earlier.corrections,
        )

    def _finished_turn(self, agent_run: AgentRun) -> Turn | None:
        """Make the record of the turn. Return None if a typed output was sent back instead."""
        progress, wired = self._progress, self._wired
        replies = [message for message in progress.messages if message.role == "assistant"]
        # Structured output must parse, whatever the model said on its way there.
        text = text_of(replies[-1:] if wired.is_structured else replies)
        handoff = agent_run.catcher.handoff(progress.messages)
        output = None
        if wired.output_type and self._context.host.behaviours.checks_replies:
            try:
                found = json_in(text) if self._context.host.behaviours.unwraps_json else text
                output, text = wired.output_type.store_reply(found), found
            except ValidationError as error:
                if handoff is None:
                    if self._guard and self._guard.has_made_invalid(text, wired.output_type):
                        self._drop_last_reply()
                        raise NeedlrError(MADE_INVALID) from error
                    self._send_back(error)
                    return None
            except Exception:  # A validator's own fault. The unchecked reply must not stay.
                self._drop_last_reply()
                raise
        calls = {} if is_one_text(progress.messages) else self._tool_calls(progress.messages)
        if wired.shares_tool_results:
            self._progress = replace(progress, messages=marked_as_shared(progress.messages, calls))
        return self._place.turn(
            text=text,
            tool_calls=tuple(calls.values()),
            handoff_to=handoff and handoff.target,
            handoff_note=handoff and handoff.note,
            usage=progress.usage_beside_nested_turns,
            finish_reason=agent_run.finish_reason,
            model=agent_run.model,
            started_at=progress.started_at,
            duration=progress.duration,
            _output=output,
            _incomplete=agent_run.incomplete or _incomplete(replies, agent_run.finish_reason),
        )

    def _send_back(self, error: ValidationError) -> None:
        """Ask the model to correct its output, or raise the error if it has no try left."""
        progress = self._progress
        if progress.corrections >= MAX_CORRECTIONS:
            self._drop_last_reply()
            raise error
        messages = _with_correction(progress.messages, self._agent_id, error)
        self._progress = replace(progress, messages=messages, corrections=progress.corrections + 1)

    def _drop_last_reply(self) -> None:
        """Keep only the finished tool calls, so that a retry starts with fresh tries."""
        kept = finished_calls(self._progress.messages, self._wired.handoffs.targets)
        self._progress = replace(self._progress, messages=kept, corrections=0)

    def _as_stored(self, messages: list[Message]) -> list[Message]:
        """Copies in the form that the history keeps."""
        stored = without_approvals(messages)
        drop_deep_arguments(stored)
        for position, message in enumerate(stored):
            message.author_name = self._agent_id
            message.contents = list(map(with_json_arguments, message.contents))
            if self._context.host.behaviours.checks_replies:
                stored[position] = as_speech(message, self._agent_id)
        return (
            marked_as_continued(stored)
            if CONTINUE in self._view[-1].additional_properties
            else stored
        )

    def _tool_calls(self, messages: Sequence[Message]) -> dict[int, ToolCall]:
        handoff_tools, progress = self._wired.handoffs.targets, self._progress
        times = self._under_way[0].recorder.call_times if self._under_way else progress.call_times
        calls = tool_calls_of(messages, handoff_tools, progress.denied, progress.edits, times)
        if self._context.host.behaviours.checks_tool_calls:
            return calls
        return {position: replace(call, failed=False) for position, call in calls.items()}


def _without_raw_text(response: AgentResponse[Any]) -> AgentResponse[Any]:
    """The response without the provider's own objects and parsed value, which no guard has seen."""
    return AgentResponse(
        response_id=response.response_id,
        agent_id=response.agent_id,
        created_at=response.created_at,
        finish_reason=response.finish_reason,
        usage_details=response.usage_details,
    )


def _with_lost_calls(response: AgentResponse[Any], recorded: list[Message]) -> list[Message]:
    """The response's messages, and the tool calls that agent middleware left out of them."""
    if not recorded:
        return response.messages
    returned = [content for message in response.messages for content in message.contents]
    seen = [content for message in recorded for content in message.contents]

    def call_ids(contents: list[Content], kind: str) -> list[str | None]:
        return [part.call_id for part in contents if part.type == kind]

    tool_parts = ("function_call", "function_result")
    if all(len(call_ids(returned, kind)) >= len(call_ids(seen, kind)) for kind in tool_parts):
        return response.messages

    def uses_tools(message: Message) -> bool:
        return any(part.type in tool_parts for part in message.contents)

    exchanges = list(filter(uses_tools, recorded))
    if not any(map(uses_tools, response.messages)) and not response.user_input_requests:
        # Middleware replaced the whole response, so none of the model's text may stay.
        exchanges = [
            with_contents(m, (c for c in m.contents if c.type != "text")) for m in exchanges
        ]
    return [*exchanges, *filterfalse(uses_tools, response.messages)]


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


def _with_correction(
    messages: tuple[Message, ...], agent_id: str, error: ValidationError
) -> tuple[Message, ...]:
    """The turn's messages and a request to try again. No other agent sees the exchange."""
    lines = problems_in(error, "the reply")
    text = "\n".join(
        ["That reply is not valid:", *lines, "Reply again, with only the corrected JSON."]
    )
    correction = Message("user", [text], author_name=agent_id)
    return tuple(map(as_private, [*messages, correction]))
