"""A workflow as one agent, which is what `workflow.as_agent()` returns."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any

from agent_framework import (
    AgentResponse,
    AgentResponseUpdate,
    Content,
    Message,
    ResponseStream,
    UsageDetails,
    Workflow,
    normalize_messages,
)

from ...records import StopReason
from .. import maf_internals
from ..guards import Guards
from ..result import result_of
from ..state import codec
from ..state.messages import with_contents
from ..stop import Stop
from .run_call import RunCall, RunCallSlot


class AnswerAgent(maf_internals.SelectiveAgent):
    """Its response is the workflow's answer, not the text of every turn.

    A stream still shows every turn as it happens, and a session still keeps them all. With output
    guards, a stream leaves out the turns that they do not check.
    """

    def __init__(
        self, workflow: Workflow, slot: RunCallSlot, guards: Guards, **settings: Any
    ) -> None:
        super().__init__(workflow, **settings)
        self._slot = slot
        self._guards = guards

    def run(  # type: ignore[override]
        self,
        messages: Any = None,
        *,
        stream: bool = False,
        function_invocation_kwargs: Mapping[str, Any] | None = None,
        **arguments: Any,
    ) -> Any:
        call = RunCall(function_invocation_kwargs or {}, is_plain=True)
        if not stream:
            return self.run_call(call, messages, **arguments)
        call.shows_only_public = bool(self._guards.output)
        run_stream = partial(super().run, stream=True, **arguments)
        everything: Any = None

        async def updates() -> AsyncIterator[AgentResponseUpdate]:
            nonlocal everything
            everything = run_stream(await self._admitted(messages, call))
            with self._serving(call):
                try:
                    async with everything:
                        async for update in everything:
                            yield update
                finally:
                    if call.stream is not None:
                        await call.stream.close()
            result = call.result
            if call.shows_only_public and result and result.text and not result._has_public_text:
                yield AgentResponseUpdate(
                    role="assistant", contents=[Content.from_text(result.text)]
                )

        async def answer(_: object) -> AgentResponse[Any]:
            return _answer(await everything.get_final_response(), call)

        return ResponseStream(updates(), finalizer=answer)

    async def run_call(self, call: RunCall, messages: Any, **arguments: Any) -> AgentResponse[Any]:
        """Run without streaming. Afterwards, `call` holds the result."""
        messages = await self._admitted(messages, call)
        with self._serving(call):
            return _answer(await super().run(messages, **arguments), call)

    async def _admitted(self, messages: Any, call: RunCall) -> Any:
        """The guards run here, because a session stores the messages that it is given."""
        if not self._guards.input:
            return messages
        self._guards.check_request_data(call.tool_kwargs)
        return await self._guards.admit_messages(normalize_messages(messages), call.tool_kwargs)

    def _remembers_run(self) -> bool:
        """False if a refusal has taken the message out of the history."""
        call = self._slot.call
        if not (call and call.result and call.latest_state):
            return True
        return len(call.result.history) >= len(call.latest_state().history)

    @contextmanager
    def _serving(self, call: RunCall) -> Iterator[None]:
        with self._slot.serving(self.workflow, call):
            maf_internals.allow_next_run(self.workflow)
            try:
                yield
            except asyncio.CancelledError:  # As by an outer deadline. Its retry needs the record.
                if call.result is None and call.latest_state:
                    call.result = result_of(call.latest_state(), Stop(StopReason.FAILED))
                raise


def _answer(everything: AgentResponse[Any], call: RunCall) -> AgentResponse[Any]:
    if (result := call.result) is None:
        return everything
    response = copy(everything)
    # Images and approval requests stay.
    others = (
        with_contents(each, (c for c in each.contents if c.type not in ("text", "text_reasoning")))
        for each in everything.messages
    )
    text, turns = result.text, result._answering_turns
    answer = [Message("assistant", [text], author_name=turns[-1].agent_id)] if text else []
    response.messages = [*answer, *(each for each in others if each.contents)]
    response.additional_properties = {
        **everything.additional_properties,
        "stop_reason": result.stop_reason.value,
        "stopped_by": codec.dump(result.stopped_by),
    }
    if call.shortfall:
        response.finish_reason = "length"
    elif result.stop_reason is StopReason.REFUSED:
        response.finish_reason = "content_filter"
    usage = call.usage
    response.usage_details = UsageDetails(
        input_token_count=usage.input_tokens,
        output_token_count=usage.output_tokens,
        total_token_count=usage.total_tokens,
    )
    return response
