"""Records a turn as it happens.

A failed `Agent.run` returns nothing, although its tools may have run. A retry needs this record
so that it does not run them again.
"""

import asyncio
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from agent_framework import ChatResponse, Content, FunctionInvocationContext, Message

from ...errors import IncompleteReplyError
from .. import maf_internals
from ..state.cursor import OpenTurn
from ..state.messages import (
    INTERRUPTED,
    CallTime,
    arguments_of,
    calls_and_results,
    has_malformed_arguments,
    split_off_unanswered_reply,
    unanswered_calls,
    was_interrupted,
    with_contents,
)
from ..stop import Stop
from ..turns.behaviours import Behaviours
from ..turns.idempotency import key_from

MALFORMED = "Error: Argument parsing failed."
HELD = "needlr: this call is held back"
"""The tool loop needs a result for every call. This one is never stored or sent to a model."""

_DENIED = "Error: a person denied this call."

_EDIT_NOTE = re.compile(r"A person changed the arguments to (.*)\.", re.DOTALL)
# The limits on the tool calls of one reply.
MAX_CALLS = 1_000
MAX_LEVELS = 100


class TurnRecorder:
    """The messages of a turn so far, as the agent's middleware let them through."""

    def __init__(self, earlier: OpenTurn, behaviours: Behaviours, *, can_replay: bool) -> None:
        self._earlier = earlier
        self._behaviours = behaviours
        self.view: Sequence[Message] = ()
        """What the agent is shown before this turn's own messages."""
        self.can_replay = can_replay
        """Whether the client takes chat middleware, without which no reply can be replayed."""
        self.given: list[Message] = list(earlier.messages)
        """The turn's messages that the agent gets as input."""
        self.reply_to_replay: list[Message] = []
        """A stored reply with calls that were held back. It takes the place of a model call."""
        # Results of single tools, until Agent Framework has put the whole batch in a message.
        self._early_results: dict[int, Content] = {}
        if earlier.messages and not earlier.requests:
            self.given, self.reply_to_replay, results = split_off_unanswered_reply(earlier.messages)
            replayed = calls_and_results([*self.reply_to_replay, Message("tool", results)])
            self._early_results = {id(call): result for call, result in replayed if result}
        self._messages = [*self.given, *self.reply_to_replay]
        # The calls with no final result, by their own id and by the provider's.
        self._open_calls: dict[str | None, Content] | None = None
        self._failed: set[int] = set()
        self._arriving: list[Content] = []
        self._under_way: dict[int, Content] = {}
        self._first_tries: dict[str, str] = {}
        self.last_reply: ChatResponse[Any] | None = None
        self.has_final_reply = False
        """Whether the last reply called no tool."""
        self.is_cleared = earlier.is_cleared or bool(earlier.requests)
        """Whether the last reply's calls are past their approvals."""
        self.holds: list[Stop] = []
        """Why calls of the last reply were held back."""
        self.call_times = dict(earlier.call_times)

    @property
    def messages(self) -> list[Message]:
        results = list(self._early_results.values())
        return [*self._messages, Message("tool", results)] if results else list(self._messages)

    @property
    def messages_if_interrupted(self) -> list[Message]:
        """`messages`, with a result for each tool that is under way."""
        interrupted = {
            key: self._result_for(call, INTERRUPTED) for key, call in self._under_way.items()
        }
        results = list((interrupted | self._early_results).values())
        return [*self._messages, Message("tool", results)] if results else list(self._messages)

    def refusal_of(self, call: Content) -> str | None:
        """What the model is told in place of a result, if the call must not run."""
        if self._behaviours.checks_replies and has_malformed_arguments(call):
            return MALFORMED
        return self._earlier.refusals.get(call.id or "")

    def refusals_of(self, calls: Iterable[Content]) -> dict[str, str]:
        return {call.id or "": text for call in calls if (text := self.refusal_of(call))}

    def edit_of(self, call: Content) -> dict[str, Any] | None:
        return self._earlier.edits.get(call.id or "")

    def was_approved(self, call: Content) -> bool:
        """Whether a person approved the call before its reply was replayed."""
        return call.id in self._earlier.approved

    def known_result(self, call: Content) -> list[Content] | str | None:
        """The result of a call that had finished, or was denied, before its reply was replayed."""
        if (result := self._early_results.get(id(call))) is not None:
            return list(result.items or ()) or str(result.result or "")
        return (self.refusal_of(call) or _DENIED) if call.id in self._earlier.denied else None

    def call_of(self, context: FunctionInvocationContext) -> Content:
        """The call that function middleware is handling."""
        if self._open_calls is None:  # Not earlier: the tool loop first gives each call its id.
            calls = unanswered_calls(self._messages)
            self._open_calls = {call.call_id: call for call in reversed(calls)}
            self._open_calls |= {call.id: call for call in calls if call.id}
            self._first_tries = _repeated_calls([*self.view, *self._messages], self._earlier.edits)
        own_id, call_id = maf_internals.occurrence_id_of(context), maf_internals.call_id_of(context)
        call = self._open_calls.get(own_id) or self._open_calls.get(call_id)
        if call is None:  # The reply came from the client's own middleware, in place of the model.
            arguments = dict(context.arguments)
            call = Content.from_function_call(call_id, context.function.name, arguments=arguments)
            call.id, self._open_calls[own_id] = own_id, call
            self._messages, self._early_results = [*self.messages, Message("assistant", [call])], {}
        call.id = call.id or own_id  # The client's own middleware gave the tool loop a copy.
        return call

    def key_of(self, call: Content) -> str:
        """The idempotency key of a call that `call_of` has returned."""
        return key_from(self._first_tries.get(call.id or "", call.id))

    def record_reply(self, reply: ChatResponse[Any]) -> None:
        calls = unanswered_calls(reply.messages)
        if calls and self._behaviours.checks_tool_calls:
            _check_number_of_calls(calls)
            drop_deep_arguments(reply.messages)
        self.last_reply, self.has_final_reply = reply, not calls
        self.is_cleared, self._open_calls = False, None
        # Copies, because the tool loop goes on to add to these very messages.
        self._messages += [with_contents(message, message.contents) for message in reply.messages]

    async def check_lone_call(self, call: Content) -> None:
        """Apply the limits of a reply where no chat middleware shows us the reply.

        The tool loop starts all the calls of a reply at once, so they can be counted here.
        """
        if self.can_replay or not self._behaviours.checks_tool_calls:
            return
        drop_deep_arguments([Message("assistant", [call])])
        arriving = self._arriving
        arriving.append(call)
        await asyncio.sleep(0)
        self._arriving = []
        _check_number_of_calls(arriving)

    def record_results(self, contents: Iterable[Content]) -> None:
        """Record the final results of the calls that are waiting for one."""
        results = [
            part for part in contents if part.type == "function_result" and part.result != HELD
        ]
        waiting = unanswered_calls(self._messages) if results else []
        pairs = calls_and_results([Message("assistant", waiting), Message("tool", results)])
        if recorded := [self._with_decision(call, result) for call, result in pairs if result]:
            self._messages.append(Message("tool", recorded))
            self._early_results, self._open_calls = {}, None

    @contextmanager
    def timing(self, call: Content, now: Callable[[], datetime]) -> Iterator[None]:
        """Add to the call's time. A delegation that paused runs in several parts."""
        call_id, began = call.id or call.call_id or "", now()
        so_far = self.call_times.setdefault(call_id, CallTime(began))
        try:
            yield
        finally:
            seconds = (so_far.duration or 0) + (now() - began).total_seconds()
            self.call_times[call_id] = CallTime(so_far.started_at, seconds)

    def start_tool(self, call: Content) -> None:
        self._under_way[id(call)] = call

    def end_tool(self, call: Content) -> None:
        self._under_way.pop(id(call), None)

    def record_tool(self, call: Content, result: object) -> None:
        self._early_results[id(call)] = self._result_for(call, result)

    def _result_for(self, call: Content, result: object) -> Content:
        content = Content.from_function_result(call.call_id or "", id=call.id, result=result)
        if result is maf_internals.TOOL_FAILED:
            content.exception = maf_internals.TOOL_FAILED
        return self._with_decision(call, content)

    def mark_failed(self, call: Content) -> None:
        """For a call that did not do its work, although it gives a result and does not raise."""
        self._failed.add(id(call))

    def _with_decision(self, call: Content, result: Content) -> Content:
        """Tell the model what a person decided. In place, as the tool loop sends this object."""
        if result.exception is None and (early := self._early_results.get(id(call))):
            result.exception = early.exception  # A replayed result has only the failure's text.
        if id(call) in self._failed:
            result.exception = maf_internals.TOOL_FAILED
        if refusal := self.refusal_of(call):
            result.result, result.items = refusal, [Content.from_text(refusal)]
        elif (edit := self.edit_of(call)) is not None:
            note = f"A person changed the arguments to {json.dumps(edit, ensure_ascii=False)}."
            if not str(result.result).startswith(note):
                result.items = [Content.from_text(note), *(result.items or ())]
                result.result = f"{note}\n{result.result}" if result.result else note
        return result


