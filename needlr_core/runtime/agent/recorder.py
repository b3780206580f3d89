"""Records a turn as it happens.

A failed `Agent.run` returns nothing, although its tools may have run. A retry needs this record
so that it does not run them again.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from agent_framework import ChatResponse, Content, FunctionInvocationContext, Message

from .. import maf_internals
from ..messages import has_malformed_arguments, unanswered_calls, with_contents

INTERRUPTED = "Error: the call was interrupted. It may or may not have taken effect."
MALFORMED = "Error: Argument parsing failed."


class TurnRecorder:
    """The messages of a turn so far, as the agent's middleware let them through."""

    def __init__(
        self, messages: Iterable[Message], refusals: Mapping[str, str], *, checks_arguments: bool
    ) -> None:
        self._messages = list(messages)
        self._refusals = refusals
        self._checks_arguments = checks_arguments
        self.last_reply: ChatResponse[Any] | None = None
        self.has_final_reply = False
        """Whether the last reply called no tool."""
        # Results of single tools, until Agent Framework has put the whole batch in a message.
        self._early_results: list[Content] = []

    @property
    def messages(self) -> list[Message]:
        results = [Message("tool", self._early_results)] if self._early_results else []
        return [*self._messages, *results]

    def refusal_of(self, call: Content) -> str | None:
        """What the model is told in place of a result, if the call must not run."""
        if self._checks_arguments and has_malformed_arguments(call):
            return MALFORMED
        return self._refusals.get(call.id or "")

    def call_of(self, context: FunctionInvocationContext) -> Content | None:
        """The call that function middleware is handling, if the model was seen to make it."""
        return maf_internals.find_call(context, unanswered_calls(self._messages))

    def record_reply(self, reply: ChatResponse[Any]) -> None:
        self.last_reply, self.has_final_reply = reply, not unanswered_calls(reply.messages)
        # Copies, because the tool loop goes on to add to these very messages.
        self._messages += [with_contents(each, each.contents) for each in reply.messages]

    def record_results(self, contents: Iterable[Content]) -> None:
        """Record the final results of the calls that are waiting for one."""
        results = [content for content in contents if content.type == "function_result"]
        waiting = unanswered_calls(self._messages) if results else []
        recorded = []
        for result in results:
            call = next((each for each in waiting if each.call_id == result.call_id), None)
            if call is not None:
                waiting = [each for each in waiting if each is not call]
                recorded.append(result)
                if refusal := self.refusal_of(call):
                    # In place, because the tool loop is about to send this very object.
                    result.result, result.items = refusal, [Content.from_text(refusal)]
        if recorded:
            self._messages.append(Message("tool", recorded))
            self._early_results = []

    def record_tool(self, context: FunctionInvocationContext, result: object) -> None:
        call_id = maf_internals.call_id_of(context)
        if (call := self.call_of(context)) is None:
            # The reply came from the client's own middleware, in place of the model.
            call = Content.from_function_call(
                call_id, context.function.name, arguments=dict(context.arguments)
            )
            self._messages = [*self.messages, Message("assistant", [call])]
            self._early_results = []
        result = self.refusal_of(call) or result
        self._early_results.append(Content.from_function_result(call_id, id=call.id, result=result))
