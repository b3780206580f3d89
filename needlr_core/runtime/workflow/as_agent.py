"""A workflow as one agent, which is what `workflow.as_agent()` returns."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Any

from agent_framework import (
    AgentResponse,
    AgentResponseUpdate,
    AgentSession,
    Content,
    Message,
    ResponseStream,
    WorkflowAgent,
    normalize_messages,
)

from ...records import StopReason
from .. import maf_internals
from ..result import WorkflowResult
from ..run.owner import FactoryWorkflow
from ..state import codec
from ..state.messages import details_of, with_contents
from ..turns.saver import Saver
from ..turns.workflow_agent import WorkflowAsAgent
from .plain_run import PlainRun

_TEXT = ("text", "text_reasoning")
_STATES = "needlr_shared_states"
"""The key under which a session keeps the shared states between messages."""


class AnswerAgent(WorkflowAsAgent):
    """Its response is the workflow's answer, not the text of every turn.

    A stream still shows every turn as it happens, and a session still keeps them all. With output
    guards, a stream leaves out the turns that they do not check.
    """

    workflow: FactoryWorkflow
    current_run: "AnswerRun | None" = None

    def run(  # type: ignore[override]
        self,
        messages: Any = None,
        *,
        stream: bool = False,
        function_invocation_kwargs: Mapping[str, Any] | None = None,
        **arguments: Any,
    ) -> Any:
        run = self.new_run(function_invocation_kwargs)
        return run.stream(messages, **arguments) if stream else run.respond(messages, **arguments)

    def new_run(
        self,
        request_data: Mapping[str, Any] | None,
        retries: WorkflowResult | None = None,
        saver: Saver | None = None,
    ) -> "AnswerRun":
        return AnswerRun(self, request_data, retries, saver)

    def _remembers_run(self) -> bool:
        """False if a refusal has taken the message out of the history."""
        run = self.current_run
        return not (run and run.result) or len(run.result.history) >= len(run.state.history)


class AnswerRun(PlainRun):
    """One call of `AnswerAgent.run`."""

    def __init__(
        self,
        agent: AnswerAgent,
        request_data: Mapping[str, Any] | None,
        retries: WorkflowResult | None,
        saver: Saver | None,
    ) -> None:
        super().__init__(agent.workflow, request_data)
        self._agent = agent
        self.retries = retries
        self._saver = saver

    async def respond(self, messages: Any, **arguments: Any) -> AgentResponse[Any]:
        messages = await self._admitted(messages)
        with self._under_way(arguments.get("session")):
            return self._answer(await WorkflowAgent.run(self._agent, messages, **arguments))

    def stream(self, messages: Any, **arguments: Any) -> ResponseStream[Any, Any]:
        self.shows_only_public = bool(self.built.guards.output)
        everything: Any = None

        async def updates() -> AsyncIterator[AgentResponseUpdate]:
            nonlocal everything
            admitted = await self._admitted(messages)
            everything = WorkflowAgent.run(self._agent, admitted, stream=True, **arguments)
            with self._under_way(arguments.get("session")):
                try:
                    async with everything:
                        async for update in everything:
                            yield update
                finally:
                    if self.workflow_stream is not None:
                        await self.workflow_stream.close()
            result = self.result
            if self.shows_only_public and result and result.text and not result._has_public_text:
                yield AgentResponseUpdate(
                    role="assistant", contents=[Content.from_text(result.text)]
                )

        async def answer(_: object) -> AgentResponse[Any]:
            return self._answer(await everything.get_final_response())

        return ResponseStream(updates(), finalizer=answer)

    async def _admitted(self, messages: Any) -> Any:
        """Apply the input guards, before a session can store the messages."""
        guards = self.built.guards
        if not guards.input:
            return messages
        guards.check_request_data(self.request_data)
        return await guards.admit_messages(normalize_messages(messages), self.request_data)

    @contextmanager
    def _under_way(self, session: AgentSession | None) -> Iterator[None]:
        if session:
            self.first_states = session.state.get(_STATES, {})
        with self._workflow.reserved_for(self):
            maf_internals.allow_next_run(self._workflow)
            self._agent.current_run = self
            try:
                yield
            except asyncio.CancelledError:  # As by an outer deadline. Its retry needs the record.
                if self.result is None and self.has_begun:
                    self.result = replace(self.snapshot(), _failure=None)
                raise
            finally:
                self._agent.current_run = None
                if session and self.result and (self.result._states or self.first_states):
                    session.state[_STATES] = dict(self.result._states)

    def _answer(self, everything: AgentResponse[Any]) -> AgentResponse[Any]:
        """The response with the answer in place of the text of every turn."""
        if (result := self.result) is None:
            return everything
        response = copy(everything)
        # Images and approval requests stay.
        others = (
            with_contents(message, (part for part in message.contents if part.type not in _TEXT))
            for message in everything.messages
        )
        text, turns = result.text, result._answering_turns
        answer = [Message("assistant", [text], author_name=turns[-1].agent_id)] if text else []
        response.messages = [*answer, *(message for message in others if message.contents)]
        response.additional_properties = {
            **everything.additional_properties,
            "stop_reason": result.stop_reason.value,
            "stopped_by": codec.dump(result.stopped_by),
        }
        if self.shortfall:
            response.finish_reason = "length"
        elif result.stop_reason is StopReason.REFUSED:
            response.finish_reason = "content_filter"
        response.usage_details = details_of(self.usage)
        return response