def _repeated_calls(
    messages: Sequence[Message], edits: Mapping[str, dict[str, Any]]
) -> dict[str, str]:
    """For each call that repeats an interrupted one, by id, the id of the first try.

    A repeat has the same tool and arguments, before or after a person's edit. The call stays in
    doubt until a repeat succeeds.
    """
    results = {id(call): result for call, result in calls_and_results(messages) if result}
    if not any(map(was_interrupted, results.values())):
        return {}
    first_tries: dict[str, str] = {}
    in_doubt: dict[str, set[str]] = {}  # For each first try, every way in which it was asked for.
    for message in messages:
        still_in_doubt = {}  # The calls of one reply cannot repeat each other.
        for call in message.contents:
            if call.type != "function_call" or not call.id:
                continue
            result = results.get(id(call))
            requests = _requests_of(call, result, edits)
            matches = (key for request in requests for key in in_doubt if request in in_doubt[key])
            first_try = next(matches, call.id)
            if is_repeat := first_try in in_doubt:
                first_tries[call.id] = first_try
                requests += in_doubt.pop(first_try)
            if result and (was_interrupted(result) or (is_repeat and _is_error(result))):
                still_in_doubt[first_try] = set(requests)
        in_doubt |= still_in_doubt
    return first_tries


def _requests_of(
    call: Content, result: Content | None, edits: Mapping[str, dict[str, Any]]
) -> list[str]:
    """The tool's name with the arguments that it gets, and with those that the model gave."""
    asked = arguments_of(call)
    given = edits.get(call.id or "") or asked
    # Of an edit in an earlier run, only the note to the model is left.
    if result and result.items and (note := _EDIT_NOTE.fullmatch(result.items[0].text or "")):
        with suppress(ValueError):
            given = json.loads(note[1])
    return [json.dumps([call.name, form], sort_keys=True, default=str) for form in (given, asked)]


def _is_error(result: Content) -> bool:
    """Whether the call raised, was denied or was never made."""
    return result.exception is not None or str(result.result).startswith("Error:")


def _check_number_of_calls(calls: Sized) -> None:
    if len(calls) > MAX_CALLS:
        raise IncompleteReplyError(
            f"The model's reply has {len(calls):,} tool calls, and at most {MAX_CALLS:,} are "
            "allowed. None of them was made."
        )


def drop_deep_arguments(messages: Iterable[Message]) -> None:
    """Make arguments with too many levels malformed, as they could not be copied or stored.

    In place, because the tool loop reads these very calls.
    """
    for message in messages:
        for content in message.contents:
            if content.type == "function_call" and _is_too_deep(content.arguments):
                content.arguments = f"(arguments with more than {MAX_LEVELS} levels)"


def _is_too_deep(arguments: object) -> bool:
    if isinstance(arguments, str):
        if arguments.count("[") + arguments.count("{") <= MAX_LEVELS:
            return False
        try:
            arguments = json.loads(arguments)
        except RecursionError:
            return True
        except ValueError:
            return False
    level: list[Any] = [arguments] if isinstance(arguments, Mapping | list) else []
    for _ in range(MAX_LEVELS):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, Mapping) else outer)
            if isinstance(inner, Mapping | list)
        ]
        if not level:
            return False
    return True
